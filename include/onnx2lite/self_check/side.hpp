// One of the two graphs in one run. It computes a tensor in a replica when that is asked for.
#pragma once

#include "onnx2lite/self_check/replica_machine.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace self_check {

/// The reals, as near as the quantized tensor `like` holds them.
inline Value rounded_as(Arena& arena, Value reals, Value like) {
  const Array rounded = interpreter::rounded_like(arena, *reals->constant, like);
  return interpreter::held_as(arena, like, reals.shape(), constant_of(arena, rounded));
}

class Side {
 public:
  Side(const interpreter::Dataflow& dataflow, interpreter::Workspace& workspace, Budget& budget)
      : flow(dataflow),
        workspace_(workspace),
        budget_(budget),
        states_(workspace.arena().array<State>(dataflow.graph.tensor_count)),
        waiting_(workspace.arena()) {}

  /// Makes `x` ready in a replica, and calls `visit` for each node that this runs. What the scratch
  /// arena held does not outlast it.
  void compute(
      Value x, Replica replica, FunctionRef<void(const Node&)> visit = [](const Node&) {}) {
    if (x->constant) return compute_sizes(replica, visit);
    for (waiting_.push_back(x); !waiting_.empty();) {
      const Value y = waiting_.back();
      const int count = waiting_.size();
      if (!is_ready(y, replica) && states_[y->id].is_settled) take_over(y, replica);
      if (!is_ready(y, replica) && y->producer) {
        for (const Value operand : flow.reads_of(*y->producer)) {
          if (!is_ready(operand, replica)) waiting_.push_back(operand);
        }
        if (waiting_.size() > count) continue;
        run(*y->producer, replica);
        visit(*y->producer);
      }
      waiting_.pop_back();
    }
  }

  /// After compute(). Null if it could not be computed.
  Value value_of(Value x, Replica replica = {}) {
    return interpreter::decoded(workspace_.scratch(), frame(replica).value_of(x));
  }

  /// From now on all replicas start from the value that `x` has in the plain one.
  void settle(Value x) {
    if (x->constant) return;
    states_[x->id] = {bit_of({}), true};
    for (int replica = 1; replica < Replica::kCount; ++replica) {
      if (replicas_[replica]) replicas_[replica]->frame.release(x);
    }
  }

  /// The same with another value, which a quantized tensor rounds.
  void feed(Value x, Value value) {
    if (x->constant) return;
    settle(x);
    if (value && is_quantized(x)) {
      frame({Replica::kUnrounded}).bind({x}, {value});
      states_[x->id].ready_replicas |= bit_of({Replica::kUnrounded});
      value = rounded_as(workspace_.scratch(), value, x);
    }
    frame({}).bind({x}, {value});
  }

  /// A tensor that formulas read stays, since a replica that starts later has to read it too.
  void release(Value x) {
    for (Running* replica : replicas_) {
      if (replica && !flow.leaves_of(x)) replica->frame.release(x);
    }
  }

  bool is_settled(Value x) const { return states_[x->id].is_settled; }
  interpreter::Frame& frame(Replica replica) { return running(replica).frame; }
  ReplicaMachine& plain_machine() { return running({}).machine; }
  NodeFailure& failure() { return plain_machine().failure; }

  const interpreter::Dataflow& flow;

 private:
  struct State {
    unsigned ready_replicas = 0;  ///< See bit_of().
    bool is_settled = false;
  };

  static unsigned bit_of(Replica replica) { return 1U << replica.number; }

  struct Running {
    Running(Side& side, Replica replica)
        : machine(side.flow, replica, side.budget_, side.workspace_.arena()),
          frame(side.flow, side.workspace_, machine) {}

    ReplicaMachine machine;
    interpreter::Frame frame;
  };

  Running& running(Replica replica) {
    Running*& one = replicas_[replica.number];
    if (one) return *one;
    one = new (workspace_.arena().allocate(sizeof(Running))) Running(*this, replica);
    // Formulas take the sizes of the inputs for granted.
    for (const Value x : flow.graph.main.inputs) {
      if (states_[x->id].is_settled && flow.leaves_of(x) && !is_ready(x, replica))
        take_over(x, replica);
    }
    return *one;
  }

  bool is_ready(Value x, Replica replica) const {
    return (states_[x->id].ready_replicas & bit_of(replica)) != 0;
  }

  /// For an output that is a formula.
  void compute_sizes(Replica replica, FunctionRef<void(const Node&)> visit) {
    for (const Value x : flow.last_reads()) {
      if (flow.leaves_of(x)) compute(x, replica, visit);
    }
  }

  /// Gives a replica the plain value of a settled tensor, shaken if feed() has rounded it.
  void take_over(Value x, Replica replica) {
    states_[x->id].ready_replicas |= bit_of(replica);
    Value value = frame({}).value_of(x);
    if (value && replica.shakes() && is_quantized(x) && is_ready(x, {Replica::kUnrounded}))
      value = Jitter(workspace_.scratch(), replica, -x->id)
                  .by_steps(value, x->quantization->scales.first(1), 1,
                            floats_in(workspace_.scratch(),
                                      *frame({Replica::kUnrounded}).value_of(x)->constant));
    frame(replica).bind({x}, {value});
  }

  /// All results of a node are ready in the plain replica before one is settled. In another
  /// replica, one that is settled is taken over when it is needed.
  void run(const Node& node, Replica replica) {
    frame(replica).run(node);
    for (const Value y : node.outputs) {
      State& state = states_[y->id];
      state.ready_replicas |= bit_of(replica);
      if (state.is_settled) state.ready_replicas &= ~bit_of(replica);
    }
  }

  interpreter::Workspace& workspace_;
  Budget& budget_;
  Span<State> states_;  ///< By tensor id.
  Vector<Value> waiting_;
  Running* replicas_[Replica::kCount] = {};
};

}  // namespace self_check
ONNX2LITE_DETAIL_END
