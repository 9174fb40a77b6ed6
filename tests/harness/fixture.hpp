#pragma once

#include <doctest/doctest.h>

#include <random>
#include <string>

#include "onnx2lite/driver/backends.hpp"
#include "onnx2lite/ir/values.hpp"

using namespace onnx2lite;
using namespace onnx2lite::detail;

/// An empty graph, and seeded numbers that are the same with every standard library.
struct Fixture {
  int below(int count) { return static_cast<int>(random() % static_cast<unsigned>(count)); }

  Axes permutation(int rank) {
    Axes axes = all_axes(rank);
    for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[below(i + 1)]);
    return axes;
  }

  Value input(const Shape& shape, Type type = Type::Float32) {
    graph.input_ports.push_back({format(arena, {"x", graph.input_ports.size()})});
    return new_input(graph, graph.main, {type, shape});
  }

  void output(Value y) {
    graph.output_ports.push_back({format(arena, {"y", graph.output_ports.size()})});
    graph.main.outputs.push_back(y);
  }

  /// Seeded numbers from -1 to 1.
  Value noise(const Shape& shape) {
    return tabulate(graph, Type::Float32, shape,
                    [&](int64_t) { return (below(2001) - 1000) / 1e3; });
  }

  /// The names of the main block's nodes, in running order.
  std::string nodes() const {
    std::string names;
    for (const Node* node : graph.main.nodes)
      names.append(names.empty() ? "" : " ").append(node->name());
    return names;
  }

  /// The cause of the refusal, or nothing.
  std::string refusal_of(FunctionRef<void()> work) {
    return arena.attempt(work) ? "" : std::string(arena.failure().cause);
  }

  Options options;
  Arena arena{nullptr};
  Conversion conversion{arena, options, Backends::of(options.target)};
  Graph graph{conversion};
  std::mt19937 random{1};
};
