// RNN, GRU and LSTM. TFLite's own LSTM keeps its state between calls, so they are built as loops
// unless Options::fused_lstm asks for it.
#pragma once

#include "onnx2lite/ops/activation.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/lstm.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace recurrent {

/// An activation, which takes the first `parameters` of alpha and beta.
struct Function {
  std::string_view name;
  Value (*compute)(Value x, const Function& f) = nullptr;
  int parameters = 0;
  float alpha = 0;
  float beta = 0;

  Value operator()(Value x) const { return compute(x, *this); }
};

/// With their default parameters.
inline constexpr Function kFunctions[] = {
    {"relu", [](Value x, auto&) { return relu(x); }},
    {"tanh", [](Value x, auto&) { return tanh(x); }},
    {"sigmoid", [](Value x, auto&) { return sigmoid(x); }},
    {"softsign", [](Value x, auto&) { return softsign(x); }},
    {"softplus", [](Value x, auto&) { return softplus(x); }},
    {"leakyrelu", [](Value x, auto& f) { return leaky_relu(x, f.alpha); }, 1, 0.01F},
    {"thresholdedrelu", [](Value x, auto& f) { return select(x > f.alpha, x, 0); }, 1, 1},
    {"elu", [](Value x, auto& f) { return scaled_elu(x, f.alpha); }, 1, 1},
    {"affine", [](Value x, auto& f) { return x * f.alpha + f.beta; }, 2, 1, 0},
    {"scaledtanh", [](Value x, auto& f) { return tanh(x * f.beta) * f.alpha; }, 2, 1, 1},
    {"hardsigmoid", [](Value x, auto& f) { return hard_sigmoid(x, f.alpha, f.beta); }, 2, 0.2F,
     0.5F}};

inline bool is_named(std::string_view name, std::string_view lower_case) {
  return std::equal(name.begin(), name.end(), lower_case.begin(), lower_case.end(),
                    [](char a, char b) { return (a | 0x20) == b; });
}

/// The activations of all directions. Each takes from the lists only the parameters that it has.
inline Span<Function> functions_of(const Call& call, Span<const std::string_view> defaults,
                                   int directions) {
  const Span<const std::string_view> names =
      call.texts("activations").empty() ? defaults : call.texts("activations");
  Span<const float> alphas = call.reals("activation_alpha");
  Span<const float> betas = call.reals("activation_beta");
  const Span<Function> functions =
      call.graph.arena.array<Function>(int64_t{defaults.size()} * directions);
  for (int i = 0; i < functions.size(); ++i) {
    const std::string_view name = names[i % names.size()];
    const Function* known = std::find_if(std::begin(kFunctions), std::end(kFunctions),
                                         [&](const Function& f) { return is_named(name, f.name); });
    if (known == std::end(kFunctions))
      call.unsupported({"the activation ", Quoted{name}, " is not supported"});
    functions[i] = *known;
    if (known->parameters > 0 && !alphas.empty()) {
      functions[i].alpha = alphas[0];
      alphas = alphas.from(1);
    }
    if (known->parameters > 1 && !betas.empty()) {
      functions[i].beta = betas[0];
      betas = betas.from(1);
    }
  }
  return functions;
}

/// One direction's weights. Each gate takes `size` rows of them.
struct Cell {
  const Call& call;
  Dim size;
  Value recurrence;
  Value recurrent_bias;  ///< Null if it is in the projection already.
  Value peepholes;
  Span<const Function> functions;

  Value gates(Value x, int first, int count = 1) const {
    return slice_axis(x, x.rank() - 1, size * first, size * count);
  }

  Value recur(Value hidden, int first, int count) const {
    const Value y = matmul(hidden, gates(transpose_matrices(recurrence), first, count));
    return recurrent_bias ? y + gates(recurrent_bias, first, count) : y;
  }

  Value activate(int function, Value x) const {
    const float limit = call.real("clip", HUGE_VALF);
    return functions[function](clip(x, -limit, limit));
  }
};

/// From the projected input and the state to the next state, whose first value is the hidden one.
using Step = void (*)(const Cell&, Value projected, Span<Value> state);

inline void rnn_step(const Cell& cell, Value projected, Span<Value> state) {
  state[0] = cell.activate(0, projected + cell.recur(state[0], 0, 1));
}

