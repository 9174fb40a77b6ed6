// The buffers that TFLite Micro needs for a graph, and when.
#pragma once

#include "onnx2lite/analysis/liveness.hpp"
#include "onnx2lite/backends/micro/arena/micro_kernels.hpp"
#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Memory for one tensor, for several that take over from each other, or for a kernel's own use.
struct Lifetime : LiveRange {
  int64_t bytes = 0;
  /// For a kernel: its buffers, by Kernels. `bytes` is then the most that the core may need.
  const micro_kernels::Scratch* scratch = nullptr;
  bool is_state = false;
  bool prefers_top = false;  ///< In Lifetimes::advised_order.
  /// If it shrinks: the bytes that it still needs at its last time, the one before, and so on.
  Span<int64_t> last_sizes = {};
  int64_t offset = 0;

  int64_t end() const { return offset + bytes; }
  int64_t end_at(int time) const {
    return last - time < last_sizes.size() ? offset + last_sizes[last - time] : end();
  }
};

class Lifetimes;

/// Refines the lifetimes of a graph with strips. Only a converter that makes them has its code.
struct StripLifetimes {
  void (*refine)(Graph&, Span<Node* const> order, Lifetimes&);
  int64_t peak;  ///< What the strips were cut for.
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
      if (Lifetime* room = room_for_scratch(*node, time)) buffers.push_back(room);
    }
    for (Lifetime* buffer : buffers) {
      if (buffer->bytes > 0 || buffer->scratch) all.push_back(buffer);
    }
    loads = loads_of(arena, false);
    peak_of_tensors = peak();
    loads = loads_of(arena, true);
    sort_by(arena, all, [](const Lifetime& one) { return int64_t{one.first}; });
    if (graph.conversion.strips) graph.conversion.strips->refine(graph, order, *this);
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
  Span<const int64_t> loads;  ///< The bytes that are alive at each time, with scratch.
  int64_t peak_of_tensors = 0;
  Span<Lifetime* const> advised_order;  ///< One more order in which to place them, if it is set.
  int64_t advised_top = 0;

 private:
  /// Null if no kernel has any.
  static Lifetime* room_for_scratch(const Node& node, int time) {
    Graph& graph = node.graph();
    const FasterKernels* faster = graph.conversion.faster_kernels;
    micro_kernels::Scratch scratch[kKernelSets];
    int64_t most = 0;
    int count = 0;
    for (int i = 0; i < kKernelSets; ++i) {
      scratch[i] = faster ? faster->scratch_of(node, static_cast<Kernels>(i))
                          : micro_kernels::scratch_of(node);
      count += scratch[i].count;
      if (i < kernel_sets_of(graph.options().cpu)) most = std::max(most, scratch[i].total());
    }
    if (count == 0) return nullptr;
    const auto kept = graph.scratch.copy(Span<const micro_kernels::Scratch>(scratch, kKernelSets));
    return graph.scratch.make(Lifetime{{time, time}, most, kept.begin()});
  }

  Span<const int64_t> loads_of(Arena& arena, bool with_scratch) const {
    MemoryLoad load(arena, liveness);
    for (const Lifetime* buffer : all) {
      if (with_scratch || !buffer->scratch) load.add(*buffer, buffer->bytes);
    }
    return load.finish();
  }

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
