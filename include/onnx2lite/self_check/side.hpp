// One of the two graphs in one run. It computes a tensor in a lane when that is asked for.
#pragma once

#include "onnx2lite/self_check/lane_machine.hpp"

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

  /// Makes `x` ready in a lane, and calls `visit` for each node that this runs. It clears the
  /// scratch arena.
  void compute(Value x, Lane lane, FunctionRef<void(const Node&)> visit) {
    if (x->constant) return compute_sizes(lane, visit);
    for (waiting_.push_back(x); !waiting_.empty();) {
      const Value y = waiting_.back();
      const int count = waiting_.size();
      if (!is_ready(y, lane) && states_[y->id].is_settled) take_over(y, lane);
      if (!is_ready(y, lane) && y->producer) {
        for (const Value operand : flow.reads_of(*y->producer)) {
          if (!is_ready(operand, lane)) waiting_.push_back(operand);
        }
        if (waiting_.size() > count) continue;
        run(*y->producer, lane);
        visit(*y->producer);
      }
      waiting_.pop_back();
    }
  }

  /// After compute(). Null if it could not be computed.
  Value value_of(Value x, Lane lane = {}) {
    return interpreter::decoded(workspace_.scratch(), frame(lane).value_of(x));
  }

  /// From now on all lanes start from the value that `x` has in the plain one.
  void settle(Value x) {
    if (x->constant) return;
    states_[x->id] = {1, true};
    for (int lane = 1; lane < Lane::kCount; ++lane) {
      if (lanes_[lane]) lanes_[lane]->frame.release(x);
    }
  }

  /// The same with another value, which a quantized tensor rounds.
  void feed(Value x, Value value) {
    if (x->constant) return;
    settle(x);
    if (value && is_quantized(x)) {
      frame({Lane::kUnrounded}).bind({x}, {value});
      states_[x->id].ready_lanes |= 1 << Lane::kUnrounded;
      value = rounded_as(workspace_.scratch(), value, x);
    }
    frame({}).bind({x}, {value});
  }

  /// A tensor that formulas read stays, since a lane that starts later has to read it too.
  void release(Value x) {
    for (Running* lane : lanes_) {
      if (lane && !flow.leaves_of(x)) lane->frame.release(x);
    }
  }

  bool is_settled(Value x) const { return states_[x->id].is_settled; }
  interpreter::Frame& frame(Lane lane) { return running(lane).frame; }
  NodeFailure& failure() { return running({}).machine.failure; }

  const interpreter::Dataflow& flow;

 private:
  struct State {
    std::uint16_t ready_lanes = 0;  ///< A bit for each.
    bool is_settled = false;
  };

  struct Running {
    Running(Side& side, Lane lane)
        : machine(side.flow, lane, side.budget_, side.workspace_.arena()),
          frame(side.flow, side.workspace_, machine) {}

    LaneMachine machine;
    interpreter::Frame frame;
  };

  Running& running(Lane lane) {
    Running*& one = lanes_[lane.number];
    if (one) return *one;
    one = new (workspace_.arena().allocate(sizeof(Running))) Running(*this, lane);
    // Formulas take the sizes of the inputs for granted.
    for (const Value x : flow.graph.main.inputs) {
      if (states_[x->id].is_settled && flow.leaves_of(x) && !is_ready(x, lane)) take_over(x, lane);
    }
    return *one;
  }

  bool is_ready(Value x, Lane lane) const {
    return (states_[x->id].ready_lanes >> lane.number & 1) != 0;
  }

  /// For an output that is a formula.
  void compute_sizes(Lane lane, FunctionRef<void(const Node&)> visit) {
    for (const Value x : flow.last_reads()) {
      if (flow.leaves_of(x)) compute(x, lane, visit);
    }
  }

  void take_over(Value x, Lane lane) {
    states_[x->id].ready_lanes |= static_cast<std::uint16_t>(1 << lane.number);
    Value value = frame({}).value_of(x);
    if (value && lane.shakes() && is_quantized(x) && is_ready(x, {Lane::kUnrounded}))
      value = Jitter(workspace_.scratch(), lane, -x->id)
                  .by_steps(value, x->quantization->scales.first(1), 1,
                            floats_in(workspace_.scratch(),
                                      *frame({Lane::kUnrounded}).value_of(x)->constant));
    frame(lane).bind({x}, {value});
  }

  /// All results of a node are ready in the plain lane before one is settled. In another lane, one
  /// that is settled is taken over when it is needed.
  void run(const Node& node, Lane lane) {
    frame(lane).run(node);
    for (const Value y : node.outputs) {
      const auto bit = static_cast<std::uint16_t>(1 << lane.number);
      State& state = states_[y->id];
      state.ready_lanes = state.is_settled ? state.ready_lanes & ~bit : state.ready_lanes | bit;
    }
  }

  interpreter::Workspace& workspace_;
  Budget& budget_;
  Span<State> states_;  ///< By tensor id.
  Vector<Value> waiting_;
  Running* lanes_[Lane::kCount] = {};
};

}  // namespace self_check
ONNX2LITE_DETAIL_END