inline void gru_step(const Cell& cell, Value projected, Span<Value> state) {
  const Value hidden = state[0];
  const bool resets_late = cell.call.flag("linear_before_reset");
  const Value recurred = cell.recur(hidden, 0, resets_late ? 3 : 2);
  const Value both = cell.activate(0, cell.gates(projected, 0, 2) + cell.gates(recurred, 0, 2));
  const Value reset = cell.gates(both, 1);
  const Value candidate =
      cell.activate(1, cell.gates(projected, 2) + (resets_late ? reset * cell.gates(recurred, 2)
                                                               : cell.recur(reset * hidden, 2, 1)));
  state[0] = candidate + cell.gates(both, 0) * (hidden - candidate);
}

/// The gates lie in the order input, output, forget, cell.
inline void lstm_step(const Cell& cell, Value projected, Span<Value> state) {
  const Value sums = projected + cell.recur(state[0], 0, 4);
  const auto gate = [&](int index, Value memory) {
    const Value sum = cell.gates(sums, index);
    return cell.activate(0,
                         cell.peepholes ? sum + memory * cell.gates(cell.peepholes, index) : sum);
  };
  const Value input = gate(0, state[1]);
  state[1] = (cell.call.flag("input_forget") ? 1 - input : gate(2, state[1])) * state[1] +
             input * cell.activate(1, cell.gates(sums, 3));
  state[0] = gate(1, state[1]) * cell.functions[2](state[1]);
}

class Network {
 public:
  /// The weights are [directions, gates * size, inputs].
  Network(Call& call, Step step, int gates, Span<const std::string_view> functions, Value weights,
          Value recurrence)
      : call_(call),
        graph_(call.graph),
        step_(step),
        gates_(gates),
        weights_(weights),
        recurrence_(recurrence),
        direction_(call.choice("direction", "forward reverse bidirectional")),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        functions_(functions_of(call, functions, directions_)),
        x_(time_first(call.input(0, 3, 3))),
        lengths_(call.optional_input(4)) {
    const Dim size = recurrence.dim(2);
    call.require(weights.shape().first(2) == Shape{directions_, size * gates} &&
                     recurrence.shape().first(2) == weights.shape().first(2),
                 {"the weights ", weights.shape(), " and ", recurrence.shape(), " do not fit ",
                  directions_, " directions of ", gates, " gates"});
    if (lengths_ && lengths_->constant &&
        all_of(dims_in(lengths_), [&](Dim length) { return length == x_.dim(0); }))
      lengths_ = {};
  }

  void build() {
    const int states = gates_ == 4 ? 2 : 1;
    Values results[2];
    for (int d = 0; d < directions_; ++d)
      results[d] = run(d, states, d == 1 || direction_ == "reverse");
    const auto joined = [&](int index, int axis) {
      return stack(Values({results[0][index], results[directions_ - 1][index]}).first(directions_),
                   axis);
    };
    const bool is_batch_first = call_.flag("layout");
    if (call_.wants_output(0))
      call_.set_output(0, is_batch_first ? move_axis(joined(states, 1), 2, 0) : joined(states, 1));
    for (int i = 0; i < states; ++i) call_.set_output(1 + i, joined(i, is_batch_first ? 1 : 0));
  }

 private:
  Value time_first(Value x) const { return call_.flag("layout") ? move_axis(x, 0, 1) : x; }
  Value of_direction(int input, int d) const {
    return call_.optional_input(input) ? part_at(call_.input(input), 0, d) : Value();
  }

