// What the general code asks of the runtime that a file is for. The folders of backends/ answer.
#pragma once

#include <climits>

#include "onnx2lite/api/target.hpp"
#include "onnx2lite/ir/column.hpp"
#include "onnx2lite/support/span.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Node;

/// How a kernel falls short.
enum class Flaw : std::uint8_t {
  Missing,  ///< The last check refuses it.
  Slow,     ///< It leaves the delegate or accelerator, so another form is better.
  Inexact,  ///< It may miss the last bit, also of a whole number.
  IgnoresNan,
  Overflows,     ///< On operands that are large or long.
  Saturates,     ///< Where ONNX wraps, or has larger results.
  FailsOnEmpty,  ///< On an empty constant.
};

/// A flaw of one form of a builtin.
struct Caveat {
  Builtin builtin{};
  Flaw flaw{};
  When form = When::Never;
};

/// Which shapes a runtime takes.
enum class Shapes : std::uint8_t {
  Fixed,
  Resizable,  ///< The caller may resize inputs, but no operand that decides a shape is computed.
  Computed,
};

struct Backend {
  constexpr bool has(Flaw flaw, Builtin builtin, When form = When::Always) const {
    for (const Caveat& caveat : caveats) {
      if (caveat.flaw == flaw && caveat.builtin == builtin && caveat.form == form) return true;
    }
    return false;
  }

  constexpr void add(Flaw flaw, Builtin builtin, When form = When::Always) {
    int unused = 0;
    while (caveats[unused].form != When::Never) ++unused;
    caveats[unused] = {builtin, flaw, form};
  }

  constexpr bool has_open_sizes() const { return shapes != Shapes::Fixed; }

  Target target{};
  const char* name = "";     ///< As the command spells it.
  const char* runtime = "";  ///< As messages do.

  // What loads and runs.
  const Column* kernels = nullptr;
  std::uint16_t missing_types = 0;  ///< In all kernels but those that ignore the axes.
  Caveat caveats[20] = {};
  Shapes shapes = Shapes::Computed;
  bool has_empty_results = true;
  int most_joined_tensors = INT_MAX;
  std::uint64_t largest_file = UINT64_MAX;
  /// Refuses a node that its runtime gets wrong; see backends/faults.hpp.
  void (*check)(const Node&) = nullptr;
  /// Whether a compiler takes the node away from the runtime, whose faults then do not matter.
  bool (*is_compiled)(const Node&) = nullptr;

  // What runs well.
  int preferred_rank = 6;
  int float_bits = 32;  ///< Of a float32 tensor, as the runtime may hold it.
  bool computes_in_int64 = true;
  bool is_short_of_ram = false;  ///< Flash is then cheaper than computing a constant.
  /// About the bytes of records that an operator and its result take, if a loop should spare them.
  int ram_of_operator = 0;
};

ONNX2LITE_DETAIL_END
