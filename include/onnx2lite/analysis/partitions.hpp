// Where a file changes between a delegate and the builtin kernels. The runtime takes turns: all
// that is ready of one kind, then of the other (graph_info.cc).
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

class Partitions {
 public:
  enum class Side { Delegate, Cpu };

  /// `side_of` gives nothing for a node that runs once, before all others. The first partition is
  /// on the side `first`, or else on that of the first node.
  Partitions(Graph& graph, FunctionRef<std::optional<Side>(const Node&)> side_of,
             std::optional<Side> first = {})
      : partitions_(graph), first_(first) {
    for_each_node(graph.main, [&](const Node& node) {
      const std::optional<Side> side = side_of(node);
      if (!side) return;
      if (!first_) first_ = side;
      int partition = 0;
      for (const Value x : node.inputs) partition = std::max(partition, of(x));
      if (is_delegated(partition) != (side == Side::Delegate)) ++partition;
      partitions_.set(node.outputs, partition);
    });
  }

  /// The earliest partition that can compute it.
  int of(Value x) const { return partitions_.get(x); }
  bool is_delegated(int partition) const {
    return (partition % 2 == 0) == (first_ == Side::Delegate);
  }

 private:
  TensorMap<int> partitions_;
  std::optional<Side> first_;
};

ONNX2LITE_DETAIL_END
