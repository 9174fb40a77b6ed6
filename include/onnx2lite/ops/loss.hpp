// Losses.
#pragma once

#include "onnx2lite/ops/indexing.hpp"
#include "onnx2lite/primitives/softmax.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Value negative_log_likelihood(const Call& call, Value log_probabilities) {
  Value target = call.input(1);
  Value weights = full(call.graph, log_probabilities.type(), target.shape(), 1);
  Value is_counted = scalar(call.graph, Type::Bool, 1);
  if (call.has("ignore_index"))
    is_counted =
        not_equal(target, integer_scalar(call.graph, target.type(), call.integer("ignore_index")));
  target = select(is_counted, cast(target, Type::Int32), 0);
  if (const Value by_class = call.optional_input(2)) weights = gather(by_class, target, 0);
  weights = select(is_counted, weights, 0);
  const Value picked = squeeze(gather_elements(log_probabilities, unsqueeze(target, 1), 1), {1});
  const Value loss = -select(is_counted, picked, 0) * weights;
  const std::string_view reduction = call.choice("reduction", "mean sum none");
  const auto total = [](Value x) { return reshape(reduce_sum(x, all_axes(x.rank())), {}); };
  if (reduction == "none") return loss;
  return reduction == "sum" ? total(loss) : total(loss) / total(weights);
}

namespace ops {

struct NegativeLogLikelihoodLoss {
  static constexpr OpInfo info{"NegativeLogLikelihoodLoss", 12, "ignore_index reduction",
                               "GATHER SUM"};
  static Value build(Call& call) { return negative_log_likelihood(call, call.input(0, 2)); }
};

struct SoftmaxCrossEntropyLoss {
  static constexpr OpInfo info{"SoftmaxCrossEntropyLoss", 12, "ignore_index reduction",
                               "LOG_SOFTMAX GATHER SUM"};
  static void build(Call& call) {
    const Value log_probabilities = log_softmax(call.input(0, 2), 1);
    call.set_output(0, negative_log_likelihood(call, log_probabilities));
    call.set_output(1, log_probabilities);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
