// What transformers do around their matrix products, done once or not at all.
#pragma once

#include "onnx2lite/ir/equal_constants.hpp"
#include "onnx2lite/passes/pass.hpp"
#include "onnx2lite/passes/simplify/half_roundings.hpp"
#include "onnx2lite/passes/simplify/needed_rows.hpp"
#include "onnx2lite/passes/simplify/repeated_heads.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace simplify_products {
using namespace pattern;

inline bool is_moderate_factor(Value c) {
  const double number = c.size() == 1 ? uniform_number(c).value_or(0) : 0;
  return number >= 0x1p-10 && number <= 1;
}

inline constexpr Pattern kFactor = kAny.where(is_moderate_factor);

/// PyTorch scales queries and keys by the root of the factor each. The keys are far more.
inline constexpr Rule kScaleQueriesOnly{
    "scale_queries_only", "Moves the factor of attention's keys to its queries",
    op(Builtin::BatchMatMul, {(kAny * kFactor).as(X), (kAny * kFactor).as(Y)})
        .allowing(kAnyType | kOtherReaders | kKeptInfinity),
    [](const Match& m) {
      const Value queries = m.node(X).lhs();
      const Value keys = m.node(Y).lhs();
      if (queries.shape() != m[X].shape() || keys.shape() != m[Y].shape()) return Value();
      const double factor = *uniform_number(m.node(X).rhs()) * *uniform_number(m.node(Y).rhs());
      return matmul(queries * factor, keys);
    }};

inline constexpr Rule kTieEmbeddings{
    "tie_embeddings", "Holds a table once that is both an embedding and the weights of a layer",
    op(Builtin::FullyConnected, {X, Y}).allowing(kAnyElements)};

inline void tie_embeddings(Graph& graph) {
  const auto is_embedding = [](const Node& node) {
    return node.is(Builtin::Gather) && node.data().is_constant() && node.data().rank() == 2;
  };
  if (!has_node(graph, is_embedding)) return;
  EqualWeights tables(graph);
  for_each_node(graph.main, [&](const Node& node) {
    if (is_embedding(node)) tables.add(node.data());
  });
  apply_rule(graph, kTieEmbeddings, [&](const Match& m) {
    const Value table = tables.find(m[Y]);
    return table && table != m[Y] ? fully_connected(m[X], table, m.root().bias()) : Value();
  });
}

}  // namespace simplify_products

namespace passes {

struct SimplifyProducts : Pass {
  static constexpr std::string_view name = "SimplifyProducts";
  static constexpr Rules rules[] = {half_roundings::kSkipRounding,
                                    simplify_products::kScaleQueriesOnly, repeated_heads::kFold,
                                    simplify_products::kTieEmbeddings, needed_rows::kOnlyNeeded};

  static void run(Graph& graph) {
    half_roundings::skip_roundings(graph);
    if (has_node(graph, [](const Node& node) { return node.is(Builtin::BatchMatMul); })) {
      apply_rules(graph, simplify_products::kScaleQueriesOnly);
      apply_rules(graph, repeated_heads::kFold);
    }
    simplify_products::tie_embeddings(graph);
    needed_rows::compute_only_needed(graph);
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
