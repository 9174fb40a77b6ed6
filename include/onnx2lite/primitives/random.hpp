// LiteRT's generators of random numbers.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kRandomOptions =
    options_table(UnionTag{114}, option::kSeed, option::kSeed2);

constexpr Primitive generator(Builtin builtin) {
  return describe(builtin).with_traits(Trait::kImpure).with_options(kRandomOptions);
}

inline constexpr Primitive kRandomUniform = generator(Builtin::RandomUniform);
inline constexpr Primitive kRandomNormal = generator(Builtin::RandomStandardNormal);

/// Visits the generators with a seed among `nodes` and in their bodies. With both seeds 0 a kernel
/// seeds itself (kernels/random_ops.cc).
inline void for_each_seeded(Span<Node* const> nodes, FunctionRef<void(Node&)> visit) {
  for (Node* node : nodes) {
    if (node->option(option::kSeed2) != 0) visit(*node);
    for (const Block* body : node->bodies) for_each_seeded(body->nodes, visit);
  }
}

/// Emits one of `trip_count` copies of a body. In ONNX all iterations draw from one generator, so
/// each copy of that gets a stream of its own.
inline void emit_iteration(Graph& graph, int64_t iteration, int64_t trip_count,
                           FunctionRef<void()> emit_body) {
  const int first = graph.builder.block->nodes.size();
  emit_body();
  for_each_seeded(Span<Node*>(graph.builder.block->nodes).from(first), [&](Node& node) {
    const int64_t inner_stream = node.option(option::kSeed2).integer() - 1;
    set_option(node, option::kSeed2, (inner_stream * trip_count + iteration) % INT32_MAX + 1);
  });
}

ONNX2LITE_DETAIL_END
