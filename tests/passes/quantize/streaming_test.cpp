// Large weights that are read in tiles, and rounded whenever they are read.
#include "fixture.hpp"
#include "onnx2lite/ir/equal_constants.hpp"
#include "onnx2lite/passes/quantize/blockwise_kernels.hpp"
#include "onnx2lite/threads.hpp"

namespace {

struct Streaming : Fixture, Sink {
  Streaming() {
    options.workers = &workers;
    conversion.sink = this;
  }
  virtual ~Streaming() = default;

  bool write(Bytes /*bytes*/) override { return true; }
  void done_with(Bytes weights) override { released.push_back(weights); }

  /// Neither side is a multiple of a tile's.
  Value matrix(Type stored, bool is_transposed) {
    const Value x = noise(is_transposed ? Shape{544, 500} : Shape{500, 544});
    const Value floats = cast(cast(x, stored), Type::Float32);
    return is_transposed ? transpose(floats, {1, 0}) : floats;
  }

  static bool are_equal(Value a, Value b) {
    const Array left = elements(a);
    const Array right = elements(b);
    return std::equal(left.at(0), left.at(left.size()), right.at(0), right.at(right.size()));
  }

  ThreadWorkers workers{3};
  std::vector<Bytes> released;
};

}  // namespace

TEST_CASE("every half is widened to its value") {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const float size =
        exponent == 31
            ? HUGE_VALF
            : std::ldexp(static_cast<float>(exponent > 0 ? 1024 + fraction : 2 * fraction),
                         exponent - 25);
    const float real = float_from_half(static_cast<std::uint16_t>(bits));
    REQUIRE(std::signbit(real) == (bits >= 1 << 15));
    REQUIRE((exponent == 31 && fraction != 0 ? std::isnan(real) : std::fabs(real) == size));
  }
}

TEST_CASE_FIXTURE(Streaming, "lazy weights are those that rounding all at once gives") {
  for (const Type stored : {Type::Float32, Type::Float16}) {
    for (const bool is_transposed : {false, true}) {
      const Value x = scaled_along(matrix(stored, is_transposed), 1, noise({544}));
      CHECK(range_of_weights(x).low == range_of_constant(x).low);
      CHECK(range_of_weights(x).high == range_of_constant(x).high);
      const uint64_t budget = arena.element_budget;
      const Value integers = rounded_rows(x);
      const Value halves = rounded_to_halves(x);
      CHECK(arena.element_budget == budget);
      CHECK(same_info(*integers, *rounded_weights(x, 0)));
      CHECK(are_equal(integers, rounded_weights(x, 0)));
      CHECK(are_equal(halves, cast(cast(x, Type::Float16), Type::Float32)));
    }
  }
}

TEST_CASE_FIXTURE(Streaming, "any view of lazy weights has their elements") {
  const Value x = matrix(Type::Float16, true);
  const auto view = [&](Value integers) {
    const Value part = slice_axis(slice_axis(relabel(integers, nullptr), 0, 7, 40), 1, 131, 300);
    return encoded(transpose(part, {1, 0}), arena.array(300, 0.5F), {}, {1, 0});
  };
  CHECK(are_equal(view(rounded_rows(x)), view(rounded_weights(x, 0))));
}

TEST_CASE_FIXTURE(Streaming, "4-bit weights are the same in whatever pieces they are written") {
  const Value x = matrix(Type::Float16, true);
  const Value weights = pack_weights::rounded_to_four_bits(x, 32, noise({544}) + 2, {}).weights;
  const Packing& packing = *weights->packing;
  const Span<uint8_t> whole = arena.array<uint8_t>(500 * 544 / 2);
  const Span<uint8_t> pieces = arena.copy(whole);
  packing.fill(packing, 0, whole);
  for (int first = 0, count = 0; first < pieces.size(); first += count) {
    count = std::min(1 + below(900), pieces.size() - first);
    packing.fill(packing, int64_t{2} * first, pieces.from(first).first(count));
  }
  CHECK(same_elements(whole, pieces));
}

TEST_CASE_FIXTURE(Streaming, "whoever reads large weights lets them go") {
  const Value x = matrix(Type::Float16, true);
  const Value copy = constant(graph, Type::Float32, x.shape(), elements(x));
  const auto is_released = [&] {
    return any_of(std::exchange(released, {}), [&](Bytes bytes) {
      return bytes.data() == x->constant->bytes && bytes.size() == std::size_t{2} * 500 * 544;
    });
  };
  range_of_constant(x);
  CHECK(is_released());
  const Value integers = rounded_rows(x);
  CHECK(is_released());
  elements(integers);
  CHECK(is_released());
  EqualWeights known(graph);
  known.add(copy);
  CHECK(known.find(x) == copy);
  CHECK(is_released());
  elements(copy).set_real(500 * 544 - 1, 2);
  CHECK_FALSE(known.find(x));
}
