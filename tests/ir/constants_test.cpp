#include "fixture.hpp"
#include "onnx2lite/primitives/slice.hpp"

namespace {

/// The elements of a transpose, the slow and sure way.
std::vector<int64_t> transposed(const std::vector<int64_t>& numbers, const Shape& shape,
                                const Axes& permutation) {
  std::vector<int64_t> result;
  for (int64_t i = 0; i < product(shape).number(); ++i) {
    int64_t source = 0;
    int64_t rest = i;
    for (int axis = shape.size(); axis-- > 0; rest /= shape[permutation[axis]].number()) {
      source += rest % shape[permutation[axis]].number() *
                product(shape.from(permutation[axis] + 1)).number();
    }
    result.push_back(numbers.data()[source]);
  }
  return result;
}

}  // namespace

TEST_CASE_FIXTURE(Fixture, "chains of views on a constant give the elements that copies would") {
  for (int round = 0; round < 200; ++round) {
    const Shape factors{2, 3, 4, 5};
    Value x = tabulate(graph, Type::Int16, factors, [](int64_t i) { return i; });
    std::vector<int64_t> numbers(120);
    std::iota(numbers.begin(), numbers.end(), 0);
    for (int step = 0; step < 4; ++step) {
      x = reshape(x, pick(factors, permutation(4)));
      const Axes order = permutation(4);
      numbers = transposed(numbers, x.shape(), order);
      x = transpose(x, order);
    }
    const Array array = elements(slice_axis(reverse(flatten(x), 0), 0, 1, 40, 3));
    for (int i = 0; i < 40; ++i) REQUIRE(array.integer(i) == numbers.data()[118 - 3 * i]);
  }
}

TEST_CASE_FIXTURE(Fixture, "a broadcast constant takes no memory") {
  arena.element_budget = 1000;
  CHECK(is_all(transpose(full(graph, Type::Float32, {30000, 30000}, 7), {1, 0}), 7));
}

TEST_CASE("every float16 survives the way through float32, and ties round to even") {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const auto half = static_cast<std::uint16_t>(bits);
    if (!std::isnan(float_from_half(half))) REQUIRE(half_from_float(float_from_half(half)) == half);
  }
  CHECK(float_from_half(half_from_float(2049)) == 2048);
  CHECK(float_from_half(half_from_float(2051)) == 2052);
  CHECK(std::isinf(float_from_half(half_from_float(65520))));
}
