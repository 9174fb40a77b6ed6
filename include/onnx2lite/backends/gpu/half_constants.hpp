// The accelerator takes a DEQUANTIZE of a float16 constant for that constant
// (FP16GraphPartitionHelper in delegates/utils.cc), with all the faults that a constant meets. So
// the cures work on the constants themselves, and what they leave of them is stored narrow again.
#pragma once

#include "onnx2lite/backends/gpu/coverage.hpp"
#include "onnx2lite/passes/quantize/store_weights.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

/// A layer's weights and bias are left out: StoreWeights has matched their forms.
inline Value substitute_plain_operands(Node& node, FunctionRef<Value(Value)> substitute) {
  const std::optional<Weighted> at = weighted(node);
  for (int i = 0; i < node.inputs.size(); ++i) {
    const bool is_of_layer = at && (i == at->weights || i == at->bias);
    if (node.inputs[i] && !is_of_layer) node.inputs[i] = substitute(node.inputs[i]);
  }
  return {};
}

inline bool reads_stored_halves(const Node& node) {
  return any_of(node.inputs, [](Value x) { return x && stored_halves(x); });
}

inline Value expose_halves(Node& node) {
  return substitute_plain_operands(node, [&](Value x) {
    const Value halves = stored_halves(x);
    return halves ? constant(node.graph(), *x, *halves->constant) : x;
  });
}

inline bool reads_exposed_halves(const Node& node) {
  return any_of(node.inputs, [](Value x) { return x && store_weights::is_worth_halves(x); });
}

/// SELECT_V2 misreads float16 constants. GATHER leaves the GPU for them, which only a large table
/// is worth.
inline bool is_better_narrow(const Node& reader, Value x) {
  constexpr int64_t kLargeTable = 1 << 16;
  if (!store_weights::is_worth_halves(x)) return false;
  if (reader.is(Builtin::Gather)) return x.size().number() >= kLargeTable;
  return is_binary(reader) || kGpu.objection_to(reader) ||
         is_any_of(reader, {Builtin::BatchMatMul, Builtin::Concatenation});
}

inline Value store_halves(Node& node) {
  return substitute_plain_operands(
      node, [&](Value x) { return is_better_narrow(node, x) ? store_weights::from_halves(x) : x; });
}

}  // namespace gpu

ONNX2LITE_DETAIL_END
