// The buffers that TFLite Micro needs for a graph, and when.
#pragma once

#include "onnx2lite/analysis/liveness.hpp"
#include "onnx2lite/backends/micro/arena/micro_kernels.hpp"
#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Memory for one tensor, for several that take over from each other, or for a kernel's own use.
struct Lifetime : LiveRange {
  int64_t bytes = 0;
  bool is_scratch = false;
  bool is_state = false;
  int64_t offset = 0;

  int64_t end() const { return offset + bytes; }
};

class Lifetimes {
 public:
  /// `order` stands for the nodes of the main block.
  Lifetimes(Graph& graph, Span<Node* const> order)
      : liveness(graph, order),
        all(graph.scratch),
        by_id_(graph.scratch.array<Lifetime*>(graph.tensor_count)) {
    Arena& arena = graph.scratch;
    Vector<Lifetime*> buffers(arena);
    for (const Value x : liveness.tensors)
      buffers.push_back(by_id_[x->id] =
                            arena.make(Lifetime{liveness.of(x), micro_kernels::bytes_of(x)}));
    // Firmware copies each state from its output to its input, which must then overwrite nothing.
    for (const State& state : states_of(graph)) {
      Lifetime& input = *of(graph.main.inputs[state.input]);
      input.last = liveness.end;
      input.is_state = true;
    }
    for (const auto& [node, time] : liveness.steps) {
      share(*node, time);
      for (const int64_t bytes : micro_kernels::scratch_bytes(*node))
        buffers.push_back(arena.make(Lifetime{{time, time}, bytes, true}));
    }
    MemoryLoad load(arena, liveness);
    for (Lifetime* buffer : buffers) {
      if (buffer->bytes > 0) all.push_back(buffer);
      load.add(*buffer, buffer->bytes);
    }
    loads = load.finish();
    sort_by(arena, all, [](const Lifetime& one) { return int64_t{one.first}; });
  }

  /// Null for a constant.
  Lifetime* of(Value x) const { return x ? by_id_[x->id] : nullptr; }
  Lifetime* of(int id) const { return by_id_[id]; }

  int64_t peak() const { return *std::max_element(loads.begin(), loads.end()); }

  static void sort_by(Arena& arena, Span<Lifetime*> list, int64_t (*key)(const Lifetime&)) {
    stable_sort(arena, list,
                [&](const Lifetime* a, const Lifetime* b) { return key(*a) < key(*b); });
  }

  const Liveness liveness;    ///< Of the tensors, before any share memory.
  Vector<Lifetime*> all;      ///< In the order of their first times.
  Span<const int64_t> loads;  ///< The bytes that are alive at each time.

 private:
  /// RESHAPE copies nothing if it need not, and an elementwise kernel may write over an operand.
  void share(const Node& node, int time) {
    const Value y = node.output();
    for (const Value x : node.inputs) {
      if (!of(x) || x.size() != y.size() || size_of(x.type()) != size_of(y.type())) continue;
      const bool is_output = of(y)->last == liveness.end;
      const bool may_share =
          node.is(Builtin::Reshape)
              ? x == node.data() && !(of(x)->is_state && is_output)
              : node.primitive->axes == AxisRule::Elementwise && of(x)->last == time;
      if (!may_share) continue;
      of(x)->last = std::max(of(x)->last, of(y)->last);
      of(y)->bytes = 0;
      by_id_[y->id] = of(x);
      return;
    }
  }

  Span<Lifetime*> by_id_;
};

ONNX2LITE_DETAIL_END
