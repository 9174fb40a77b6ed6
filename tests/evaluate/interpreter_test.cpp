// The interpreter and its fast kernels, against folding and plain loops.
#include "onnx2lite/evaluate/interpreter.hpp"
#include "fixture.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/pad.hpp"
#include "onnx2lite/primitives/reduce.hpp"
#include "onnx2lite/primitives/top_k.hpp"

namespace {

struct Running : Fixture {
  /// The first output for these constants.
  Array run(Span<const Value> inputs) {
    prune(graph);
    const interpreter::Program program(graph, arena);
    const auto ignore = [](Arena&, const Node*, Value, Value) {};
    return elements(interpreter::Interpreter(program, arena, ignore).run(inputs)[0]);
  }

  /// Each element of a run may be off by `tolerance` times the folded one, plus `slack`.
  template <class Network>
  void check_against_folding(Value sample, Network network, double tolerance, double slack = 0) {
    graph.main.inputs.clear();
    graph.main.outputs.clear();
    graph.input_ports.clear();
    graph.output_ports.clear();
    output(network(input(sample.shape())));
    const Array actual = run({sample});
    const Array expected = elements(network(sample));
    REQUIRE(actual.size() == expected.size());
    for (int64_t i = 0; i < actual.size(); ++i) {
      const double a = actual.real(i);
      const double b = expected.real(i);
      const bool is_same = a == b || (std::isnan(a) && std::isnan(b));
      REQUIRE_MESSAGE((is_same || std::fabs(a - b) <= tolerance * std::fabs(b) + slack), i);
    }
  }
};

}  // namespace

TEST_CASE_FIXTURE(Running, "a run gives what folding does") {
  const Value weights = noise({37, 19});
  const auto network = [&](Value x) { return tanh(matmul(x, weights)) * 37; };
  const Value sample = noise({5, 37});
  output(network(input({5, 37})));
  const Array actual = run({sample});
  const Array expected = elements(network(sample));
  REQUIRE(actual.size() == 5 * 19);
  for (int64_t i = 0; i < actual.size(); ++i)
    REQUIRE(actual.real(i) == doctest::Approx(expected.real(i)).epsilon(1e-4));
}

TEST_CASE_FIXTURE(Running, "activations keep their precision, at the ends too") {
  std::vector<double> numbers{0, 1e-20, -1e-20, 100, -100, 1e30, -1e30, HUGE_VAL, -HUGE_VAL, NAN};
  for (int i = -500; i <= 500; ++i) numbers.push_back(i / 99.0);
  const Value sample = constant_list(graph, Type::Float32, Span<const double>(numbers));
  for (Value (*function)(Value) : std::initializer_list<Value (*)(Value)>{
           tanh, sigmoid, gelu, tanh_gelu, hard_swish, relu, elu})
    check_against_folding(sample, function, 3e-6, 1e-37);
}

TEST_CASE_FIXTURE(Running, "arithmetic broadcasts along any axes of either operand") {
  const Shape whole{2, 3, 5};
  const auto part = [&](int mask) {
    Shape shape = whole;
    for (int axis = 0; axis < 3; ++axis) shape[axis] = (mask >> axis & 1) != 0 ? whole[axis] : 1;
    return noise(shape);
  };
  for (int masks = 0; masks < 64; ++masks) {
    const Value other = part(masks / 8);
    check_against_folding(
        part(masks % 8), [&](Value x) { return maximum(x - other, x); }, 0);
  }
}

TEST_CASE_FIXTURE(Running, "a mean over any axes gives what folding does") {
  for (int mask = 1; mask < 16; ++mask) {
    Axes axes;
    for (int axis = 0; axis < 4; ++axis) {
      if ((mask >> axis & 1) != 0) axes.push_back(axis);
    }
    check_against_folding(
        noise({2, 3, 1, 7}), [&](Value x) { return reduce_mean(x, axes); }, 2e-7);
  }
}

TEST_CASE_FIXTURE(Running, "a pad gives what folding does") {
  const auto padded = [&](Value x) {
    return pad(pad(x, {1, 0, 2}, {0, 2, 1}), {0, 1, 0}, {1, 0, 0}, scalar_like(x, 7));
  };
  check_against_folding(noise({2, 3, 4}), padded, 0);
}

TEST_CASE_FIXTURE(Running, "a convolution is its sum of products") {
  const Value kernels = noise({5, 3, 2, 2});
  const Value image = noise({1, 3, 4, 4});
  output(convolution(input(image.shape()), kernels, {}, Window::filled(2, {2}), 1));
  const Array actual = run({image});
  REQUIRE(actual.size() == 5 * 3 * 3);
  for (int at = 0; at < actual.size(); ++at) {
    double sum = 0;
    for (int tap = 0; tap < 12; ++tap) {
      const int pixel = tap / 4 * 16 + (at / 3 % 3 + tap / 2 % 2) * 4 + at % 3 + tap % 2;
      sum += elements(image).real(pixel) * elements(kernels).real(at / 9 * 12 + tap);
    }
    REQUIRE(actual.real(at) == doctest::Approx(sum).epsilon(1e-5));
  }
}

TEST_CASE_FIXTURE(Running, "formulas take the sample's sizes, however much they share") {
  const Value x = input({1});
  open_axis(x, 0);
  Dim length = x.dim(0);
  for (int i = 0; i < 40; ++i) length = minimum(length, floor_div(length * 7, 8) + 1);
  output(slice_axis(x, 0, 0, length));
  int64_t expected = 5000;
  for (int i = 0; i < 40; ++i) expected = std::min(expected, expected * 7 / 8 + 1);
  CHECK(run({noise({5000})}).size() == expected);
}

TEST_CASE_FIXTURE(Running, "a sample whose sizes disagree is refused") {
  const Value x = input({1});
  open_axis(x, 0);
  output(x + input(x.shape()));
  CHECK(refusal_of([&] {
          run({noise({3}), noise({4})});
        }).find("does not suit") != std::string::npos);
}

TEST_CASE_FIXTURE(Running, "a sample that is too short for a kernel is refused") {
  const Value x = input({1});
  open_axis(x, 0);
  output(top_k(x, 4).values);
  CHECK(refusal_of([&] { run({noise({3})}); }).find("does not suit") != std::string::npos);
}
