// Chooses the self-test's input and tolerances. The graph runs many times with more rounding noise
// than sound kernels have, and an element may be off by as much as the worst of those runs.
#include "self_test.hpp"

#include <algorithm>
#include <cfloat>

#include "failure.hpp"
#include "listings.hpp"
#include "onnx2lite/self_check/budget.hpp"
#include "onnx2lite/self_check/inputs.hpp"
#include "trial_run.hpp"

namespace onnx2lite::command {
namespace {

using namespace detail;
using InputKind = self_check::InputSet::Kind;

constexpr int kNoisyRuns = 32;
/// In a deep network faint noise grows to just what sound kernels differ by, with none to spare.
constexpr double kFaintFactor = 3;
constexpr std::size_t kMostFaults = 12;
/// For a long sum of floats, and a function of another library.
constexpr double kFloatError = 1e-4;

[[noreturn]] void give_up(const std::string& cause) {
  throw command::Failure("cannot make a self-test: " + cause + "; leave out --self-test");
}

void check_ports(Span<const Value> values, Span<const Port> ports) {
  for (int i = 0; i < values.size(); ++i) {
    const Type type = values[i].type();
    const std::string name = "'" + printable(ports[i].name) + "'";
    if (!all_known(values[i].shape())) give_up("the shape of " + name + " is not fixed");
    if (type != Type::Float32 && type != Type::Bool && !is_integer(type))
      give_up(name + " is " + std::string(name_of(type)));
  }
}

void check_is_predictable(Graph& graph) {
  if (graph.conversion.module.signatures.size() > 1) give_up("the file has several signatures");
  if (graph.conversion.has_own_cache) give_up("the file has a cache of its own");
  check_ports(graph.main.inputs, graph.input_ports);
  check_ports(graph.main.outputs, graph.output_ports);
  if (all_of(graph.main.outputs, [](Value y) { return y.size() == 0; }))
    give_up("the outputs are empty");
  for_each_node(graph.main, [](const Node& node) {
    if (node.is(Builtin::Custom) || node.has_option(option::kSeed))
      give_up(std::string("the result of ") + node.name() + " cannot be foretold");
    if (!all_of(node.outputs, [](Value y) { return all_known(y.shape()); }))
      give_up(std::string("the data decide the shape that ") + node.name() + " gives");
  });
}

std::int64_t integer_of(Value x, double real) {
  return quantized_number(real, scale_of(x), zero_point_of(x), x.type());
}

float real_of(Value x, std::int64_t integer) {
  return static_cast<float>(integer - zero_point_of(x)) * scale_of(x);
}

void append(Numbers& numbers, Value x, double number) {
  if (!holds_reals(x)) return numbers.integers.push_back(truncate(number));
  numbers.reals.push_back(is_quantized(x) ? real_of(x, integer_of(x, number))
                                          : static_cast<float>(number));
}

struct Stimulus {
  const char* source;
  std::vector<Numbers> inputs;
};

/// A quantized input knows its range, so the kind only says how much of it to use.
double seeded_real(Value x, InputKind kind, double unit) {
  const double low = real_of(x, lowest_integer(x.type()));
  const double high = real_of(x, highest_integer(x.type()));
  if (kind == InputKind::Zeros) return 0;
  if (kind == InputKind::Positive) return high * unit;
  return (low + (high - low) * unit) * (kind == InputKind::Seeded ? 0.5 : 1);
}

/// With `bands`, each input has so many stretches of one value.
std::vector<Numbers> seeded(Span<const Value> inputs, InputKind kind, int seed, int bands = 0) {
  std::vector<Numbers> all;
  for (const Value x : inputs) {
    const Hasher stream = Hasher().add_signed(seed).add(all.size());
    Numbers& numbers = all.emplace_back();
    for (std::int64_t i = 0; i < x.size().number(); ++i) {
      const double unit =
          interpreter::seeded_unit(stream, bands > 0 ? i * bands / x.size().number() : i);
      const double number = is_quantized(x) ? seeded_real(x, kind, unit)
                                            : self_check::seeded_number(kind, x.type(), unit);
      // TFLite Micro's GATHER takes no negative index, and a bool is 0 or 1.
      const bool is_index = !holds_reals(x) && size_of(x.type()) > 1;
      append(numbers, x,
             x.type() == Type::Bool ? number > 0
             : is_index             ? std::abs(number)
                                    : number);
    }
  }
  return all;
}

/// None is made from a calibration sample, since those may be private and firmware is shipped.
std::vector<Stimulus> stimuli_for(const Graph& graph) {
  std::vector<Stimulus> list;
  const Span<const Value> inputs = graph.main.inputs;
  int seed = 0;
  for (const InputKind kind :
       {InputKind::Seeded, InputKind::Positive, InputKind::Nonzero, InputKind::Large})
    list.push_back({"seeded inputs", seeded(inputs, kind, seed++)});
  // A network that ends in a mean answers all white noise alike.
  list.push_back({"seeded inputs", seeded(inputs, InputKind::Large, seed, 16)});
  list.push_back({"inputs of zeros", seeded(inputs, InputKind::Zeros, 0)});
  return list;
}

SelfTest::Tensor as_in_file(Value x, const Numbers& numbers) {
  SelfTest::Tensor tensor{x.type(), {}, numbers.integers, {}};
  tensor.is_constant = x->constant != nullptr;
  if (is_quantized(x)) tensor.zero_point = zero_point_of(x);
  for (const float real : numbers.reals) {
    if (is_quantized(x)) {
      tensor.integers.push_back(integer_of(x, real));
    } else {
      // A huge number may stand for an infinity.
      tensor.floats.push_back(std::clamp(real, -FLT_MAX, FLT_MAX));
    }
  }
  return tensor;
}

double distance(const SelfTest::Tensor& a, const SelfTest::Tensor& b, std::size_t i) {
  if (a.type != Type::Float32) {
    const auto [low, high] = std::minmax(a.integers[i], b.integers[i]);
    return static_cast<double>(static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low));
  }
  const double difference = std::abs(double{a.floats[i]} - double{b.floats[i]});
  return std::isnan(difference) ? HUGE_VAL : difference;
}

/// The median, since masks would drown out the rest.
double typical_size(const std::vector<float>& floats) {
  std::vector<float> sizes;
  for (const float x : floats) {
    if (std::abs(x) < FLT_MAX && x != 0) sizes.push_back(std::abs(x));
  }
  if (sizes.empty()) return 0;
  const auto median = sizes.begin() + static_cast<std::ptrdiff_t>((sizes.size() - 1) / 2);
  std::nth_element(sizes.begin(), median, sizes.end());
  return *median;
}

/// The step of the integers that floats are made of, perhaps after they were moved. Else 0.
double step_of_floats(Value y) {
  while (y->producer && only_selects(*y->producer) && !is_quantized(y)) y = data_of(*y->producer);
  return y.made_by(Builtin::Dequantize) && is_quantized(y->producer->data())
             ? scale_of(y->producer->data())
             : 0;
}

/// Adds what the noisy runs may have missed.
void add_margins(Value y, SelfTest::Tensor& output) {
  const double least = kFloatError * typical_size(output.floats) + step_of_floats(y) + FLT_MIN;
  for (std::size_t i = 0; i < output.tolerances.size(); ++i) {
    double& tolerance = output.tolerances[i];
    if (output.type == Type::Float32) {
      const double size = std::abs(output.floats[i]);
      tolerance += least + (size >= 0x1p126 ? 0.75 : kFloatError) * size;
      if (!(tolerance < FLT_MAX)) tolerance = HUGE_VAL;
    } else if (is_quantized(y)) {
      tolerance += 1;
    } else if (tolerance > 0 && (output.type == Type::Bool || size_of(output.type) >= 4)) {
      tolerance = HUGE_VAL;  // A position that a tie decides may be any other.
    }
  }
}

/// Whether it has integer kernels, and no decision in which a small change could grow unseen.
bool is_smooth_and_quantized(const Graph& graph) {
  const auto decides = [](const Node& node) {
    const bool gives_integers = !all_of(node.outputs, holds_reals);
    return node.bodies.empty() && holds_reals(data_of(node)) &&
           (gives_integers || is_rounding(node));
  };
  return !has_node(graph, decides) &&
         has_node(graph, [](const Node& node) { return is_quantized(node.output()); });
}

/// Nodes that compute reals, spread evenly over the graph.
std::vector<const Node*> nodes_to_spoil(const Graph& graph) {
  std::vector<const Node*> all;
  for_each_node(graph.main, [&](const Node& node) {
    const Value y = node.output();
    const bool is_real = y.type() == Type::Float32 || is_quantized(y);
    if (is_real && node.bodies.empty() && !node.is(Builtin::Reshape) && y.size().number() > 1)
      all.push_back(&node);
  });
  const std::size_t count = std::min(all.size(), kMostFaults);
  std::vector<const Node*> some;
  for (std::size_t i = 0; i < count; ++i) some.push_back(all[i * all.size() / count]);
  return some;
}

class Maker {
 public:
  Maker(const Graph& graph, Arena& arena) : main_(graph.main), program_(graph, arena) {}

