// Decision trees, with every kind of split written as steps that ask "at most".
#pragma once

#include "onnx2lite/ops/ml/feature_scaling.hpp"
#include "onnx2lite/ops/ml/labels_and_scores.hpp"
#include "onnx2lite/ops/ml/walks.hpp"
#include "onnx2lite/primitives/half.hpp"
#include "onnx2lite/primitives/tested_nans.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace classical {

/// Numbered as in ONNX's TreeEnsemble.
enum class NodeMode : uint8_t { AtMost, Less, AtLeast, Greater, Equal, NotEqual, Member };

/// Nodes are numbered with the leaves first, then the given splits, then the further steps of those
/// that take several comparisons. Every step asks whether a column is at most a threshold.
class Forest {
 public:
  Forest(Graph& graph, int leaves, int splits)
      : graph_(graph), leaves_(leaves), steps_(graph.arena), roots_(graph.arena) {
    steps_.resize(leaves + splits);
    for (int leaf = 0; leaf < leaves; ++leaf) steps_[leaf] = {0, {}, 0, leaf, leaf};
  }

  struct Branch {
    NodeMode mode;
    int64_t feature;
    Span<const double> values;  ///< One, unless the mode is Member.
    bool is_true_of_nan;
    int if_true;
    int if_false;
  };

  void set(int node, const Branch& branch) {
    const bool is_reversed = branch.mode == NodeMode::Less || branch.mode == NodeMode::Greater ||
                             branch.mode == NodeMode::NotEqual;
    const int yes = is_reversed ? branch.if_false : branch.if_true;
    const int no = is_reversed ? branch.if_true : branch.if_false;
    // NaN is unequal to everything, and fails every other comparison.
    const bool passes_nan =
        (branch.is_true_of_nan || branch.mode == NodeMode::NotEqual) != is_reversed;
    const auto step = [&](bool is_negated, double value, int if_yes, int if_no) {
      return Step{
          branch.feature, {is_negated, passes_nan}, is_negated ? -value : value, if_yes, if_no};
    };
    if (branch.values.empty() || std::isnan(branch.values[0])) {
      // All numbers go the same way, and only a NaN may take the other.
      const int usual = branch.mode == NodeMode::NotEqual ? branch.if_true : branch.if_false;
      steps_[node] = {branch.feature, {}, HUGE_VAL, usual, passes_nan ? yes : no};
    } else if (branch.mode == NodeMode::AtMost || branch.mode == NodeMode::Greater) {
      steps_[node] = step(false, branch.values[0], yes, no);
    } else if (branch.mode == NodeMode::AtLeast || branch.mode == NodeMode::Less) {
      steps_[node] = step(true, branch.values[0], yes, no);
    } else {
      Vector<double> members(graph_.scratch);
      members.append(branch.values);
      stable_sort(graph_.scratch, Span<double>(members), [](double a, double b) { return a < b; });
      steps_[node] = search(members, step(false, 0, yes, no), no);
    }
  }

  void add_root(int node) { roots_.push_back(node); }
  int tree_count() const { return roots_.size(); }
  int leaf_count() const { return leaves_; }

  /// A number for each tree: that of a split is `join` of those of its two sides.
  Span<const int64_t> over_trees(FunctionRef<int64_t(int)> of_leaf,
                                 FunctionRef<int64_t(int64_t, int64_t)> join) const {
    const Span<const int> order = from_the_roots();
    const Span<int64_t> numbers = graph_.scratch.array<int64_t>(order.size());
    for (int i = order.size(); i-- > 0;) {
      const int node = order[i];
      const Step& step = steps_[node];
      numbers[node] =
          node < leaves_ ? of_leaf(node) : join(numbers[step.if_yes], numbers[step.if_no]);
    }
    return graph_.scratch.map(roots_, [&](int root) { return numbers[root]; });
  }

