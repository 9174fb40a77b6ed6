// If, Loop and Scan.
#pragma once

#include "onnx2lite/ops/sequence.hpp"
#include "onnx2lite/primitives/control_flow.hpp"

ONNX2LITE_DETAIL_BEGIN

inline void set_outputs(Call& call, Values results) {
  for (int i = 0; i < results.size(); ++i) call.set_output(i, results[i]);
}

/// Sequences travel through a WHILE stacked.
class CarriedValues {
 public:
  CarriedValues(Graph& graph, Values initial) : graph_(graph), initial_(initial) {}

  bool has_sequences() const { return any_of(initial_, is_sequence); }

  /// `later` holds the values after a round, which tell the elements of a sequence that starts
  /// empty.
  Span<Value> packed(Values values, Values later = {}) const {
    const Span<Value> tensors = graph_.arena.copy(values);
    for (int i = 0; i < initial_.size(); ++i) {
      if (!is_sequence(initial_[i])) continue;
      const SequenceView sequence(graph_, values[i]);
      const bool is_empty = sequence.length() == 0 && !later.empty();
      tensors[i] = (is_empty ? SequenceView(graph_, later[i]) : sequence).stacked();
      if (is_empty) tensors[i] = full(graph_, tensors[i].type(), tensors[i].shape().with(0, 0), 0);
    }
    return tensors;
  }

  Span<Value> unpacked(Values tensors) const {
    const Span<Value> values = graph_.arena.copy(tensors);
    for (int i = 0; i < initial_.size(); ++i) {
      if (is_sequence(initial_[i])) values[i] = stacked_sequence(values[i]);
    }
    return values;
  }

 private:
  static bool is_sequence(Value x) { return x.made_by(Builtin::Sequence) != nullptr; }

  Graph& graph_;
  Values initial_;
};

namespace ops {

struct If {
  static constexpr OpInfo info{"If", 1, "then_branch else_branch", "IF",
                               "the branches agree in type and rank"};
  static void build(Call& call) {
    set_outputs(call, choose(call.input(0), [&](bool is_true) -> Values {
                  return call.run(is_true ? "then_branch" : "else_branch", {});
                }));
  }
};

struct Loop {
  static constexpr OpInfo info{"Loop", 1, "body", "WHILE",
                               "the variables keep their type and rank"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    Vector<Value> state(graph.arena);
    for (int i = 2; i < call.input_count(); ++i)
      state.push_back(call.any_input(i) ? call.any_input(i) : call.input(i));
    const Value limit = call.optional_input(0);
    const Value rounds = limit
                             ? cast(minimum(maximum(reshape(limit, {}), 0), INT32_MAX), Type::Int32)
                             : dim_scalar(graph, INT32_MAX);
    const Value condition = call.optional_input(1);
    const auto step = [&](Value round, Values current) {
      Vector<Value> arguments(graph.arena);
      arguments.append({cast(round, Type::Int64), scalar(graph, Type::Bool, 1)});
      arguments.append(current);
      const Values results = call.run("body", arguments);
      call.require(results.size() > current.size(), {"the body has too few outputs"});
      // The body can end a loop that has no condition to start with, as in ONNX Runtime.
      return RoundResult{results.from(1).first(current.size()), results.from(1 + current.size()),
                         results[0]};
    };
    if (const auto results = try_unrolling(rounds, condition, state, step))
      return set_outputs(call, *results);
    const CarriedValues carried(graph, state);
    const Values initial = carried.packed(
        state, carried.has_sequences() ? step(dim_scalar(graph, 0), state).state : Values());
    set_outputs(call, carried.unpacked(
                          emit_while(rounds, condition, initial, [&](Value round, Values current) {
                            RoundResult result = step(round, carried.unpacked(current));
                            result.state = carried.packed(result.state);
                            return result;
                          })));
  }
};

struct Scan {
  static constexpr OpInfo info{"Scan", 8,
                               "body num_scan_inputs directions scan_input_axes "
                               "scan_input_directions scan_output_axes scan_output_directions",
                               "WHILE", "no sequence lengths in opset 8"};
  static void build(Call& call) {
    Graph& graph = call.graph;
    if (call.opset >= 9) return set_outputs(call, scan(call, call.inputs()));
    if (call.optional_input(0)) call.unsupported({"sequence_lens is not supported"});
    set_outputs(call,
                repeat(dim_scalar(graph, call.input(1, 1).dim(0)), {}, {}, [&](Value item, Values) {
                  const Span<Value> rows = graph.arena.array<Value>(call.input_count() - 1);
                  for (int i = 0; i < rows.size(); ++i) rows[i] = row_at(call.input(1 + i), item);
                  return RoundResult{{}, scan(call, rows), {}};
                }));
  }

 private:
  static int64_t setting(const Call& call, const char* name, int index) {
    return index < call.integers(name).size() ? call.integers(name)[index] : 0;
  }

  static Values scan(const Call& call, Span<Value> inputs) {
    Graph& graph = call.graph;
    call.require(call.count("num_scan_inputs") <= inputs.size(),
                 {"there are fewer inputs than num_scan_inputs"});
    const int states = inputs.size() - static_cast<int>(call.count("num_scan_inputs"));
    const Span<Value> lists = inputs.from(states);
    for (int i = 0; i < lists.size(); ++i) {
      lists[i] =
          move_axis(lists[i], call.axis(setting(call, "scan_input_axes", i), lists[i].rank()), 0);
      if (setting(call, call.opset < 9 ? "directions" : "scan_input_directions", i) != 0)
        lists[i] = reverse(lists[i], 0);
    }
    const Span<Value> results = graph.arena.copy(
        repeat(dim_scalar(graph, lists[0].dim(0)), {}, inputs.first(states),
               [&](Value round, Values state) {
                 Vector<Value> arguments(graph.arena);
                 arguments.append(state);
                 for (const Value list : lists) arguments.push_back(row_at(list, round));
                 const Values outputs = call.run("body", arguments);
                 call.require(outputs.size() >= states, {"the body has too few outputs"});
                 return RoundResult{outputs.first(states), outputs.from(states), {}};
               }));
    for (int i = 0; i < results.size() - states; ++i) {
      Value& y = results[states + i];
      if (setting(call, "scan_output_directions", i) != 0) y = reverse(y, 0);
      y = move_axis(y, 0, call.axis(setting(call, "scan_output_axes", i), y.rank()));
    }
    return results;
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
