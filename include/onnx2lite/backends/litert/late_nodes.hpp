// What LiteRT knows once it has prepared a graph, before the call. It stops at the first node whose
// result it cannot size, so every shape after that one is late too (core/subgraph.cc,
// PrepareOpsStartingAt).
#pragma once

#include "onnx2lite/analysis/early_tensors.hpp"
#include "onnx2lite/ir/kinds.hpp"

ONNX2LITE_DETAIL_BEGIN

/// LiteRT-LM makes the buffers of a cache that grows, and needs no shapes for that.
inline bool is_sized_by_engine(const Graph& graph) {
  const std::optional<CacheOptions>& cache = graph.options().kv_cache;
  return cache && cache->is_for_litert_lm && cache->places == 0;
}

/// Whether the shape of the node's result follows from the elements of this operand.
inline bool sizes_result(const Node& node, int operand) {
  // A SLICE trusts a declared shape (kernels/slice.cc).
  if (node.is(Builtin::Slice) && all_known(node.output().shape())) return false;
  return operand < CHAR_BIT && (node.kernel().sizing_operands >> operand & 1) != 0;
}

/// A SLICE is late if its operand declares an open size too (kernels/slice.cc).
inline bool is_late_slice(const Node& node) {
  return node.is(Builtin::Slice) && !all_known(node.data().shape()) &&
         !all_known(node.output().shape());
}

/// For a finished graph, whose bodies read only their own inputs.
class LateNodes : public EarlyTensors {
 public:
  explicit LateNodes(Graph& graph) : EarlyTensors(graph, surely) { add(graph.main); }

  /// Whether preparing stops at this node.
  bool is_late(const Node& node) const {
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (sizes_result(node, i) && !has_elements(node.inputs[i])) return true;
    }
    const auto has_late_node = [&](const Block* body) {
      return any_of(body->nodes, [&](const Node* inner) { return is_late(*inner); });
    };
    return node.is(Builtin::Unique) || is_late_slice(node) || wants_constants(node) ||
           any_of(node.outputs, has_size_of_its_own) || any_of(node.bodies, has_late_node);
  }

 private:
  /// As a NonZero has, an IF whose branches differ, or a WHILE whose variables grow.
  static bool has_size_of_its_own(Value y) {
    return any_of(y.shape(), [&](Dim size) {
      const Atom* atom = as_atom(size);
      return atom && atom->kind == Atom::Kind::Size && Value(atom->source).current() == y;
    });
  }

  /// See kernels/transpose_conv.cc and kernels/topk_v2.cc.
  static bool wants_constants(const Node& node) {
    if (node.is(Builtin::TransposeConv)) return !node.output_shape()->constant;
    return node.is(Builtin::TopK) && !all_known(node.data().shape()) &&
           !node.data()->hides_open_sizes;
  }
};

ONNX2LITE_DETAIL_END
