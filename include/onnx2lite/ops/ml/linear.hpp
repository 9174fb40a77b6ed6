// The linear models and support vector machines of ai.onnx.ml.
#pragma once

#include "onnx2lite/ops/ml/labels_and_scores.hpp"
#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/matmul.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace classical {

/// The attribute as a matrix with a column for each feature.
inline Value rows_in(const Call& call, const char* attribute, Value samples, Dim rows) {
  const Value list = reals_of(call, attribute);
  call.require(rows != 0 && !surely_differ(list.size(), rows * samples.dim(1)),
               {"the ", list.size(), " ", attribute, " do not fit the samples ", samples.shape()});
  return reshape(list, {rows, floor_div(list.size(), rows)});
}

inline Value linear_scores(const Call& call, Dim rows) {
  const Value x = samples_of(call);
  const Value products = matmul(x, transpose_matrices(rows_in(call, "coefficients", x, rows)));
  return call.reals("intercepts").empty() ? products : products + reals_of(call, "intercepts");
}

/// The kernel of each sample with each of `count` support vectors.
inline Value kernel_values(const Call& call, Dim count) {
  const Value x = samples_of(call);
  const Value vectors = rows_in(call, "support_vectors", x, count);
  const std::string_view kind = call.choice("kernel_type", "LINEAR POLY RBF SIGMOID");
  if (kind == "LINEAR") return matmul(x, transpose_matrices(vectors));
  const Span<const float> parameters = call.reals("kernel_params");
  call.require(parameters.size() == 3, {"kernel_params must be gamma, coef0 and degree"});
  // Multiplying the squares out would cancel for samples that lie far from 0.
  if (kind == "RBF") return exp(sum_over(square(unsqueeze(x, 1) - vectors), 2) * -parameters[0]);
  const Value affine = matmul(x, transpose_matrices(vectors)) * parameters[0] + parameters[1];
  return kind == "POLY" ? pow(affine, scalar_like(x, parameters[2])) : tanh(affine);
}

/// The one-against-one classifiers, in the order of libsvm.
class Pairs {
 public:
  Pairs(Graph& graph, int classes) : graph_(graph), classes_(classes), pairs_(graph.arena) {
    for (int first = 0; first < classes; ++first) {
      for (int second = first + 1; second < classes; ++second) pairs_.push_back({first, second});
    }
  }

  int count() const { return pairs_.size(); }

  /// A matrix with a row for each pair.
  Value table(int64_t columns,
              FunctionRef<double(int first, int second, int64_t column)> entry) const {
    return tabulate(graph_, Type::Float32, {count(), columns}, [&](int64_t i) {
      const Pair pair = pairs_[static_cast<int>(i / columns)];
      return entry(pair.first, pair.second, i % columns);
    });
  }

  /// For each class, the sum of what it gets as the first of a pair and as the second.
  Value totals(Value as_first, Value as_second) const {
    return matmul(as_first, table(classes_, [](int first, int, int64_t i) { return i == first; })) +
           matmul(as_second,
                  table(classes_, [](int, int second, int64_t i) { return i == second; }));
  }

  /// The probabilities of the classes, from the chance that the first of each pair wins. This is
  /// the second method of Wu, Lin and Weng (2004), which libsvm stops at the same error.
  Value coupled(Value wins) const {
    const Value losses = 1 - wins;
    const Value diagonal = totals(square(losses), square(wins));
    const auto of_class = [&](Value p, bool is_first) {
      return matmul(p, transpose_matrices(table(classes_, [&](int first, int second, int64_t i) {
                      return i == (is_first ? first : second);
                    })));
    };
    // Q p - p'Q p, which is 0 for every class at the minimum of p'Q p.
    const auto residuals = [&](Value p) {
      const Value gaps = losses * of_class(p, true) - wins * of_class(p, false);
      const Value gradient = totals(losses * gaps, -wins * gaps);
      return gradient - reduce_sum(gradient * p, {1});
    };
    const auto is_unconverged = [&](Value p) {
      return reduce_max(abs(residuals(p)), {1}) >= 0.005 / classes_;
    };
    const auto adjust = [&](Value which, Values state) {
      const Value unit = cast(equal(iota(graph_, classes_), which), Type::Float32);
      const Value change = -residuals(state[0]) / diagonal * unit;
      return Iteration{graph_.arena.array(1, (state[0] + change) / (reduce_sum(change, {1}) + 1))};
    };
    const auto sweep = [&](Value, Values state) {
      const Value adjusted = repeat(dim_scalar(graph_, classes_), {}, state, adjust)[0];
      const Value next = select(is_unconverged(state[0]), adjusted, state[0]);
      return Iteration{graph_.arena.array(1, next), {}, reduce_any(is_unconverged(next), {0})};
    };
    constexpr int kMostSweeps = 100;
    const Value even = full(graph_, Type::Float32, diagonal.shape(), 1.0 / classes_);
    return emit_while(dim_scalar(graph_, kMostSweeps), {}, graph_.arena.array(1, even), sweep)[0];
  }

