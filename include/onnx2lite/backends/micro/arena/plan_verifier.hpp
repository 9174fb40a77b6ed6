// Proves a plan of the arena by playing one call through, as TFLite Micro runs it. It knows nothing
// of lifetimes: a tensor is intact from when it is written until a write touches its bytes, and
// every read must find it so.
#pragma once

#include "onnx2lite/ir/ports.hpp"

ONNX2LITE_DETAIL_BEGIN

class PlanVerifier {
 public:
  /// `offsets` are by tensor id.
  PlanVerifier(Graph& graph, Span<const int32_t> offsets) : graph_(graph), offsets_(offsets) {}

  /// Refuses if a tensor is overwritten while it is needed.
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
  struct Region {
    int id;
    int64_t begin;
    int64_t end;
  };

  Region region_of(Value x) const {
    const int64_t begin = offsets_[x->id];
    return {x->id, begin, begin + x.size().number() * size_of(x.type())};
  }

  bool have_same_bytes(Value a, Value b) const {
    return offsets_[a->id] == offsets_[b->id] && region_of(a).end == region_of(b).end;
  }

  void read(Value x) const {
    if (x && !x->constant && !is_intact_[x->id])
      unsupported(graph_, {"internal fault: the arena's plan overwrites a tensor that is needed"});
  }

  void read_all(Span<const Value> tensors) const {
    for (const Value x : tensors) read(x);
  }

  /// `x` now names bytes that stay as they are.
  void hold(Value x) {
    if (!std::exchange(is_intact_[x->id], true)) held_.push_back(region_of(x));
  }

  void write(Value y) {
    if (y->constant) return;
    const Region written = region_of(y);
    for (int i = held_.size(); i-- > 0;) {
      if (std::max(held_[i].begin, written.begin) >= std::min(held_[i].end, written.end)) continue;
      is_intact_[held_[i].id] = false;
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
      if (!is_elementwise || x.size() != y.size() || !have_same_bytes(x, y)) read(x);
    }
  }

  void run(const Block& block) {
    for (const Node* node : block.nodes) {
      graph_.builder.work_for(*node);
      read_all(node->inputs);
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
  Vector<Region> held_{graph_.scratch};  ///< Those of the intact tensors.
  Span<bool> is_intact_ = graph_.scratch.array<bool>(graph_.tensor_count);  ///< By tensor id.
};

ONNX2LITE_DETAIL_END