  /// The one that notices the most faults.
  SelfTest best_of(const std::vector<Stimulus>& stimuli) {
    constexpr std::int64_t kEnoughSteps = 4 * self_check::Budget::kStepsOfRun;
    std::optional<SelfTest> best;
    for (const Stimulus& stimulus : stimuli) {
      std::optional<SelfTest> test = test_for(stimulus);
      if (test && (!best || merit(*test) > merit(*best))) best = std::move(test);
      if (!best && runner_.has_given_up()) give_up("the model takes too long to run");
      const bool is_perfect =
          best && best->noticed_faults == best->planted_faults && compared_share(*best) == 1;
      if (is_perfect || (best && runner_.spent() > kEnoughSteps)) break;
    }
    if (!best) give_up("no input that was tried gives a result that can be relied on");
    return *best;
  }

 private:
  using Outputs = std::vector<SelfTest::Tensor>;

  static double compared_share(const SelfTest& test) {
    double compared = 0;
    double all = 0;
    for (const SelfTest::Tensor& output : test.outputs) {
      for (const double tolerance : output.tolerances) compared += std::isinf(tolerance) ? 0 : 1;
      all += static_cast<double>(output.tolerances.size());
    }
    return all == 0 ? 0 : compared / all;
  }

  static double merit(const SelfTest& test) { return test.noticed_faults + compared_share(test); }

