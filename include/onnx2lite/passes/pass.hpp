// What a pass promises, and what it needs.
#pragma once

#include "onnx2lite/api/selection.hpp"
#include "onnx2lite/rewrite/rules.hpp"

ONNX2LITE_DETAIL_BEGIN

/// What a pass takes for granted, and what it leaves behind. Passes run in the order of
/// kStageOrder, however a list names them.
enum class Stage : uint8_t {
  Import,     ///< Sees no graph yet. If it leaves none, the model is imported as it is.
  Interface,  ///< Sees the inputs and outputs in ONNX's layout, and may rename outputs.
  Simplify,   ///< Sees no fused activation.
  Layout,     ///< Leaves every tensor in its last order.
  Fuse,       ///< Sees the channels last, and no quantized kernel.
  Compose,    ///< Leaves only builtins that the target has.
  Quantize,   ///< Leaves the integer kernels.
  Packing,    ///< Leaves the 4-bit weights as the file holds them.
  Weights,    ///< Narrows the weights of the kernels that are still float.
  Edges,      ///< Leaves the inputs and outputs in their last types.
  Phases,     ///< Leaves no TRANSPOSE_CONV that the caller can resize.
  Storage,    ///< Leaves the constants as the file holds them.
  Integers,   ///< Leaves no int64 where the target has none.
  Speed,      ///< Leaves operators with several results, which no earlier stage expects.
  Guards,     ///< Adds pads and slices of any rank and type.
  Ranks,
  Faults,  ///< Sees no more axes than the kernels take, and adds no more.
  Types,
  Kernels,  ///< Sees only the ranks and types that the kernels take, and keeps to them.
  Sizes,    ///< Leaves no formula in an operand. No later stage may make one.
  Arena,    ///< Sees the finished graph, and leaves its last order and the places of its tensors.
  Inspect,  ///< Sees the graph as it is written, and changes nothing.
  Signatures,  ///< Deals the finished graph out to several signatures.
  Written,     ///< Sees the size of the file, and may only warn.
};

inline constexpr Stage kStageOrder[] = {
    Stage::Import,  Stage::Interface, Stage::Simplify,   Stage::Layout,  Stage::Fuse,
    Stage::Compose, Stage::Quantize,  Stage::Packing,    Stage::Weights, Stage::Edges,
    Stage::Phases,  Stage::Storage,   Stage::Integers,   Stage::Speed,   Stage::Guards,
    Stage::Ranks,   Stage::Faults,    Stage::Types,      Stage::Kernels, Stage::Sizes,
    Stage::Arena,   Stage::Inspect,   Stage::Signatures, Stage::Written};

constexpr bool runs_before(Stage a, Stage b) {
  for (const Stage stage : kStageOrder) {
    if (stage == a || stage == b) return stage != b;
  }
  return false;
}

/// The groups of options that only a pass can carry out.
struct Service {
  enum Bit : std::uint16_t {
    kEditing = 1 << 0,
    kLayouts = 1 << 1,
    kSplitGroups = 1 << 2,
    kIntegerKernels = 1 << 3,
    kNarrowWeights = 1 << 4,
    kEdgeTypes = 1 << 5,
    kFourBits = 1 << 6,
    kCache = 1 << 7,
    kArena = 1 << 8,
    kHalfPrecision = 1 << 9,
  };
};

/// The base of our own passes, which add a `name`, a `stage` and `run(Graph&)`. A user's pass needs
/// neither base nor stage: it stays behind the pass that its list has before it.
struct Pass {
  using Needs = Passes<>;  ///< These run too, even if the list leaves them out.
  static constexpr int serves = 0;
};

struct PassEntry {
  std::string_view name;
  void (*run)(Graph&) = nullptr;
  std::optional<Stage> stage;
  int serves = 0;
};

ONNX2LITE_DETAIL_END
