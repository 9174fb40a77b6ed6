// Sweeps, rules and the verifier.
#include "fixture.hpp"
#include "onnx2lite/analysis/verify.hpp"
#include "onnx2lite/primitives/functions.hpp"
#include "onnx2lite/primitives/quantize.hpp"
#include "onnx2lite/rewrite/rules.hpp"

namespace {

constexpr Rule kSquareAsProduct{"square_as_product", "", square(pattern::X),
                                [](const Match& m) { return m[pattern::X] * m[pattern::X]; }};

}  // namespace

TEST_CASE_FIXTURE(Fixture, "emit merges twins and folds constants") {
  const Value x = input({3});
  CHECK((exp(x) == exp(x)));
  CHECK((leaky_relu(x, 0.1F) != leaky_relu(x, 0.2F)));
  CHECK(is_all(square(scalar_like(x, 3)), 9));
  CHECK(nodes() == "EXP LEAKY_RELU LEAKY_RELU");
}

TEST_CASE_FIXTURE(Fixture, "a sweep redirects readers and outputs, and drops what is left unread") {
  const Value x = input({3});
  const Value squared = square(x);
  output(squared);
  output(exp(squared));
  sin(x);
  apply_rules(graph, kSquareAsProduct);
  CHECK(nodes() == "MUL EXP");
  CHECK(graph.main.outputs[0].made_by(Builtin::Mul));
  CHECK((graph.main.nodes[1]->inputs[0] == graph.main.outputs[0]));
  CHECK(graph.main.outputs[0]->uses == 2);
  CHECK(refusal_of([&] { verify(graph); }).empty());
}

TEST_CASE_FIXTURE(Fixture, "a sweep merges the twins that a replacement makes") {
  const Value x = input({3});
  output(exp(square(x)));
  output(exp(x * x));
  apply_rules(graph, kSquareAsProduct);
  CHECK(nodes() == "MUL EXP");
}

TEST_CASE_FIXTURE(Fixture, "a replacement inherits the precision") {
  const Value x = input({3});
  graph.builder.precision = Precision::Delicate;
  const Value squared = square(x);
  graph.builder.precision = Precision::Any;
  output(exp(squared));
  apply_rules(graph, kSquareAsProduct);
  CHECK(graph.main.nodes[0]->precision == Precision::Delicate);
  CHECK(graph.main.nodes[1]->precision == Precision::Any);
}

TEST_CASE_FIXTURE(Fixture, "a rule can be switched off, or stopped") {
  output(square(square(square(input({3})))));
  options.debugging.disabled_rules = {"square_as_product"};
  apply_rules(graph, kSquareAsProduct);
  CHECK(nodes() == "SQUARE SQUARE SQUARE");
  options.debugging = {{}, 2};
  apply_rules(graph, kSquareAsProduct);
  CHECK(nodes() == "MUL MUL SQUARE");
  REQUIRE(graph.conversion.warnings.size() == 1);
  CHECK(graph.conversion.warnings[0].code == WarningCode::RewritesStopped);
}

TEST_CASE_FIXTURE(Fixture, "the verifier finds each kind of fault") {
  const Value x = input({2, 3});
  const Value moved = transpose(x, {1, 0});
  const Value y = exp(moved) + input({3, 2});
  output(y);
  const auto finds = [&](const char* fault) {
    return refusal_of([&] { verify(graph); }).find(fault) != std::string::npos;
  };
  REQUIRE_FALSE(finds("internal fault"));
  SUBCASE("order") {
    std::swap(graph.main.nodes[0], graph.main.nodes[1]);
    CHECK(finds("read before it is made"));
  }
  SUBCASE("transposed shape") {
    set_shape(moved, {2, 3});
    CHECK(finds("another shape"));
  }
  SUBCASE("broadcast") {
    set_shape(graph.main.inputs[1], {3, 5});
    CHECK(finds("another shape"));
  }
  SUBCASE("type") {
    graph.main.inputs[1]->type = Type::Int32;
    CHECK(finds("differ in type"));
  }
  SUBCASE("scale") {
    y->quantization = per_tensor(arena, 1, 0);
    CHECK(finds("floats are quantized"));
  }
  SUBCASE("port") {
    graph.output_ports.clear();
    CHECK(finds("no port"));
  }
}

TEST_CASE_FIXTURE(Fixture, "a refusal leaves for the nearest attempt only") {
  bool went_on = false;
  const std::string outer = refusal_of([&] {
    went_on = !collect_errors(graph, [&] { unsupported(graph, {"first"}); });
    collect_errors(graph, [&] { refuse(arena, ErrorCode::Cancelled, {"fatal"}); });
    unsupported(graph, {"not reached"});
  });
  CHECK(went_on);
  CHECK(outer == "fatal");
  CHECK(graph.conversion.errors.size() == 1);
}