  /// Whether a network that is short enough to unroll takes less RAM as a loop. Unrolled, each step
  /// has its own records. A loop holds several copies of what it carries (micro/kernels/while.cc).
  bool is_smaller_as_loop(Dim size, int states) const {
    constexpr int kOperatorsOfGate = 5;
    constexpr int kOperatorsOfLoop = 22;
    constexpr int kCopiesOfState = 4;
    const Options& options = graph_.options();
    const int record = graph_.backend().ram_of_operator;
    const bool is_int8 = options.quantize == Quantize::Int8;
    // Only calibration finds the range of a loop's state, and a loop cannot gather int16 rows.
    const bool keeps_floats = options.quantize == Quantize::None && !options.integer_only;
    if (record == 0 || !(is_int8 || keeps_floats)) return false;
    if (is_int8 && options.calibration &&
        options.calibration->wants_unrolled(graph_.builder.origin->name))
      return false;
    // Constants fold, and masks for constant lengths too, only in steps that are unrolled.
    if (x_.is_constant() || lengths_ || !all_known(x_.shape()) || x_.size() == 0) return false;
    const int bytes = is_int8 ? 1 : 4;
    const Dim steps = x_.dim(0);
    const Dim state = x_.dim(1) * size * bytes;
    // An integer layer has a multiplier and a shift for each channel.
    const Dim step = (size * (is_int8 ? 8 : 0) + kOperatorsOfGate * record) * gates_;
    // The projection of all steps lives beside its rows.
    const Dim unrolled = steps * (step + state * gates_ * 2);
    // A sequence is held twice. That of the results counts half, since it goes if only its last
    // step is read.
    const Dim sequences = x_.size() * bytes * 2 + state * (call_.wants_output(0) ? steps : 0);
    const Dim loop = step + kOperatorsOfLoop * record + state * states * kCopiesOfState + sequences;
    // The estimate flatters a loop whose results are all read, and a loop is slower.
    return surely_less(2, steps) && surely_less(loop * 5, unrolled * 4);
  }

  /// All signatures take the ranges of one, and those of a loop fit no unrolled steps.
  bool shares_ranges_of_loop() const {
    const Options& options = graph_.options();
    return options.signatures.size() > 1 && options.calibration && x_.size() != 0 &&
           options.calibration->has_loop(graph_.builder.origin->name);
  }

  /// The final states, then the hidden state of every step.
  Values run(int d, int states, bool is_backward) const {
    const int count = functions_.size() / directions_;
    Cell cell{call_, recurrence_.dim(2), part_at(recurrence_, 0, d),
              {},    of_direction(7, d), functions_.from(d * count).first(count)};
    Value bias = of_direction(3, d);
    if (bias) {
      const Value second = cell.gates(bias, gates_, gates_);
      if (call_.flag("linear_before_reset")) cell.recurrent_bias = second;
      bias =
          cell.recurrent_bias ? cell.gates(bias, 0, gates_) : cell.gates(bias, 0, gates_) + second;
    }
    const auto project = [&](Value x) {
      return plus_optional(matmul(x, transpose_matrices(part_at(weights_, 0, d))), bias);
    };
    const bool must_loop = is_smaller_as_loop(cell.size, states);
    // One product for all steps is faster, but its result is as long as the sequence.
    const bool spares_memory = must_loop || (graph_.backend().is_short_of_ram &&
                                             surely_less(flow::kUnrolledIterations, x_.dim(0)));
    const Value projected = spares_memory ? Value() : project(x_);
    const Span<Value> initial = graph_.arena.array<Value>(states);
    for (int i = 0; i < states; ++i) {
      const Value given = call_.optional_input(5 + i);
      const Shape shape{x_.dim(1), cell.size};
      initial[i] = broadcast_to(
          given ? part_at(time_first(call_.input(5 + i, 3, 3)), 0, d) : scalar_like(x_, 0), shape);
    }
    const Value steps = dim_scalar(graph_, x_.dim(0));
    const Value lengths = lengths_ ? along_axis(cast(lengths_, Type::Int32), 0, 2) : Value();
    const auto iterate = must_loop || shares_ranges_of_loop() ? emit_while : repeat;
    const Span<Value> results =
        graph_.arena.copy(iterate(steps, {}, initial, [&](Value iteration, Values state) {
          const Value time = is_backward ? steps - 1 - iteration : iteration;
          const Span<Value> next = graph_.arena.copy(state);
          step_(cell, projected ? row_at(projected, time) : project(row_at(x_, time)), next);
          const Span<Value> hidden =
              graph_.arena.array(call_.wants_output(0) ? 1 : 0,
                                 lengths ? select(time < lengths, next[0], 0) : next[0]);
          for (int i = 0; lengths && i < states; ++i)
            next[i] = select(time < lengths, next[i], state[i]);
          return Iteration{next, hidden};
        }));
    for (int i = 0; lengths && i < states; ++i) results[i] = select(lengths > 0, results[i], 0);
    if (is_backward && call_.wants_output(0)) results[states] = reverse(results[states], 0);
    if (states == 2 && graph_.options().fused_lstm && may_fuse(cell, initial, bias)) {
      // The loop stays only if the last cell is read, which the builtin does not give.
      const Value hidden =
          fused(cell, part_at(weights_, 0, d), bias, is_backward ? reverse(x_, 0) : x_);
      results[0] = part_at(hidden, 0, x_.dim(0) - 1);
      if (call_.wants_output(0)) results[states] = is_backward ? reverse(hidden, 0) : hidden;
    }
    return results;
  }

