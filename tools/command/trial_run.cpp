#include "trial_run.hpp"

#include "onnx2lite/self_check/budget.hpp"
#include "onnx2lite/self_check/roundings.hpp"

namespace onnx2lite::command {
namespace {

using namespace detail;

constexpr float kStrongNoiseInSteps = 1.5F;

/// A kernel that multiplies rounds twice, first to about a unit of its product, where we round once
/// (MultiplyByQuantizedMultiplier in kernels/internal/common.cc). The others named here have many
/// spare bits. With int16, the multiplier itself is cut to 16 bits.
float faint_noise_in_steps(const Node& node) {
  constexpr float kLeast = 1.0F / 32;
  const Value y = node.output();
  if (y.type() == Type::Int16) return kStrongNoiseInSteps;
  if (is_any_of(node, {Builtin::Add, Builtin::Sub, Builtin::AveragePool2D, Builtin::Logistic,
                       Builtin::Tanh, Builtin::Softmax}))
    return kLeast;
  const std::optional<Weighted> at = weighted(node);
  if (!at && !is_any_of(node, {Builtin::Mul, Builtin::BatchMatMul})) return kStrongNoiseInSteps;
  const Value x = at ? node.inputs[at->data] : node.lhs();
  const Value weights = at ? node.inputs[at->weights] : node.rhs();
  if (!is_quantized(x) || !is_quantized(weights)) return kStrongNoiseInSteps;
  const Span<const float> scales = weights->quantization->scales;
  const float unit = scale_of(x) * *std::max_element(scales.begin(), scales.end()) / scale_of(y);
  return std::min(kLeast + 4 * unit, kStrongNoiseInSteps);
}

/// These interpolate in a table, and so are off by more steps of an int16 result, alike for inputs
/// that are near each other (kernels/internal/reference/integer_ops/tanh.h, reference/softmax.h).
float table_error_in_steps(const Node& node) {
  if (node.output().type() != Type::Int16) return 0;
  if (is_any_of(node, {Builtin::Softmax, Builtin::Exp, Builtin::Rsqrt})) return 16;
  return is_any_of(node, {Builtin::Logistic, Builtin::Tanh}) ? 4 : 0;
}

class TrialMachine final : public interpreter::Machine {
 public:
  TrialMachine(const interpreter::Program& program, Arena& arena, Trial trial, int64_t most_steps)
      : program_(program), arena_(arena), trial_(trial), most_steps_(most_steps) {}

  Span<Value> compute(interpreter::Frame& frame, const Node& node, Span<Value> operands) override {
    Arena& arena = frame.scratch();
    for (Value& x : operands) x = interpreter::needs_decoding(x) ? program_.reals[x->id] : x;
    const Span<Shape> shapes = arena.map(node.outputs, [](Value y) { return y.shape(); });
    interpreter::NodeEvaluator evaluator(arena, node, operands, shapes);
    spend(self_check::steps_of(evaluator.node));
    const Span<Value> results = trial_.noise == Noise::None ? plain_results(node, evaluator)
                                                            : noisy_results(arena, node, evaluator);
    if (&node == trial_.faulty && results[0]) results[0] = spoiled(arena, results[0]);
    return results;
  }

  /// A loop may have no node at all.
  void see(Value, Value) override {
    constexpr int64_t kStepsOfCopy = 100;
    spend(kStepsOfCopy);
  }

  int64_t steps = 0;

 private:
  void spend(int64_t more) {
    steps = saturating_add(steps, more);
    if (steps > most_steps_) refuse(arena_, ErrorCode::LimitExceeded, {"the run is too long"});
  }

  const Constant* evaluate(const Node& node, const Evaluation& e) const {
    const Span<const interpreter::Panels> packed = program_.packed[node.output()->id];
    return packed.empty() ? interpreter::evaluate_any(e)
                          : interpreter::NodeEvaluator::evaluate(e, packed);
  }

  Span<Value> plain_results(const Node& node, const interpreter::NodeEvaluator& evaluator) const {
    return evaluator.results([&](const Evaluation& e) { return evaluate(node, e); });
  }

  Span<Value> noisy_results(Arena& arena, const Node& node,
                            interpreter::NodeEvaluator& evaluator) const {
    if (!is_quantized(node.output())) {
      // Floats are shaken as in the self-check's strongest replicas.
      const self_check::Replica replica{self_check::Replica::kCount + 2 * trial_.seed};
      return self_check::Roundings(arena, replica, node, false).shaken_results(evaluator);
    }
    if (only_selects(node)) return plain_results(node, evaluator);
    if (node.is(Builtin::SequenceLstm)) shake_recurrence(arena, node, evaluator.node.inputs);
    return evaluator.results([&](const Evaluation& e) {
      const Constant* exact = evaluate(node, e);
      return exact && e.output == 0 ? with_noise(arena, node, *exact) : exact;
    });
  }

  Hasher stream_for(Value x) const { return Hasher().add_signed(trial_.seed).add_signed(x->id); }

  /// From -1 to 1.
  static float noise(Hasher stream, int64_t key) {
    return static_cast<float>(2 * interpreter::seeded_unit(stream, key) - 1);
  }

