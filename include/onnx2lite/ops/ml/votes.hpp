// What the leaves of a forest give to each target. The tables grow with the votes that the model
// lists, and not with leaves times targets.
#pragma once

#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ir/versions.hpp"
#include "onnx2lite/ops/ml/forest.hpp"
#include "onnx2lite/primitives/scatter.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace classical {

struct Vote {
  int leaf;
  int64_t target;
  float weight;
};

/// How votes are put together.
struct Tally {
  Value (*reduce)(Value, const Axes&);
  Value (*combine)(Value, Value);
  double neutral;
  bool counts = false;  ///< Each vote stands for 1.

  bool is_sum() const { return neutral == 0; }
  double of(const Vote& vote) const { return counts ? 1 : vote.weight; }
  Value over_trees(Value x) const { return squeeze(reduce(x, {0}), {0}); }
  Value joined(Value a, Value b) const { return a ? combine(a, b) : b; }

  static Tally named(std::string_view function) {
    if (function == "MIN")
      return {reduce_min, [](Value a, Value b) { return minimum(a, b); }, FLT_MAX};
    if (function == "MAX")
      return {reduce_max, [](Value a, Value b) { return maximum(a, b); }, -FLT_MAX};
    return {reduce_sum, [](Value a, Value b) { return a + b; }, 0};
  }
};

class Votes {
 public:
  /// `function` is SUM, AVERAGE, MIN or MAX.
  Votes(Graph& graph, const Forest& forest, Span<const Vote> listed, int64_t targets,
        std::string_view function)
      : graph_(graph), leaves_(forest.leaf_count()), targets_(targets), function_(function) {
    require(graph, targets > 0, {"it has no targets"});
    // Positions are floats in the tables, as in the forest's.
    if (listed.size() >= 1 << 24 || targets >= 1 << 24)
      unsupported(graph, {"a forest may have up to 2^24 votes and targets"});
    sort_by_leaf(listed);
    group_trees(forest);
    choose_longest_list();
  }

  /// The scores, [samples, targets], of leaves [trees, samples]. A target with no vote gets
  /// `absent`.
  Value aggregated(Value leaves, double absent = 0) const {
    const Tally tally = Tally::named(function_);
    Value scores = tallied(leaves, tally);
    if (function_ == "AVERAGE") scores = scores / leaves.dim(0);
    if (tally.is_sum() && absent == 0) return scores;
    Tally counting = Tally::named("SUM");
    counting.counts = true;
    return select(tallied(leaves, counting) > 0, scores, absent);
  }

 private:
  static constexpr int64_t kNoTarget = -1;
  static constexpr int64_t kSeveralTargets = -2;

  /// Two votes of a leaf for one target become one.
  void sort_by_leaf(Span<const Vote> listed) {
    const Span<Vote> sorted = graph_.arena.copy(listed);
    stable_sort(graph_.arena, sorted, [](const Vote& a, const Vote& b) {
      return std::pair(a.leaf, a.target) < std::pair(b.leaf, b.target);
    });
    for (const Vote& vote : sorted) {
      require(graph_, vote.target >= 0 && vote.target < targets_,
              {"a leaf votes for target ", vote.target, " of ", targets_});
      if (!votes_.empty() && votes_.back().leaf == vote.leaf &&
          votes_.back().target == vote.target) {
        float& weight = votes_.back().weight;
        weight = function_ == "MIN"   ? std::min(weight, vote.weight)
                 : function_ == "MAX" ? std::max(weight, vote.weight)
                                      : weight + vote.weight;
        continue;
      }
      votes_.push_back(vote);
      ++firsts_[vote.leaf + 1];
    }
    for (int leaf = 0; leaf < leaves_; ++leaf) firsts_[leaf + 1] += firsts_[leaf];
  }

  int count_of(int leaf) const { return firsts_[leaf + 1] - firsts_[leaf]; }
  Span<const Vote> votes_of(int leaf) const {
    return Span<const Vote>(votes_).from(firsts_[leaf]).first(count_of(leaf));
  }

  /// The numbers that a table may have: about as many bytes as the model spends on its leaves.
  int64_t allowance() const { return 2 * int64_t{votes_.size()} + 4 * int64_t{leaves_}; }

