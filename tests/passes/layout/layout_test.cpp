#include "fixture.hpp"
#include "onnx2lite/passes/layout/search.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/reduce.hpp"

namespace {

using layout::Order;

int64_t cost_of(const layout::Plan& plan) {
  int64_t cost = 0;
  for (const layout::Root* root : plan.roots) {
    PerAxis<Order> orders{root->maker->order};
    for (const layout::Terminal* t = root->terminals; t; t = t->next) {
      if (!contains(orders, t->order)) {
        orders.push_back(t->order);
        cost += root->weight;
      }
    }
  }
  return cost;
}

/// Tries channels first and last at every site.
int64_t least_cost(layout::Plan& plan) {
  int64_t least = INT64_MAX;
  for (int choice = 0; choice < 1 << plan.sites.size(); ++choice) {
    for (int i = 0; i < plan.sites.size(); ++i) {
      for (layout::Terminal* t : plan.sites[i]->terminals) {
        t->order = *plan.to_root(t->value, (choice >> i & 1) == 0
                                               ? nullptr
                                               : plan.orders.of(t->value.shape(), {0, 2, 3, 1}));
      }
    }
    least = std::min(least, cost_of(plan));
  }
  return least;
}

}  // namespace

TEST_CASE("with two layouts the search finds what brute force does") {
  int improved = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    Fixture f;
    f.random.seed(seed);
    Graph& graph = f.graph;
    std::vector<Value> values{new_input(graph, graph.main, {Type::Float32, {1, 3, 5, 7}})};
    const auto any = [&] { return values.data()[f.below(static_cast<int>(values.size()))]; };
    while (values.size() < 14) {
      const Value x = any();
      const Value other = any();
      const int kind = f.below(5);
      if (kind == 0)
        values.push_back(
            convolution(x, full(graph, Type::Float32, {2 + f.below(9), x.dim(1), 1, 1}, 1), {},
                        Window::filled(2, {}), 1));
      if (kind == 1) values.push_back(-x);
      if (kind == 2 && x.shape() == other.shape()) values.push_back(x + other);
      if (kind == 3) values.push_back(concat({x, other}, 1));
      if (kind == 4 && x.dim(1).number() > 2) values.push_back(slice_axis(x, 1, 1, 2));
    }
    for (const Value y : {values.back(), any(), any(), any()}) graph.main.outputs.push_back(y);
    graph.output_ports.push_back({"y"});
    graph.input_ports.push_back({"x"});
    prune(graph);
    layout::Plan plan(graph);
    const int64_t at_first = cost_of(plan);
    layout::Search(plan).run();
    const int64_t found = cost_of(plan);
    improved += found < at_first ? 1 : 0;
    CAPTURE(seed);
    REQUIRE(found == least_cost(plan));
  }
  CHECK(improved > 30);
}

TEST_CASE_FIXTURE(Fixture, "the minimum cut is that of brute force") {
  constexpr int kVertices = 9;
  for (int round = 0; round < 200; ++round) {
    MinCut cut(arena);
    for (int i = 2; i < kVertices; ++i) cut.add_vertex();
    std::vector<std::array<int, 3>> edges(20);
    for (auto& edge : edges) {
      edge = {below(kVertices), below(kVertices), below(10)};
      cut.add_edge(edge[0], edge[1], edge[2]);
    }
    const auto weight = [&](const auto& is_with_sink) {
      int sum = 0;
      for (const auto& edge : edges)
        sum += !is_with_sink(edge[0]) && is_with_sink(edge[1]) ? edge[2] : 0;
      return sum;
    };
    int least = INT_MAX;
    for (int sides = 2; sides < 1 << kVertices; sides += 4)
      least = std::min(least, weight([&](int v) { return (sides >> v & 1) != 0; }));
    cut.solve();
    REQUIRE(weight([&](int v) { return cut.is_with_sink(v); }) == least);
  }
}