  /// For a result that is yet to be rounded to its scale.
  const Constant* with_noise(Arena& arena, const Node& node, const Constant& exact) const {
    constexpr float kNear = 1.0F / 128;
    const float scale = scale_of(node.output());
    const Hasher stream = stream_for(node.output());
    const float table_error = table_error_in_steps(node);
    const float common = noise(stream, -1);
    float amplitude = table_error + (trial_.noise == Noise::Faint ? faint_noise_in_steps(node)
                                                                  : kStrongNoiseInSteps);
    // This only divides, so no more than its ties are open.
    if (node.is(Builtin::Quantize) && !is_quantized(node.data())) amplitude = kNear;
    const Span<const float> x = floats_in(arena, exact);
    const Span<float> result = new_floats(arena, x.size());
    for (int i = 0; i < x.size(); ++i) {
      const float steps_off_grid = std::fabs(x[i] / scale - std::round(x[i] / scale));
      // Equal numbers round alike, so their errors add up.
      float shift = amplitude * noise(stream, bits_as<uint32_t>(x[i])) + table_error * common;
      if (table_error == 0 && steps_off_grid < kNear) shift = 0;
      // So do those of ties, since a kernel breaks them all by one rule.
      if (table_error == 0 && steps_off_grid > 0.5F - kNear) shift += std::copysign(0.5F, common);
      result[i] = x[i] + shift * scale;
    }
    return constant_of(arena, array_of(result));
  }

  /// The kernel rounds the hidden state in each step, and our evaluator does not. Noise on the
  /// weights that multiply it has the same way to the result.
  void shake_recurrence(Arena& arena, const Node& node, Span<Value> operands) const {
    for (int i = lstm::kRecurrentWeights; i < lstm::kRecurrentWeights + lstm::kGates; ++i) {
      const Hasher stream = stream_for(node.inputs[i]);
      const Span<float> weights = arena.copy(floats_in(arena, *operands[i]->constant));
      for (int k = 0; k < weights.size(); ++k)
        weights[k] += kStrongNoiseInSteps * scale_of(node.inputs[i]) * noise(stream, k);
      operands[i] = with_floats(arena, operands[i], weights);
    }
  }

  /// As from a kernel that stops early: the last quarter holds any numbers of the tensor's range.
  static Value spoiled(Arena& arena, Value y) {
    const Span<float> wrong = arena.copy(floats_in(arena, *y->constant));
    float low = 0;
    float high = 0;
    for (const float x : wrong) {
      low = std::isfinite(x) ? std::min(low, x) : low;
      high = std::isfinite(x) ? std::max(high, x) : high;
    }
    for (int i = wrong.size() - (wrong.size() + 3) / 4; i < wrong.size(); ++i) {
      const auto share = static_cast<float>(interpreter::seeded_unit({}, i));
      wrong[i] = low * share + high * (1 - share);
    }
    return with_floats(arena, y, wrong);
  }

  static Value with_floats(Arena& arena, Value like, Span<float> floats) {
    return interpreter::held_as(arena, like, like.shape(), constant_of(arena, array_of(floats)));
  }

  const interpreter::Program& program_;
  Arena& arena_;
  Trial trial_;
  int64_t most_steps_;
};

Value value_of(Arena& arena, Value x, const Numbers& numbers) {
  const Array array = Array::allocate(arena, holds_reals(x) ? Type::Float32 : x.type(),
                                      static_cast<int64_t>(numbers.size()));
  int64_t next = 0;
  for (const float real : numbers.reals) array.set_real(next++, real);
  for (const int64_t integer : numbers.integers) array.set_integer(next++, integer);
  return interpreter::held_as(arena, x, x.shape(), constant_of(arena, array));
}

Numbers numbers_of(Arena& arena, Value value) {
  const Array array = dense(arena, *value->constant, value.type());
  Numbers numbers;
  for (int64_t i = 0; i < array.size(); ++i) {
    if (is_float(value.type())) {
      numbers.reals.push_back(static_cast<float>(array.real(i)));
    } else {
      numbers.integers.push_back(array.integer(i));
    }
  }
  return numbers;
}

}  // namespace

std::optional<std::vector<Numbers>> TrialRunner::run(const std::vector<Numbers>& inputs,
                                                     Trial trial) {
  constexpr int64_t kMostSteps = 2 * self_check::Budget::kStepsOfRun;
  const bool is_plain = trial.noise == Noise::None && !trial.faulty;
  const Block& main = program_.graph.main;
  Arena arena(nullptr);
  // Noise or a fault may keep a loop from ending.
  TrialMachine machine(program_, arena, trial,
                       is_plain ? kMostSteps : 4 * plain_steps_ + 1'000'000);
  std::vector<Numbers> outputs;
  const bool has_ended = arena.attempt([&] {
    interpreter::Workspace workspace(arena);
    interpreter::Frame frame(program_.flow, workspace, machine);
    auto next = inputs.begin();
    for (const Value x : main.inputs) frame.bind({x}, {value_of(workspace.scratch(), x, *next++)});
    for (const Node* node : main.nodes) {
      frame.run(*node);
      for (const Value x : program_.flow.reads_of(*node)) {
        if (program_.last_readers[x->id] == node) frame.release(x);
      }
    }
    for (const Value y : frame.values_of(main.outputs)) {
      if (y) outputs.push_back(numbers_of(arena, interpreter::decoded(arena, y)));
    }
  });
  spent_ = saturating_add(spent_, machine.steps);
  if (is_plain) plain_steps_ = machine.steps;
  has_given_up_ |= is_plain && machine.steps > kMostSteps;
  if (!has_ended || static_cast<int>(outputs.size()) < main.outputs.size()) return {};
  return outputs;
}

}  // namespace onnx2lite::command
