// If, Loop and Scan.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/float_sizes.hpp"
#include "onnx2lite/primitives/sequence.hpp"

ONNX2LITE_DETAIL_BEGIN

inline void set_outputs(Call& call, Values results) {
  for (int i = 0; i < results.size(); ++i) call.set_output(i, results[i]);
}

/// Sequences travel through a WHILE stacked. One whose pieces vary in length travels joined.
class CarriedValues {
 public:
  CarriedValues(Graph& graph, Values initial)
      : graph_(graph),
        initial_(initial),
        joined_axes_(graph.arena.array(initial.size(), kStacked)) {}

  /// The values before the first iteration. A trial iteration shows the elements of a sequence that
  /// starts empty.
  Span<Value> start(FunctionRef<Values()> trial_iteration) {
    const Span<Value> tensors = graph_.arena.copy(initial_);
    if (!any_of(initial_, is_sequence)) return tensors;
    const int first_inner = graph_.symbols.count;
    const Values later = trial_iteration();
    for (int i = 0; i < initial_.size(); ++i) {
      if (!is_sequence(initial_[i])) continue;
      const SequenceView sequence(graph_, initial_[i]);
      tensors[i] =
          sequence.length() == 0 ? start_empty(i, later[i], first_inner) : sequence.stacked();
    }
    return tensors;
  }

  Span<Value> packed(Values values) const {
    const Span<Value> tensors = graph_.arena.copy(values);
    for (int i = 0; i < initial_.size(); ++i) {
      if (!is_sequence(initial_[i])) continue;
      const std::optional<Joined> joined = as_joined(values[i]);
      if (joined_axes_[i] != (joined ? joined->axis : kStacked))
        unsupported(graph_, {"a sequence whose pieces vary in length may only grow in a loop"});
      tensors[i] = joined ? joined->tensor : SequenceView(graph_, values[i]).stacked();
    }
    return tensors;
  }

  Span<Value> unpacked(Values tensors) const {
    const Span<Value> values = graph_.arena.copy(tensors);
    for (int i = 0; i < initial_.size(); ++i) {
      if (!is_sequence(initial_[i])) continue;
      values[i] = joined_axes_[i] == kStacked ? stacked_sequence(values[i])
                                              : joined_sequence({values[i], joined_axes_[i]});
    }
    return values;
  }

 private:
  static bool is_sequence(Value x) { return x.made_by(Builtin::Sequence) != nullptr; }

  Value start_empty(int index, Value later, int first_inner) {
    const SequenceView sequence(graph_, later);
    const Value piece =
        sequence.is_stacked() || sequence.length() == 0 ? Value() : sequence.elements()[0];
    for (int axis = 0; piece && axis < piece.rank(); ++axis) {
      if (flow::is_outer(piece.dim(axis), first_inner)) continue;
      joined_axes_[index] = axis;
      return full(graph_, piece.type(), piece.shape().with(axis, 0), 0);
    }
    return full(graph_, sequence.stacked().type(), sequence.stacked().shape().with(0, 0), 0);
  }

  static constexpr int kStacked = -1;

  Graph& graph_;
  Values initial_;
  Span<int> joined_axes_;
};

/// The rank that a node demands of its first input, if only one will do.
inline std::optional<int> rank_taken_by(const Call& call, const onnx::Node& node) {
  if (node.op_type == "Gemm" && call.opset < 29) return 2;
  if (has_word("RNN GRU LSTM", node.op_type)) return 3;
  for (const onnx::Attribute& attribute : node.attributes) {
    const bool is_window = attribute.name == "kernel_shape";
    if (attribute.kind != onnx::Attribute::Kind::Ints || (!is_window && attribute.name != "perm"))
      continue;
    return onnx::repeated_integers(call.graph.arena, attribute.message, 8).size() +
           (is_window ? 2 : 0);
  }
  return {};
}

