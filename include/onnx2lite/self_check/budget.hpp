// What a run may cost. It is counted and not timed, so the same part is checked on every machine.
#pragma once

#include "onnx2lite/analysis/layers.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// In steps of about a nanosecond on a desktop's core.
class Budget {
 public:
  static constexpr int64_t kStepsOfRun = 1'000'000'000;
  static constexpr uint64_t kBytes = uint64_t{384} << 20;

  /// False, and nothing is spent, if there is not so much left.
  bool spend(int64_t steps) {
    has_denied_ |= steps > left_;
    if (steps > left_) return false;
    left_ -= steps;
    return true;
  }

  bool has_denied() const { return has_denied_; }

 private:
  int64_t left_ = kStepsOfRun;
  bool has_denied_ = false;
};

inline int64_t element_count(Value x) { return x ? x.size().number() : 0; }

inline bool reads_part(const Node& node) {
  return is_any_of(node, {Builtin::Gather, Builtin::EmbeddingLookup, Builtin::Slice,
                          Builtin::StridedSlice, Builtin::Shape});
}

/// Weights come from the disk, and are rearranged or even rounded on the way. Counting that also
/// bounds how much of a large model is in memory.
inline int64_t steps_to_fetch(const Node& node) {
  int64_t steps = 0;
  for (const Value x : node.inputs) {
    if (!x || !x.is_constant() || (reads_part(node) && !x->packing)) continue;
    steps = saturating_add(steps, saturating_multiply(element_count(x), x->packing ? 24 : 6));
  }
  return steps;
}

/// For a node whose operands are values and whose results have known shapes.
inline int64_t steps_of(const Node& node) {
  constexpr int64_t kOverhead = 2000;
  constexpr int64_t kProductsInStep = 8;
  int64_t elements = 0;
  for (const Value y : node.outputs) elements = saturating_add(elements, element_count(y));
  for (const Value x : reads_part(node) ? Span<Value>() : node.inputs)
    elements = saturating_add(elements, element_count(x));
  int64_t products = multiply_accumulates(node);
  if (node.has_option(option::kFilterH))
    products =
        known_size(node.output().shape() + Shape{node.option(option::kFilterH).integer(),
                                                 node.option(option::kFilterW).integer(), 4});
  if (node.is(Builtin::DepthwiseConv2D)) products = saturating_multiply(products, 4);
  if (node.is(Builtin::SequenceLstm))
    products =
        known_size(node.output().shape() + Shape{node.data().dim(-1) + node.output().dim(-1), 128});
  if (node.is(Builtin::NonMaxSuppressionV4))
    products =
        known_size({node.data().dim(0), minimum(node.data().dim(0), node.output().size()), 64});
  const bool sorts = is_any_of(node, {Builtin::TopK, Builtin::Unique, Builtin::Rfft2D});
  const bool is_vectorized = node.output().type() == Type::Float32;
  const int64_t each = sorts ? 200 : is_vectorized ? 2 : 8;
  return saturating_add(kOverhead + products / kProductsInStep,
                        saturating_multiply(elements, each));
}

}  // namespace self_check
ONNX2LITE_DETAIL_END
