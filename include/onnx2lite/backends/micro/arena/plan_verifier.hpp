// Proves a plan of the arena by playing one call through, as TFLite Micro runs it. It knows nothing
// of lifetimes: a tensor is intact from its start up to the first byte that a later write has
// touched, and no read may go further.
#pragma once

#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

class PlanVerifier {
 public:
  /// How many bytes from the start of an operand a node reads.
  using Reach = int64_t (*)(const Node&, Value);

  /// `offsets` are by tensor id. With no `reach`, every operand is read whole.
  PlanVerifier(Graph& graph, Span<const int32_t> offsets, Reach reach = nullptr)
      : graph_(graph), offsets_(offsets), reach_(reach) {}

  /// Refuses if a tensor is overwritten while it is needed, or lies where a Cortex-M would fault.
  void run() {
    const Block& main = graph_.main;
    write_all(main.inputs);
    run(main);
    // Firmware copies the states back in any order, and may read the other outputs after that.
    for (const State& state : states_of(graph_)) write(main.inputs[state.input]);
    read_all(main.outputs);
    graph_.builder.work_for_no_node();
  }

 private:
  static int64_t bytes_of(Value x) { return x.size().number() * size_of(x.type()); }

  bool have_same_bytes(Value a, Value b) const {
    return offsets_[a->id] == offsets_[b->id] && bytes_of(a) == bytes_of(b);
  }

  void read(Value x, const Node* reader = nullptr) const {
    if (!x || x->constant) return;
    if (intact_bytes_[x->id] < (reader && reach_ ? reach_(*reader, x) : bytes_of(x)) ||
        offsets_[x->id] % size_of(x.type()) != 0)
      unsupported(graph_, {"internal fault: the arena's plan overwrites or misaligns a tensor"});
  }

  void read_all(Span<const Value> tensors, const Node* reader = nullptr) const {
    for (const Value x : tensors) read(x, reader);
  }

  /// `x` now names bytes that stay as they are. The plan has checked that they fit an int.
  void hold(Value x) {
    if (std::exchange(intact_bytes_[x->id], static_cast<int32_t>(bytes_of(x))) < 0)
      held_.push_back(x->id);
  }

  void write(Value y) {
    if (y->constant) return;
    const int64_t begin = offsets_[y->id];
    const int64_t end = begin + bytes_of(y);
    for (int i = held_.size(); i-- > 0;) {
      const int64_t start = offsets_[held_[i]];
      int32_t& intact = intact_bytes_[held_[i]];
      if (std::max(start, begin) >= std::min(start + intact, end)) continue;
      intact = start < begin ? static_cast<int32_t>(begin - start) : -1;
      if (intact >= 0) continue;
      held_[i] = held_.back();
      held_.pop_back();
    }
    hold(y);
  }

  void write_all(Span<const Value> tensors) {
    for (const Value y : tensors) write(y);
    read_all(tensors);
  }

  /// One memcpy after another, but none onto itself (micro/kernels/kernel_util.cc, reshape.cc).
  void copy(Span<const Value> from, Span<const Value> to) {
    for (int i = 0; i < to.size(); ++i) {
      read(from[i]);
      have_same_bytes(from[i], to[i]) ? hold(to[i]) : write(to[i]);
      read(from[i]);
    }
    read_all(to);
  }

  void call(const Block& body, Span<const Value> arguments) {
    copy(arguments, body.inputs);
    run(body);
  }

  /// After micro/kernels/while.cc. A body reads only its inputs, so one round stands for all.
  void run_loop(const Node& node) {
    const Block& condition = *node.bodies[0];
    const Block& body = *node.bodies[1];
    copy(node.inputs, condition.inputs);
    copy(node.inputs, node.outputs);
    run(condition);
    read_all(node.inputs);  // Before 2026-07 it copies them only now.
    call(body, node.outputs);
    copy(body.outputs, node.outputs);
    call(condition, node.outputs);
    read_all(node.outputs);
  }

  /// After micro/kernels/if.cc.
  void run_branches(const Node& node) {
    for (const Block* branch : node.bodies) {
      call(*branch, node.inputs.from(1));
      copy(branch->outputs, node.outputs);
    }
  }

  void run_kernel(const Node& node) {
    const Value y = node.output();
    write_all(node.outputs);
    // A kernel reads while it writes. Only one that goes element by element may do so in place.
    const bool is_elementwise = node.primitive->axes == AxisRule::Elementwise;
    for (const Value x : node.inputs) {
      if (!is_elementwise || x.size() != y.size() || !have_same_bytes(x, y)) read(x, &node);
    }
  }

  void run(const Block& block) {
    for (const Node* node : block.nodes) {
      graph_.builder.work_for(*node);
      read_all(node->inputs, node);
      if (node->is(Builtin::While)) {
        run_loop(*node);
      } else if (node->is(Builtin::If)) {
        run_branches(*node);
      } else if (node->is(Builtin::Reshape)) {
        copy(node->inputs, node->outputs);
      } else {
        run_kernel(*node);
      }
    }
    read_all(block.outputs);
  }

  Graph& graph_;
  Span<const int32_t> offsets_;
  Reach reach_;
  Vector<int> held_{graph_.scratch};  ///< The ids of the tensors of which something is intact.
  /// By tensor id; -1 for one that is lost, or not yet written.
  Span<int32_t> intact_bytes_ = graph_.scratch.array<int32_t>(graph_.tensor_count, -1);
};

/// A Reach that knows that SLICE touches only its box (reference/slice.h).
inline int64_t bytes_reached(const Node& node, Value x) {
  const int64_t width = size_of(x.type());
  if (!node.is(Builtin::Slice) || x != node.data() || !node.starts().is_constant())
    return x.size().number() * width;
  const Array starts = elements(node.starts());
  int64_t last = 0;
  for (int axis = 0; axis < x.rank(); ++axis)
    last =
        last * x.dim(axis).number() + starts.integer(axis) + node.output().dim(axis).number() - 1;
  return (last + 1) * width;
}

ONNX2LITE_DETAIL_END
