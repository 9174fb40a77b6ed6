// What a pass promises, and what it needs.
#pragma once

#include "onnx2lite/api/selection.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The parts of the pipeline. driver/phases.hpp checks what each leaves.
enum class Phase : uint8_t { Import, Optimize, Quantize, Legalize, Check, Report };

/// The points in the pipeline at which the passes of a back end run.
enum class Slot : uint8_t {
  Restructuring,  ///< Sees operators with one result each.
  Tuning,         ///< May leave operators with several.
  Cures,          ///< Sees no more axes than the kernels take, and adds no more.
  LateCures,      ///< Sees only the types that they take too and no formula, and keeps to that.
  Memory,         ///< Sees the nodes in their order, and may add some.
  Inspection,     ///< Sees the graph as it is written, and adds no node.
};

/// The base of our own passes, which add a `name` and `run(Graph&)`, and in a back end a `slot`. A
/// user's pass needs no base: it runs after the pass that its list has before it.
struct Pass {
  using Needs = Passes<>;                 ///< These run too, even if the list leaves them out.
  static constexpr bool is_core = false;  ///< Every converter has it, and no list names it.
};

struct PassEntry {
  std::string_view name;
  void (*run)(Graph&) = nullptr;
  std::uint16_t targets = UINT16_MAX;  ///< A bit for each that it runs for.
  Phase phase{};
  enum class Kind : uint8_t { Optional, Core, Foreign } kind{};
};

ONNX2LITE_DETAIL_END