  /// In boosting, each tree votes for one target only. Else this leaves no groups.
  void group_trees(const Forest& forest) {
    if (targets_ == 1 || targets_ > allowance()) return;
    const Span<const int64_t> targets = forest.over_trees(
        [&](int leaf) {
          return count_of(leaf) == 0   ? kNoTarget
                 : count_of(leaf) == 1 ? votes_of(leaf)[0].target
                                       : kSeveralTargets;
        },
        [](int64_t a, int64_t b) {
          return a == kNoTarget || a == b ? b : b == kNoTarget ? a : kSeveralTargets;
        });
    if (contains(targets, kSeveralTargets)) return;
    const Span<Vector<int>> groups = graph_.arena.array(targets_, Vector<int>(graph_.arena));
    int widest = 1;
    for (int tree = 0; tree < targets.size(); ++tree) {
      if (targets[tree] == kNoTarget) continue;
      groups[targets[tree]].push_back(tree);
      widest = std::max(widest, groups[targets[tree]].size());
    }
    if (widest * targets_ > allowance()) return;
    groups_ = groups;
    widest_group_ = widest;
  }

  /// A row with a number for each target is the fastest to add up. So the leaves with the most
  /// votes get one, as far as the allowance goes, and only the others a list.
  void choose_longest_list() {
    const int64_t rows = allowance() / targets_;
    if (rows >= leaves_) return;
    const Span<int> counts = graph_.arena.array<int>(leaves_);
    for (int leaf = 0; leaf < leaves_; ++leaf) counts[leaf] = count_of(leaf);
    stable_sort(graph_.arena, counts, [](int a, int b) { return a > b; });
    // Rows for a few leaves are worth their time only if they shorten the lists by much.
    const int rest = std::max(counts[rows], 1);
    longest_list_ = counts[0] > 4 * rest ? rest : std::max(counts[0], 1);
    int64_t numbers = leaves_;
    for (const int count : counts) numbers += count > longest_list_ ? targets_ : int64_t{2} * count;
    // Lists are slower, so they have to halve the tables.
    if (2 * numbers >= leaves_ * targets_) longest_list_ = 0;
  }

  Value tallied(Value leaves, const Tally& tally) const {
    if (!groups_.empty()) return by_groups(leaves, tally);
    if (longest_list_ == 0) return by_rows(leaves, tally);
    const Value scores = by_lists(leaves, tally);
    for (int leaf = 0; leaf < leaves_; ++leaf) {
      if (has_row(leaf)) return tally.combine(scores, by_rows(leaves, tally));
    }
    return scores;
  }

  Value table(int64_t count, FunctionRef<double(int)> entry) const {
    return tabulate(graph_, Type::Float32, {count},
                    [&](int64_t i) { return entry(static_cast<int>(i)); });
  }

  Value by_groups(Value leaves, const Tally& tally) const {
    const Value weights = table(leaves_, [&](int leaf) {
      return count_of(leaf) == 0 ? tally.neutral : tally.of(votes_of(leaf)[0]);
    });
    Value of_trees = gather(weights, leaves, 0);
    const int64_t spare = leaves.dim(0).number();
    if (any_of(groups_, [&](const Vector<int>& group) { return group.size() < widest_group_; }))
      of_trees = pad_axis(of_trees, 0, 0, 1, scalar_like(of_trees, tally.neutral));
    const Value order = tabulate(graph_, Type::Int32, {widest_group_ * targets_}, [&](int64_t i) {
      const Vector<int>& group = groups_[i % targets_];
      return i / targets_ < group.size() ? group[static_cast<int>(i / targets_)] : spare;
    });
    return transpose_matrices(tally.over_trees(
        reshape(gather(of_trees, order, 0), {widest_group_, targets_, leaves.dim(1)})));
  }

  bool has_row(int leaf) const { return longest_list_ == 0 || count_of(leaf) > longest_list_; }