/// Looks ahead for the rank that a value must have, through nodes that keep its rank.
inline std::optional<int> demanded_rank(const Call& call, std::string_view name) {
  constexpr const char* kKeepRank =
      "BatchNormalization Cast Clip Dropout Elu Gelu HardSigmoid HardSwish Identity "
      "LayerNormalization LeakyRelu Relu Sigmoid Softmax Tanh";
  for (const onnx::Node& node : call.owner.nodes) {
    if (!node.domain.empty() || node.inputs.empty() || node.inputs[0] != name) continue;
    if (const std::optional<int> rank = rank_taken_by(call, node)) return rank;
    if (has_word(kKeepRank, node.op_type) && !node.outputs.empty()) name = node.outputs[0];
  }
  return {};
}

namespace ops {

struct If {
  static constexpr OpInfo info{"If", 1, "then_branch else_branch", "IF",
                               "the branches agree in type and rank"};
  static void build(Call& call) {
    const auto branch = [&](bool is_true) -> Values {
      return call.run(is_true ? "then_branch" : "else_branch", {});
    };
    const std::optional<bool> only =
        follows_from_sizes(call.input(0)) ? only_fitting_branch(call) : std::nullopt;
    set_outputs(call, only ? branch(*only) : choose(call.input(0), branch));
  }

 private:
  /// Exporters guard a Squeeze with an If on a size. Where the next node takes only one of the two
  /// ranks, no valid run takes the other branch.
  static std::optional<bool> only_fitting_branch(const Call& call) {
    const std::optional<int> rank =
        call.output_count() == 1 ? demanded_rank(call, call.node.outputs[0]) : std::nullopt;
    if (!rank) return {};
    const auto fits = [&](const char* name) {
      Values results;
      emit_into(call.graph, flow::new_block(call.graph), [&] { results = call.run(name, {}); });
      return results.size() == 1 && results[0].rank() == *rank;
    };
    const bool then_fits = fits("then_branch");
    return then_fits != fits("else_branch") ? std::optional<bool>(then_fits) : std::nullopt;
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
    Value trip_count = limit ? cast(minimum(maximum(reshape(limit, {}), 0), INT32_MAX), Type::Int32)
                             : dim_scalar(graph, INT32_MAX);
    const bool has_scan_outputs = call.output_count() > state.size();
    if (has_scan_outputs) trip_count = as_formulas(trip_count);
    const Value condition = call.optional_input(1);
    const auto step = [&](Value iteration, Values current) {
      Vector<Value> arguments(graph.arena);
      arguments.append({as_declared(call, 0, cast(iteration, Type::Int64)),
                        as_declared(call, 1, scalar(graph, Type::Bool, 1))});
      arguments.append(current);
      const Values results = call.run("body", arguments);
      call.require(results.size() > current.size(), {"the body has too few outputs"});
      // The body can end a loop that has no condition to start with, as in ONNX Runtime.
      return Iteration{results.from(1).first(current.size()), results.from(1 + current.size()),
                       results[0]};
    };
    if (const auto results = try_unrolling(trip_count, condition, state, step))
      return set_outputs(call, *results);
    CarriedValues carried(graph, state);
    const Values initial = carried.start([&] { return step(dim_scalar(graph, 0), state).state; });
    const auto packed_step = [&](Value iteration, Values current) {
      Iteration result = step(iteration, carried.unpacked(current));
      result.state = carried.packed(result.state);
      return result;
    };
    set_outputs(call, carried.unpacked(emit_while(trip_count, condition, initial, packed_step)));
  }

 private:
  /// Some exporters declare the body's counter and condition as [1].
  static Value as_declared(const Call& call, int input, Value x) {
    const Span<const onnx::ValueInfo> inputs = call.subgraph("body").inputs;
    return input < inputs.size() && inputs[input].shape.size() == 1 ? flatten(x) : x;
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
                  return Iteration{{}, scan(call, rows)};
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
               [&](Value iteration, Values state) {
                 Vector<Value> arguments(graph.arena);
                 arguments.append(state);
                 for (const Value list : lists) arguments.push_back(row_at(list, iteration));
                 const Values outputs = call.run("body", arguments);
                 call.require(outputs.size() >= states, {"the body has too few outputs"});
                 return Iteration{outputs.first(states), outputs.from(states)};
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