 private:
  struct Pair {
    int first;
    int second;
  };

  Graph& graph_;
  int classes_;
  Vector<Pair> pairs_;
};

}  // namespace classical

namespace ops::ml {

struct LinearRegressor {
  static constexpr OpInfo info =
      ml_op("LinearRegressor", "coefficients intercepts post_transform targets", "FULLY_CONNECTED",
            "no PROBIT");
  static void build(Call& call) {
    call.set_typed_output(
        0, transformed(linear_scores(call, call.count("targets", 1)), transform_of(call)));
  }
};

struct LinearClassifier {
  static constexpr OpInfo info = ml_op(
      "LinearClassifier",
      "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
      "FULLY_CONNECTED ARG_MAX", "a row of coefficients for each label; no PROBIT");
  static void build(Call& call) {
    const Labels labels(call, "classlabels_ints");
    if (call.reals("intercepts").size() == 1)
      call.unsupported({"it needs a row of coefficients for each of at least two labels"});
    const Value scores = linear_scores(call, labels.count());
    call.set_output(0, labels.of_highest(scores));
    call.set_typed_output(1, transformed(scores, transform_of(call)));
  }
};

struct SVMRegressor {
  static constexpr OpInfo info =
      ml_op("SVMRegressor",
            "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
            "support_vectors",
            "FULLY_CONNECTED EXP", "no post_transform");
  static void build(Call& call) {
    call.choice("post_transform", "NONE");
    const Value terms =
        call.flag("n_supports") ? kernel_values(call, call.count("n_supports")) : samples_of(call);
    const Value score = matmul(terms, unsqueeze(reals_of(call, "coefficients"), 1)) +
                        reshape(reals_of(call, "rho"), {});
    call.set_typed_output(
        0, call.flag("one_class") ? select(score > 0, 1, scalar_like(score, -1)) : score);
  }
};

struct SVMClassifier {
  static constexpr OpInfo info = ml_op(
      "SVMClassifier",
      "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform "
      "prob_a prob_b rho support_vectors vectors_per_class",
      "FULLY_CONNECTED EXP ARG_MAX WHILE", "with support vectors; no post_transform");
  static void build(Call& call) {
    call.choice("post_transform", "NONE");
    const Labels labels(call, "classlabels_ints");
    if (call.integers("vectors_per_class").empty()) call.unsupported({"it has no support vectors"});
    const int64_t classes = labels.count();
    call.require(classes > 1 && call.reals("rho").size() == classes * (classes - 1) / 2,
                 {"rho must have a number for each pair of classes"});
    const Pairs pairs(call.graph, labels.count());
    const Value margins = margins_of(call, pairs, labels.count());
    const Value wins = cast(margins > 0, Type::Float32);
    call.set_output(0, labels.of_highest(pairs.totals(wins, 1 - wins)));
    if (call.reals("prob_a").empty())
      return call.set_typed_output(1, classes == 2 ? concat({-margins, margins}, 1) : margins);
    const Value chances = sigmoid(-(margins * reals_of(call, "prob_a") + reals_of(call, "prob_b")));
    call.set_typed_output(1, pairs.coupled(clamp(chances, 1e-7, 1 - 1e-7)));
  }

 private:
  /// A vector has a coefficient for its pair with each other class.
  static Value margins_of(const Call& call, const Pairs& pairs, int classes) {
    const Span<const int64_t> counts = call.integers("vectors_per_class");
    const Span<const float> coefficients = call.reals("coefficients");
    const int vectors = coefficients.size() / (classes - 1);
    Vector<int> owners(call.graph.arena);
    for (int owner = 0; owner < counts.size(); ++owner) {
      for (int64_t i = 0; i < counts[owner] && owners.size() <= vectors; ++i)
        owners.push_back(owner);
    }
    call.require(counts.size() == classes && owners.size() == vectors,
                 {"vectors_per_class does not fit the labels and coefficients"});
    const Value weights = pairs.table(vectors, [&](int first, int second, int64_t vector) {
      const int owner = owners[static_cast<int>(vector)];
      const int64_t row = owner == first ? second - 1 : first;
      return owner == first || owner == second ? coefficients[row * vectors + vector] : 0;
    });
    return matmul(kernel_values(call, vectors), transpose_matrices(weights)) +
           reals_of(call, "rho");
  }
};

}  // namespace ops::ml

ONNX2LITE_DETAIL_END
