#pragma once

#include <doctest/doctest.h>

#include <random>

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

  Options options;
  Arena arena{nullptr};
  Graph graph{arena, options};
  std::mt19937 random{1};
};
