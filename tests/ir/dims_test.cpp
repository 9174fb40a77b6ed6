#include <vector>

#include "fixture.hpp"

TEST_CASE_FIXTURE(Fixture, "equal sizes get equal formulas") {
  const Value x = new_input(graph, graph.main, {Type::Float32, {1, 1}});
  open_axis(x, 0, {1, INT32_MAX});
  open_axis(x, 1, {1, INT32_MAX});
  const Dim n = x.dim(0);
  const Dim m = x.dim(1);
  CHECK(((n + 1) * (m - 1) == m * n - n + m - 1));
  CHECK((floor_div(floor_div(n, 2), 4) == floor_div(n, 8)));
  CHECK((ceil_div(n, 2) == floor_div(n + 2 - 3, 2) + 1));
  CHECK((exact_quotient(n * m * 6 + m * 3, m * 3) == n * 2 + 1));
  CHECK(!exact_quotient(n + 1, 2));
  CHECK((minimum(n, n + m) == n));
  CHECK(!surely_less(n, m));
}

TEST_CASE_FIXTURE(Fixture,
                  "a formula has the value, and the bounds, of the arithmetic that made it") {
  const Value x = new_input(graph, graph.main, {Type::Float32, {1, 1}});
  open_axis(x, 0, {1, 40});
  open_axis(x, 1, {0, 40});
  for (int round = 0; round < 2000; ++round) {
    const int64_t sizes[] = {1 + below(40), below(41)};
    const std::function<int64_t(const Atom&)> atom_value = [&](const Atom& atom) {
      return atom.is_leaf() ? sizes[atom.index] : number_at(atom, atom_value);
    };
    const int constant = below(13) - 6;
    std::vector<std::pair<Dim, int64_t>> known{
        {x.dim(0), sizes[0]}, {x.dim(1), sizes[1]}, {constant, constant}, {4, 4}};
    for (int step = 0; step < 6; ++step) {
      const auto [a, i] = known.data()[below(static_cast<int>(known.size()))];
      const auto [b, j] = known.data()[below(static_cast<int>(known.size()))];
      const int kind = below(7);
      if (kind == 0) known.emplace_back(a + b, i + j);
      if (kind == 1) known.emplace_back(a - b, i - j);
      if (kind == 2 && step < 3) known.emplace_back(a * b, i * j);
      if (kind == 3 && j != 0) known.emplace_back(floor_div(a, b), floor_quotient(i, j));
      if (kind == 4) known.emplace_back(minimum(a, b), std::min(i, j));
      if (kind == 5) known.emplace_back(maximum(a, b), std::max(i, j));
      if (kind == 6) known.emplace_back(one_if_less(a, b), i < j ? 1 : 0);
      const auto [dim, number] = known.back();
      REQUIRE(number_at(dim, atom_value) == number);
      REQUIRE((bounds_of(dim).low <= number && number <= bounds_of(dim).high));
    }
  }
}
