// When each computed tensor of a finished graph needs memory.
#pragma once

#include "onnx2lite/ir/graph.hpp"

ONNX2LITE_DETAIL_BEGIN

/// From the time that makes a tensor to the last one that reads it.
struct LiveRange {
  int first = -1;
  int last = -1;

  bool meets(const LiveRange& other) const { return first <= other.last && other.first <= last; }
};

/// Time is counted as TFLite Micro does (micro/micro_allocation_info.cc): one step for each node,
/// and one for entering a body and for leaving a block. A node's operands and results coexist.
class Liveness {
 public:
  struct Step {
    const Node* node;
    int time;
  };

  /// `order` stands for the nodes of the main block.
  Liveness(Graph& graph, Span<Node* const> order)
      : steps(graph.scratch),
        tensors(graph.scratch),
        ranges_(graph.scratch.array<LiveRange>(graph.tensor_count)) {
    steps.reserve(order.size());
    walk(graph.main, order);
  }

  /// Before all time for a constant.
  const LiveRange& of(Value x) const { return ranges_[x->id]; }

  Vector<Step> steps;     ///< Of all blocks.
  Vector<Value> tensors;  ///< In the order of their first times.
  int end = 0;            ///< When the caller reads the outputs.

 private:
  void touch(Span<const Value> values) {
    for (const Value x : values) {
      if (!x || x->constant) continue;
      LiveRange& range = ranges_[x->id];
      range.last = end;
      if (range.first >= 0) continue;
      range.first = end;
      tensors.push_back(x);
    }
  }

  void walk(const Block& block, Span<Node* const> nodes) {
    touch(block.inputs);
    for (int i = 0; i < nodes.size(); ++i) {
      const Node* node = read_ahead(nodes, i);
      steps.push_back({node, ++end});
      touch(node->outputs);
      for (const Block* body : node->bodies) {
        ++end;
        walk(*body, body->nodes);
      }
      touch(node->inputs);
      touch(node->outputs);
    }
    ++end;  // The outputs are read after the last node, which must not write over one.
    touch(block.outputs);
  }

  Span<LiveRange> ranges_;  ///< By tensor id.
};

/// Adds up the bytes that are alive at each time.
class MemoryLoad {
 public:
  MemoryLoad(Arena& arena, const Liveness& liveness)
      : changes_(arena.array<int64_t>(liveness.end + 2)) {}

  void add(LiveRange range, int64_t bytes) {
    changes_[range.first] = saturating_add(changes_[range.first], bytes);
    changes_[range.last + 1] = saturating_add(changes_[range.last + 1], -bytes);
  }

  /// Nothing may be added afterwards.
  Span<const int64_t> finish() {
    for (int time = 1; time < changes_.size(); ++time)
      changes_[time] = saturating_add(changes_[time], changes_[time - 1]);
    return changes_;
  }

 private:
  Span<int64_t> changes_;
};

ONNX2LITE_DETAIL_END
