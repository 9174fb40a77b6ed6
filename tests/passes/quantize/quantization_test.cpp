// Scales, weights and the choice of integer kernels.
#include "fixture.hpp"
#include "onnx2lite/analysis/verify.hpp"
#include "onnx2lite/passes/quantize/fuse_quantized.hpp"

TEST_CASE_FIXTURE(Fixture, "a grid covers its range to half a step, and holds 0 exactly") {
  for (int round = 0; round < 500; ++round) {
    const double unit = std::pow(10.0, below(12) - 6);
    const double low = (below(200) - 100) * unit;
    const Range range{low, low + (1 + below(200)) * unit};
    for (const Type type : {Type::Int8, Type::Uint8, Type::Int16}) {
      const QParams qparams = QParams::covering(arena, range, type);
      const double slack = qparams.scale() * 0.51;
      REQUIRE(qparams.range().low <= range.low + slack);
      REQUIRE(qparams.range().high >= range.high - slack);
      REQUIRE(qparams.zero_point() >= lowest_integer(type));
      REQUIRE(qparams.zero_point() <= highest_integer(type));
    }
  }
}

TEST_CASE_FIXTURE(Fixture, "int8 and uint8 grids stand for the same reals") {
  const QParams qparams = QParams::covering(arena, {-1, 3}, Type::Int8);
  const QParams other = qparams.as(arena, Type::Uint8);
  CHECK(other.zero_point() == qparams.zero_point() + 128);
  CHECK(other.range().low == qparams.range().low);
  CHECK(other.as(arena, Type::Int8) == qparams);
}

TEST_CASE_FIXTURE(Fixture, "weights are rounded to half a step of their channel") {
  const Value gains = tabulate(graph, Type::Float32, {4, 1}, [](int64_t i) { return i * 10; });
  const Value weights = noise({4, 50}) * gains;
  const Value rounded = rounded_weights(weights, 0);
  const Array reals = elements(weights);
  const Array integers = elements(rounded);
  for (int64_t i = 0; i < reals.size(); ++i) {
    const double step = channel_scale(rounded, i / 50);
    REQUIRE(step <= std::max(elements(gains).real(i / 50) / 126.9, 1e-11));
    REQUIRE(std::fabs(integers.real(i) * step - reals.real(i)) <= step * 0.501);
  }
  const Value infinite = weights + scalar_like(weights, HUGE_VAL);
  CHECK(refusal_of([&] { rounded_weights(infinite, 0); }) ==
        "infinite weights cannot be quantized");
}

TEST_CASE_FIXTURE(Fixture, "the storage of weights knows its blocks") {
  const Value integers = tabulate(graph, Type::Int8, {2, 4}, [](int64_t i) { return i; });
  const Value weights = encoded(integers, arena.copy(Span<const float>{0.5F, 2.0F}),
                                arena.copy(Span<const int32_t>{0, 1}), {1, 0});
  CHECK(weights->constant->stored == Type::Int8);
  CHECK(weights->constant->block_size() == 4);
  CHECK(transpose(weights, {1, 0})->constant->block_size() == 1);
  CHECK(elements(weights).real(3) == 1.5);
  CHECK(elements(weights).real(7) == 12);
}

TEST_CASE_FIXTURE(Fixture, "a float node between two roundings becomes an integer kernel") {
  const Value x = input({1, 8}, Type::Int8);
  x->quantization = per_tensor(arena, 0.1F, 0);
  const Value real = dequantize(x);
  std::string expected = "ABS";
  SUBCASE("as a rule") {}
  SUBCASE("unless it is to stay float") {
    graph.builder.precision = Precision::KeptFloat;
    expected = "DEQUANTIZE ABS QUANTIZE";
  }
  const Value y = abs(real);
  graph.builder.precision = Precision::Any;
  y->producer->reason = "this text steers nothing";
  output(quantize(y, Type::Int8, per_tensor(arena, 0.05F, -128)));
  passes::FuseQuantized::run(graph);
  CHECK(nodes() == expected);
  CHECK(refusal_of([&] { verify(graph); }).empty());
}
