// What a run may cost. It is counted and not timed, so the same part is checked on every machine.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/ir/kinds.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// In steps of about a nanosecond on a desktop's core.
class Budget {
 public:
  static constexpr int64_t kStepsOfRun = 1'000'000'000;

  /// A very large model is only checked in part anyway, and its scales take memory too.
  static uint64_t bytes_for(const Conversion& conversion) {
    return uint64_t{conversion.model_bytes >> 30 == 0 ? 384U : 256U} << 20;
  }

  /// False, and nothing is spent, if there is not so much left.
  bool spend(int64_t steps) {
    has_denied_ |= steps > left_;
    if (steps > left_) return false;
    left_ -= steps;
    return true;
  }

  /// For work that has been done already.
  void charge(int64_t steps) { left_ -= std::min(steps, left_); }

  int64_t spent() const { return kStepsOfRun - left_; }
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

/// Weights come from the disk, and are rearranged or even rounded on the way.
inline int64_t steps_to_fetch(const Node& node) {
  int64_t steps = 0;
  for (const Value x : node.inputs) {
    if (!x || !x.is_constant() || (reads_part(node) && !x->packing)) continue;
    steps = saturating_add(steps, saturating_multiply(element_count(x), x->packing ? 24 : 6));
  }
  return steps;
}

/// The multiply-accumulates, and whatever else does not grow with the size of a tensor alone.
inline int64_t steps_of_kernel(const Node& node) {
  constexpr int kProductsInStep = 8;
  constexpr int kStepsOfTap = 5;
  const Value x = data_of(node);
  const Shape& y = node.output().shape();
  if (node.is(Builtin::SequenceLstm)) return known_size(y + Shape{x.dim(-1) + y.back(), 16});
  if (node.is(Builtin::NonMaxSuppressionV4))
    return known_size({x.dim(0), minimum(x.dim(0), y[0]), 8});
  int64_t products = multiply_accumulates(node);
  // The kernels work on a panel of columns, however few the result has.
  if (products > 0 && !node.is(Builtin::DepthwiseConv2D))
    products = known_size({products / y.back().number(), maximum(y.back(), 8)});
  if (!node.has_option(option::kStrideH)) return products / kProductsInStep;
  const Shape window = weighted(node) ? node.weights().shape().range(1, 3)
                                      : Shape{node.option(option::kFilterH).integer(),
                                              node.option(option::kFilterW).integer()};
  const int64_t taps =
      known_size((node.is(Builtin::TransposeConv) ? x.shape() : y).first(3) + window);
  const int64_t groups =
      node.is(Builtin::Conv2D) ? x.dim(3).number() / node.weights().dim(3).number() : 1;
  const int64_t channel_steps = node.is(Builtin::Conv2D) ? 0 : y.back().number() / 2;
  return saturating_add(products / kProductsInStep,
                        saturating_multiply(taps, kStepsOfTap * groups + channel_steps));
}

/// For a node whose operands are values and whose results have known shapes.
inline int64_t steps_of(const Node& node) {
  constexpr int64_t kOverhead = 2000;
  int64_t elements = 0;
  for (const Value y : node.outputs) elements = saturating_add(elements, element_count(y));
  for (const Value x : reads_part(node) ? Span<Value>() : node.inputs)
    elements = saturating_add(elements, element_count(x));
  const bool sorts = is_any_of(node, {Builtin::TopK, Builtin::Unique, Builtin::Rfft2D});
  const bool is_vectorized = node.output().type() == Type::Float32;
  const int64_t each = sorts ? 200 : is_vectorized ? 2 : 8;
  const int64_t kernel = node.output().size() == 0 ? 0 : steps_of_kernel(node);
  return saturating_add(kOverhead + kernel, saturating_multiply(elements, each));
}

}  // namespace self_check
ONNX2LITE_DETAIL_END