  /// The leaves that have a list share a last, neutral row.
  Value by_rows(Value leaves, const Tally& tally) const {
    const Span<int> rows = graph_.arena.array<int>(leaves_);
    int count = 0;
    for (int leaf = 0; leaf < leaves_; ++leaf) rows[leaf] = has_row(leaf) ? count++ : -1;
    const bool is_for_all = count == leaves_;
    const Shape shape{is_for_all ? count : count + 1, targets_};
    const Array numbers = Array::allocate(graph_.arena, Type::Float32, product(shape).number());
    for (int64_t i = 0; i < numbers.size(); ++i) numbers.set_real(i, tally.neutral);
    for (const Vote& vote : votes_) {
      if (has_row(vote.leaf))
        numbers.set_real(rows[vote.leaf] * targets_ + vote.target, tally.of(vote));
    }
    if (!is_for_all) {
      const Value row_of =
          table(leaves_, [&](int leaf) { return rows[leaf] < 0 ? count : rows[leaf]; });
      leaves = cast(gather(row_of, leaves, 0), Type::Int32);
    }
    return tally.over_trees(gather(constant(graph_, Type::Float32, shape, numbers), leaves, 0));
  }

  /// The votes of the leaves that have no row, end to end, and a neutral one.
  struct Lists {
    Value weights;
    Value targets;
    Value starts;  ///< By leaf, with one more. Null if each leaf has just one place.
  };

  Lists lists(const Tally& tally) const {
    Vector<const Vote*> places(graph_.arena);
    const Span<int> starts = graph_.arena.array<int>(leaves_ + 1);
    for (int leaf = 0; leaf < leaves_; ++leaf) {
      for (const Vote& vote : has_row(leaf) ? Span<const Vote>() : votes_of(leaf))
        places.push_back(&vote);
      if (longest_list_ == 1 && places.size() == leaf) places.push_back(nullptr);
      starts[leaf + 1] = places.size();
    }
    places.push_back(nullptr);
    return {
        table(places.size(),
              [&](int i) { return places[i] ? tally.of(*places[i]) : tally.neutral; }),
        table(places.size(), [&](int i) { return places[i] ? to_double(places[i]->target) : 0; }),
        longest_list_ == 1 ? Value() : table(starts.size(), [&](int i) { return starts[i]; })};
  }

  /// Where the votes of these ranks lie, [trees, samples, ranks].
  static Value places_of(const Lists& lists, Value leaves, Value ranks) {
    const Value at = unsqueeze(leaves, 2);
    if (!lists.starts) return at;
    const Value places = gather(lists.starts, at, 0) + ranks;
    const Value is_listed = places < gather(lists.starts, at + 1, 0);
    return cast(select(is_listed, places, to_double(lists.weights.size().number() - 1)),
                Type::Int32);
  }

  /// Only sums, and only from this release on, are sized before the call; see early_segments.hpp.
  bool may_scatter() const {
    constexpr Release kSizesSumsEarly{11};
    return KernelLimits(kSegmentSum, graph_).exists() && runtime_has(graph_, kSegmentSum) &&
           graph_.conversion.oldest_release >= kSizesSumsEarly.minor;
  }

  Value by_lists(Value leaves, const Tally& tally) const {
    const Lists all = lists(tally);
    const auto targets_at = [&](Value at) { return cast(gather(all.targets, at, 0), Type::Int32); };
    if (tally.is_sum() && may_scatter()) {
      const Value at = places_of(all, leaves, table(longest_list_, [](int rank) { return rank; }));
      const Value ids = targets_at(at) + positions_along(graph_, at.shape(), 1) * Dim(targets_);
      const Shape shape{leaves.dim(1), targets_};
      const Value weights = flatten(gather(all.weights, at, 0));
      return reshape(segment_sum(weights, flatten(ids), product(shape)), shape);
    }
    // One rank at a time takes no more memory than rows do.
    Value scores;
    for (int rank = 0; rank < longest_list_; ++rank) {
      const Value at = places_of(all, leaves, scalar(graph_, Type::Float32, rank));
      const Value is_meant = equal(targets_at(at), iota(graph_, targets_));
      scores = tally.joined(
          scores, tally.over_trees(select(is_meant, gather(all.weights, at, 0), tally.neutral)));
    }
    return scores;
  }

  Graph& graph_;
  int leaves_;
  int64_t targets_;
  std::string_view function_;
  Vector<Vote> votes_{graph_.arena};                         ///< By leaf, and then by target.
  Span<int> firsts_ = graph_.arena.array<int>(leaves_ + 1);  ///< Of each leaf's votes.
  Span<const Vector<int>> groups_;                           ///< The trees of each target.
  int widest_group_ = 0;
  int longest_list_ = 0;  ///< 0 if every leaf has a row.
};

}  // namespace classical

ONNX2LITE_DETAIL_END