  static Outputs all_as_in_file(Span<const Value> tensors, const std::vector<Numbers>& numbers) {
    Outputs all;
    for (const Value x : tensors) all.push_back(as_in_file(x, numbers[all.size()]));
    return all;
  }

  std::optional<Outputs> run(const Stimulus& stimulus, Trial trial) {
    const std::optional<std::vector<Numbers>> outputs = runner_.run(stimulus.inputs, trial);
    return outputs ? std::optional(all_as_in_file(main_.outputs, *outputs)) : std::nullopt;
  }

  static bool agrees(const Outputs& expected, const Outputs& actual) {
    for (std::size_t k = 0; k < expected.size(); ++k) {
      for (std::size_t i = 0; i < expected[k].tolerances.size(); ++i) {
        if (distance(expected[k], actual[k], i) > expected[k].tolerances[i]) return false;
      }
    }
    return true;
  }

  /// `plain` with the furthest that some runs move each element. Nothing if one of them fails.
  std::optional<Outputs> spread_under(Noise noise, const Stimulus& stimulus, Outputs plain) {
    for (SelfTest::Tensor& output : plain)
      output.tolerances.assign(output.floats.size() + output.integers.size(), 0);
    for (int seed = 1; seed <= kNoisyRuns; ++seed) {
      const std::optional<Outputs> noisy = run(stimulus, {noise, seed});
      if (!noisy) return {};
      for (std::size_t k = 0; k < plain.size(); ++k) {
        std::vector<double>& spread = plain[k].tolerances;
        for (std::size_t i = 0; i < spread.size(); ++i)
          spread[i] = std::max(spread[i], distance(plain[k], (*noisy)[k], i));
      }
    }
    return plain;
  }

  /// Nothing if the input does not suit the model, or only does so by a rounding.
  std::optional<Outputs> expected_outputs(const Stimulus& stimulus) {
    std::optional<Outputs> expected = run(stimulus, {});
    if (expected) expected = spread_under(Noise::Strong, stimulus, *expected);
    if (!expected) return {};
    // In many networks the rare flip of a rounding dies out, and strong noise says too much.
    if (is_smooth_and_quantized(program_.graph)) {
      const std::optional<Outputs> faint = spread_under(Noise::Faint, stimulus, *expected);
      for (std::size_t k = 0; faint && k < faint->size(); ++k) {
        double most = 0;
        for (const double spread : (*faint)[k].tolerances) most = std::max(most, spread);
        for (double& tolerance : (*expected)[k].tolerances) {
          if (!std::isinf(tolerance)) tolerance = std::min(tolerance, kFaintFactor * most);
        }
      }
    }
    auto output = expected->begin();
    for (const Value y : main_.outputs) add_margins(y, *output++);
    return expected;
  }

  std::optional<SelfTest> test_for(const Stimulus& stimulus) {
    std::optional<Outputs> expected = expected_outputs(stimulus);
    if (!expected) return {};
    SelfTest test{all_as_in_file(main_.inputs, stimulus.inputs), std::move(*expected),
                  stimulus.source};
    if (compared_share(test) == 0) return {};
    for (const Node* node : nodes_to_spoil(program_.graph)) {
      const std::optional<Outputs> actual = run(stimulus, {Noise::None, 0, node});
      ++test.planted_faults;
      test.noticed_faults += !actual || !agrees(test.outputs, *actual) ? 1 : 0;
    }
    return test;
  }

  const Block& main_;
  const interpreter::Program program_;
  TrialRunner runner_{program_};
};

}  // namespace

SelfTest make_self_test(Graph& graph) {
  check_is_predictable(graph);
  Arena arena(nullptr);
  SelfTest test;
  if (!arena.attempt([&] { test = Maker(graph, arena).best_of(stimuli_for(graph)); }))
    give_up(std::string(arena.failure().cause));
  return test;
}

std::string describe(const SelfTest& test) {
  std::string text = std::string("on ") + test.source;
  if (test.planted_faults == 0) return text;
  return text + "; it notices " + std::to_string(test.noticed_faults) + " of " +
         std::to_string(test.planted_faults) + " planted faults";
}

}  // namespace onnx2lite::command