  /// Why TFLite's LSTM cannot stand for this one, or null.
  const char* obstacle_to_fusing(const Cell& cell, Values initial, Value bias) const {
    const bool has_extras = lengths_ || cell.peepholes || call_.flag("input_forget") ||
                            call_.real("clip", HUGE_VALF) != HUGE_VALF;
    const bool has_default_functions = cell.functions[0].name == "sigmoid" &&
                                       cell.functions[1].name == "tanh" &&
                                       cell.functions[2].name == "tanh";
    if (has_extras || !has_default_functions)
      return "it has lengths, peepholes, a clip or other activations";
    if (!is_all(initial[0], 0) || !is_all(initial[1], 0)) return "its state does not start at zero";
    if (!weights_.is_constant() || !recurrence_.is_constant() || (bias && !bias.is_constant()))
      return "its weights are computed at run time";
    if (!all_known(x_.shape()) || x_.size() == 0) return "its shape is open or empty";
    return graph_.builder.block != &graph_.main ? "it lies in a branch or loop" : nullptr;
  }

  /// Warns either way.
  bool may_fuse(const Cell& cell, Values initial, Value bias) const {
    const char* obstacle = obstacle_to_fusing(cell, initial, bias);
    if (obstacle) {
      warn(graph_, WarningCode::OptionIgnored, {"it is not fused: ", obstacle});
    } else {
      warn(graph_, WarningCode::InterfaceChanged,
           {"the fused LSTM keeps its state; reset the interpreter before each call"});
    }
    return !obstacle;
  }

  static Value fused(const Cell& cell, Value weights, Value bias, Value x) {
    const auto by_gate = [&](Value all) {
      PerAxis<Value> parts;
      for (const int gate : {0, 2, 3, 1})
        parts.push_back(slice_axis(all, 0, cell.size * gate, cell.size));
      return parts;
    };
    return sequence_lstm(x, by_gate(weights), by_gate(cell.recurrence),
                         by_gate(bias ? bias : full(x.graph(), x.type(), {cell.size * 4}, 0)));
  }

  Call& call_;
  Graph& graph_;
  Step step_;
  int gates_;
  Value weights_;
  Value recurrence_;
  std::string_view direction_;
  int directions_;
  Span<const Function> functions_;
  Value x_;
  Value lengths_;
};

inline void build_lstm(Call& call, Value weights, Value recurrence) {
  Network(call, lstm_step, 4, {"Sigmoid", "Tanh", "Tanh"}, weights, recurrence).build();
}

inline constexpr const char* kLstmAttributes =
    "activation_alpha activation_beta activations clip direction hidden_size input_forget layout "
    "output_sequence";

}  // namespace recurrent

namespace ops {

struct RNN {
  static constexpr OpInfo info{"RNN", 1,
                               "activation_alpha activation_beta activations clip direction "
                               "hidden_size layout output_sequence",
                               "FULLY_CONNECTED WHILE"};
  static void build(Call& call) {
    recurrent::Network(call, recurrent::rnn_step, 1, {"Tanh"}, call.input(1, 3, 3),
                       call.input(2, 3, 3))
        .build();
  }
};

struct GRU {
  static constexpr OpInfo info{"GRU", 1,
                               "activation_alpha activation_beta activations clip direction "
                               "hidden_size layout linear_before_reset output_sequence",
                               "FULLY_CONNECTED WHILE"};
  static void build(Call& call) {
    recurrent::Network(call, recurrent::gru_step, 3, {"Sigmoid", "Tanh"}, call.input(1, 3, 3),
                       call.input(2, 3, 3))
        .build();
  }
};

struct LSTM {
  static constexpr OpInfo info{"LSTM", 1, recurrent::kLstmAttributes, "FULLY_CONNECTED WHILE"};
  static void build(Call& call) {
    recurrent::build_lstm(call, call.input(1, 3, 3), call.input(2, 3, 3));
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
