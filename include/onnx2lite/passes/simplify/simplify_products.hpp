// What transformers do around their matrix products, done once or not at all.
#pragma once

#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/simplify/half_precision.hpp"
#include "onnx2lite/passes/simplify/needed_rows.hpp"
#include "onnx2lite/passes/simplify/repeated_heads.hpp"
#include "onnx2lite/passes/simplify/share_weights.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace simplify_products {

/// The number that a node multiplies by, if it is a moderate one.
inline std::optional<double> factor_of(Value x) {
  const Node* node = x.made_by(Builtin::Mul);
  if (!node || node->inputs[1].size() != 1 || node->inputs[0].shape() != x.shape()) return {};
  const std::optional<double> number = uniform_number(node->inputs[1]);
  return number && *number >= 0x1p-10 && *number <= 1 ? number : std::nullopt;
}

/// PyTorch scales queries and keys by the root of the factor each. The keys are far more.
inline Value scale_queries_only(Node& node) {
  if (!node.is(Builtin::BatchMatMul)) return {};
  const std::optional<double> left = factor_of(node.inputs[0]);
  const std::optional<double> right = factor_of(node.inputs[1]);
  if (!left || !right) return {};
  const auto unscaled = [&](int i) { return node.inputs[i]->producer->inputs[0].current(); };
  return matmul(unscaled(0) * (*left * *right), unscaled(1));
}

/// The head of a language model often has the table of its embedding as weights.
inline void tie_embeddings(Graph& graph) {
  EqualWeights tables(graph);
  bool has_tables = false;
  for_each_node(graph.main, [&](const Node& node) {
    if (!node.is(Builtin::Gather) || !node.inputs[0].is_constant() || node.inputs[0].rank() != 2)
      return;
    tables.add(node.inputs[0]);
    has_tables = true;
  });
  if (!has_tables) return;
  rewrite(graph, [&](Node& node) {
    const auto tie = [&] {
      const Value table = node.is(Builtin::FullyConnected) ? tables.find(node.inputs[1]) : Value();
      return table && table != node.inputs[1]
                 ? fully_connected(node.inputs[0], table, node.input(2))
                 : Value();
    };
    if (try_rule(node, "tie_embeddings", tie)) count_pattern(graph);
  });
}

}  // namespace simplify_products

namespace passes {

struct SimplifyProducts : Pass {
  static constexpr std::string_view name = "SimplifyProducts";
  static constexpr Stage stage = Stage::Simplify;

  static void run(Graph& graph) {
    half_precision::skip_roundings(graph);
    bool has_batched_products = false;
    for_each_node(graph.main,
                  [&](const Node& node) { has_batched_products |= node.is(Builtin::BatchMatMul); });
    if (has_batched_products) {
      apply_rules(graph, {Rule{"scale_queries_only", simplify_products::scale_queries_only}});
      apply_rules(graph, {Rule{"fold_repeated_heads", repeated_heads::fold}});
    }
    simplify_products::tie_embeddings(graph);
    needed_rows::compute_only_needed(graph);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
