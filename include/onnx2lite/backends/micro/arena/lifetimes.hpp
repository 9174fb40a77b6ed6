// When each tensor needs memory, counted as TFLite Micro does (micro/micro_allocation_info.cc).
#pragma once

#include "onnx2lite/backends/micro/arena/micro_kernels.hpp"
#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Memory for one tensor, or for several that take over from each other.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  int64_t offset = 0;
  bool is_scratch = false;
  bool is_state = false;

  bool meets(const Lifetime& other) const { return first <= other.last && other.first <= last; }
  int64_t end() const { return offset + bytes; }
};

class Lifetimes {
 public:
  /// `order` stands for the nodes of the main block.
  Lifetimes(Graph& graph, Span<Node* const> order)
      : all(graph.arena),
        steps(graph.arena),
        arena_(graph.arena),
        by_id_(graph.arena.array<Lifetime*>(graph.tensor_count)) {
    walk(graph.main, order);
    // Firmware copies each state from its output to its input, which must then overwrite nothing.
    for (const State& state : states_of(graph)) {
      Lifetime& input = *of(graph.main.inputs[state.input]);
      input.last = now_;
      input.is_state = true;
    }
    for (const Step& step : steps) share(*step.node, step.time);
    Vector<Lifetime*> own(arena_);
    for (Lifetime* lifetime : all) {
      if (lifetime->bytes > 0) own.push_back(lifetime);
    }
    all = own;
  }

  /// Null for a constant.
  Lifetime* of(Value x) const { return x ? by_id_[x->id] : nullptr; }
  Lifetime* of(int id) const { return by_id_[id]; }

  /// The bytes that are alive at each time.
  Span<int64_t> loads() const {
    const Span<int64_t> bytes = arena_.array<int64_t>(now_ + 2);
    for (const Lifetime* lifetime : all) {
      bytes[lifetime->first] += lifetime->bytes;
      bytes[lifetime->last + 1] -= lifetime->bytes;
    }
    for (int time = 1; time < bytes.size(); ++time) bytes[time] += bytes[time - 1];
    return bytes;
  }

  int64_t peak() const {
    const Span<int64_t> bytes = loads();
    return *std::max_element(bytes.begin(), bytes.end());
  }

  struct Step {
    const Node* node;
    int time;
  };

  Vector<Lifetime*> all;  ///< In the order of their first times.
  Vector<Step> steps;     ///< Of all blocks.

 private:
  void touch(Span<const Value> tensors) {
    for (const Value x : tensors) {
      if (!x || x->constant) continue;
      if (!of(x))
        all.push_back(by_id_[x->id] = arena_.make(Lifetime{micro_kernels::bytes_of(x), now_}));
      of(x)->last = now_;
    }
  }

  void walk(const Block& block, Span<Node* const> nodes) {
    touch(block.inputs);
    for (const Node* node : nodes) {
      steps.push_back({node, ++now_});
      touch(node->outputs);
      for (const int64_t bytes : micro_kernels::scratch_bytes(*node))
        all.push_back(arena_.make(Lifetime{bytes, now_, now_, 0, true}));
      for (const Block* body : node->bodies) {
        ++now_;
        walk(*body, body->nodes);
      }
      touch(node->inputs);
      touch(node->outputs);
    }
    ++now_;  // They are read after the last node, which must not write over one.
    touch(block.outputs);
  }

  /// RESHAPE copies nothing if it need not, and an elementwise kernel may write over an operand.
  void share(const Node& node, int time) {
    const Value y = node.output();
    for (const Value x : node.inputs) {
      if (!of(x) || x.size() != y.size() || size_of(x.type()) != size_of(y.type())) continue;
      const bool is_output = of(y)->last == now_;
      const bool may_share =
          node.is(Builtin::Reshape)
              ? x == node.inputs[0] && !(of(x)->is_state && is_output)
              : node.primitive->axes == AxisRule::Elementwise && of(x)->last == time;
      if (!may_share) continue;
      of(x)->last = std::max(of(x)->last, of(y)->last);
      of(y)->bytes = 0;
      by_id_[y->id] = of(x);
      return;
    }
  }

  Arena& arena_;
  Span<Lifetime*> by_id_;
  int now_ = 0;
};

ONNX2LITE_DETAIL_END