  /// The leaf that each sample reaches in each tree, as int32 [trees, samples].
  Value leaves_for(const Call& call) const {
    // A forest only compares its features, which can be done in float64 too.
    const bool is_wide = call.input(0).type() == Type::Float64;
    const FeatureScaling scaling(is_wide ? with_rank(call.input(0, 1, 2), 2) : samples_of(call));
    const Value raw = before_jump(scaling.raw_features());
    if (may_compute_in_half(graph_) && !has_bitcast(graph_))
      unsupported(graph_, {"half precision would change its thresholds, and avoiding that needs "
                           "--runtime-version 2.13 or later"});
    // No accelerator takes float64, so none rounds it to half precision.
    const Value samples = may_compute_in_half(graph_) ? cast(raw, Type::Float64) : raw;
    keep_tested_nans(graph_);
    const int64_t features = fixed(samples.dim(1));
    require(graph_, features > 0, {"it has no features"});
    PerAxis<Variant> variants;
    for (const Step& step : Span<const Step>(steps_).from(leaves_)) {
      require(graph_, step.feature >= 0 && step.feature < features,
              {"a tree asks for feature ", step.feature, " of ", features});
      if (!contains(variants, step.variant)) variants.push_back(step.variant);
    }
    PerAxis<Value> parts;
    for (const Variant variant : variants) parts.push_back(variant.of(samples));
    const Span<const Fork> forks = graph_.scratch.map(steps_, [&](const Step& step) {
      const double threshold = is_wide
                                   ? step.threshold
                                   : scaling.raw_threshold(step.feature, step.variant.is_negated,
                                                           at_most(step.threshold));
      const int part = std::max(index_of(variants, step.variant), 0);
      return Fork{part * features + step.feature, threshold, step.if_yes, step.if_no};
    });
    const Walks walks = Walks::cheapest(graph_, forks, from_the_roots(), roots_);
    return walks.leaves_for(parts.empty() ? samples : concat(parts, 1));
  }

 private:
  /// A copy of the features on which "at most" answers another question.
  struct Variant {
    bool is_negated = false;
    bool passes_nan = false;

    bool operator==(const Variant& other) const {
      return is_negated == other.is_negated && passes_nan == other.passes_nan;
    }
    Value of(Value x) const {
      const Value signed_x = is_negated ? -x : x;
      return passes_nan ? select(not_equal(x, x), -HUGE_VAL, signed_x) : signed_x;
    }
  };

  struct Step {
    int64_t feature = 0;
    Variant variant;
    double threshold = 0;
    int if_yes = 0;
    int if_no = 0;
  };

  /// The largest float that is not above `value`.
  static float at_most(double value) {
    const auto nearest = static_cast<float>(
        std::isinf(value) ? value : std::clamp<double>(value, -FLT_MAX, FLT_MAX));
    return nearest > value ? std::nextafter(nearest, -HUGE_VALF) : nearest;
  }

  int add(const Step& step) {
    steps_.push_back(step);
    return steps_.size() - 1;
  }

  /// The first step of a bisection of sorted `members`, which are not empty. `test` has the feature
  /// and both outcomes. A value above them all goes to `above`.
  Step search(Span<const double> members, const Step& test, int above) {
    const int middle = members.size() / 2;
    Step is_member = test;
    is_member.variant.is_negated = true;
    is_member.threshold = -members[middle];
    Step step = test;
    step.threshold = members[middle];
    step.if_yes = add(is_member);
    if (middle > 0) step.if_yes = add(search(members.first(middle), test, step.if_yes));
    step.if_no =
        middle + 1 < members.size() ? add(search(members.from(middle + 1), test, above)) : above;
    return step;
  }

  /// Each step comes after all that lead to it.
  Span<const int> from_the_roots() const {
    const Span<int> waiting = graph_.scratch.array<int>(steps_.size());
    for (const Step& step : Span<const Step>(steps_).from(leaves_)) {
      ++waiting[step.if_yes];
      ++waiting[step.if_no];
    }
    Vector<int> ready(graph_.scratch);
    for (int node = 0; node < steps_.size(); ++node) {
      if (waiting[node] == 0) ready.push_back(node);
    }
    for (int i = 0; i < ready.size(); ++i) {
      const int node = ready[i];
      if (node < leaves_) continue;
      for (const int next : {steps_[node].if_yes, steps_[node].if_no}) {
        if (--waiting[next] == 0) ready.push_back(next);
      }
    }
    require(graph_, ready.size() == steps_.size(), {"a tree has a cycle"});
    return ready;
  }

  Graph& graph_;
  int leaves_;
  Vector<Step> steps_;
  Vector<int> roots_;
};

}  // namespace classical

ONNX2LITE_DETAIL_END
