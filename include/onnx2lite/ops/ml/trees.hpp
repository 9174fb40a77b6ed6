// The tree ensembles of ai.onnx.ml.
#pragma once

#include "onnx2lite/ops/ml/votes.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace classical {

/// The nodes of TreeEnsembleClassifier and TreeEnsembleRegressor, which go by tree and id.
class ListedTrees {
 public:
  explicit ListedTrees(const Call& call)
      : call_(call),
        trees_(call.integers("nodes_treeids")),
        ids_(call.integers("nodes_nodeids")),
        modes_(call.texts("nodes_modes")),
        leaves_(static_cast<int>(std::count(modes_.begin(), modes_.end(), "LEAF"))),
        numbers_(call.graph.arena.array<int>(modes_.size())),
        by_id_(call.graph.arena.array<int>(modes_.size())) {
    call.require(leaves_ > 0 && trees_.size() == modes_.size() && ids_.size() == modes_.size(),
                 {kUnequalLists});
    int next_leaf = 0;
    int next_split = leaves_;
    for (int i = 0; i < modes_.size(); ++i) {
      numbers_[i] = modes_[i] == "LEAF" ? next_leaf++ : next_split++;
      by_id_[i] = i;
    }
    stable_sort(call.graph.arena, by_id_, [&](int a, int b) { return key(a) < key(b); });
  }

  Forest forest() const {
    const Span<const int64_t> features = call_.integers("nodes_featureids");
    const Span<const int64_t> if_true = call_.integers("nodes_truenodeids");
    const Span<const int64_t> if_false = call_.integers("nodes_falsenodeids");
    const Span<const int64_t> tracks_true = call_.integers("nodes_missing_value_tracks_true");
    const Array values = elements(reals_of(call_, "nodes_values", "nodes_values_as_tensor"));
    const int count = modes_.size();
    call_.require(features.size() == count && if_true.size() == count && if_false.size() == count &&
                      values.size() == count,
                  {kUnequalLists});
    Forest forest(call_.graph, leaves_, count - leaves_);
    for (int i = 0; i < count; ++i) {
      if (i == 0 || trees_[i] != trees_[i - 1]) forest.add_root(numbers_[i]);
      if (numbers_[i] < leaves_) continue;
      const double value = values.real(i);
      forest.set(numbers_[i], {mode_named(modes_[i]),
                               features[i],
                               {&value, 1},
                               i < tracks_true.size() && tracks_true[i] != 0,
                               number_of(trees_[i], if_true[i]),
                               number_of(trees_[i], if_false[i])});
    }
    return forest;
  }

  /// From the attributes whose names begin with `kind`. With one target, all votes go to that.
  Votes votes(const Forest& forest, const char* kind, int64_t targets,
              std::string_view function) const {
    const auto name = [&](const char* end) { return format(call_.graph.arena, {kind, end}); };
    const Span<const int64_t> trees = call_.integers(name("_treeids"));
    const Span<const int64_t> nodes = call_.integers(name("_nodeids"));
    const Span<const int64_t> ids = call_.integers(name("_ids"));
    const Array weights = elements(reals_of(call_, name("_weights"), name("_weights_as_tensor")));
    call_.require(nodes.size() == trees.size() && ids.size() == trees.size() &&
                      weights.size() == trees.size(),
                  {kUnequalLists});
    Vector<Vote> listed(call_.graph.arena);
    for (int i = 0; i < trees.size(); ++i) {
      const int node = number_of(trees[i], nodes[i]);
      if (node < leaves_)
        listed.push_back({node, targets == 1 ? 0 : ids[i], static_cast<float>(weights.real(i))});
    }
    return {call_.graph, forest, listed, targets, function};
  }

  static constexpr const char* kUnequalLists =
      "the lists that describe its trees are empty or differ in length";

 private:
  std::pair<int64_t, int64_t> key(int i) const { return {trees_[i], ids_[i]}; }

  int number_of(int64_t tree, int64_t id) const {
    const std::pair wanted{tree, id};
    const int* found =
        std::partition_point(by_id_.begin(), by_id_.end(), [&](int i) { return key(i) < wanted; });
    call_.require(found != by_id_.end() && key(*found) == wanted,
                  {"tree ", tree, " has no node ", id});
    return numbers_[*found];
  }

  NodeMode mode_named(std::string_view mode) const {
    const int index = index_of(Span<const std::string_view>{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                            "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"},
                               mode);
    call_.require(index >= 0, {Quoted{mode}, " is no mode of a node"});
    return static_cast<NodeMode>(index);
  }

  const Call& call_;
  Span<const int64_t> trees_;
  Span<const int64_t> ids_;
  Span<const std::string_view> modes_;
  int leaves_;
  Span<int> numbers_;  ///< In the Forest.
  Span<int> by_id_;
};

/// Null if there are none.
inline Value base_values(const Call& call) {
  const Value base = reals_of(call, "base_values", "base_values_as_tensor");
  return base.size() == 0 ? Value() : cast(base, Type::Float32);
}

}  // namespace classical

namespace ops::ml {

struct TreeEnsembleRegressor {
  static constexpr OpInfo info = ml_op(
      "TreeEnsembleRegressor",
      "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids "
      "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
      "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
      "nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids "
      "target_weights target_weights_as_tensor",
      "GATHER LESS_EQUAL SELECT_V2 SUM", "no PROBIT");
  static void build(Call& call) {
    const ListedTrees trees(call);
    const Forest forest = trees.forest();
    Value scores = trees
                       .votes(forest, "target", call.count("n_targets"),
                              call.choice("aggregate_function", "SUM AVERAGE MIN MAX"))
                       .aggregated(forest.leaves_for(call));
    if (const Value base = base_values(call)) scores = scores + base;
    call.set_typed_output(0, transformed(scores, transform_of(call)));
  }
};

struct TreeEnsembleClassifier {
  static constexpr OpInfo info = ml_op(
      "TreeEnsembleClassifier",
      "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
      "class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids "
      "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
      "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
      "nodes_values_as_tensor post_transform",
      "GATHER LESS_EQUAL SELECT_V2 SUM ARG_MAX", "no PROBIT");
  static void build(Call& call) {
    const Labels labels(call, "classlabels_int64s");
    const ListedTrees trees(call);
    const Span<const int64_t> classes = call.integers("class_ids");
    const bool has_one_score =
        labels.count() == 2 && all_of(classes, [&](int64_t id) { return id == classes[0]; });
    const Forest forest = trees.forest();
    const Votes votes = trees.votes(forest, "class", has_one_score ? 1 : labels.count(), "SUM");
    const Value leaves = forest.leaves_for(call);
    const Value base = base_values(call);
    if (has_one_score && base && base.size() != 1)
      call.unsupported({"one score for two classes takes one base value"});
    const Value scores = plus_optional(votes.aggregated(leaves), base);
    const bool has_negative_weights =
        range_of_constant(reals_of(call, "class_weights", "class_weights_as_tensor")).low < 0;
    if (has_one_score) return set_binary(call, labels, scores, has_negative_weights);
    // A class that got no vote does not win with its 0 against negative scores.
    call.set_output(
        0, labels.of_highest(has_negative_weights && !base ? votes.aggregated(leaves, -FLT_MAX)
                                                           : scores));
    call.set_typed_output(1, transformed(scores, transform_of(call)));
  }

 private:
  /// As in ONNX Runtime, the one score is a probability unless a weight or the transform shows it
  /// to be a margin.
  static void set_binary(Call& call, const Labels& labels, Value score, bool has_negative_weights) {
    const bool is_logit = call.choice("post_transform", "NONE LOGISTIC") == "LOGISTIC";
    const bool is_margin = is_logit || has_negative_weights;
    call.set_output(0, labels.of(cast(flatten(score) > (is_margin ? 0 : 0.5), Type::Int32)));
    const Value both = concat({is_margin ? -score : 1 - score, score}, 1);
    call.set_typed_output(1, is_logit ? sigmoid(both) : both);
  }
};

struct TreeEnsemble {
  static constexpr OpInfo info = ml_op(
      "TreeEnsemble",
      "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
      "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
      "nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
      "GATHER LESS_EQUAL SELECT_V2 SUM", "no PROBIT");
  static Value build(Call& call) {
    const Span<const int64_t> targets = call.integers("leaf_targetids");
    const Array weights = elements(call.tensor_value("leaf_weights"));
    call.require(!targets.empty() && weights.size() == targets.size(),
                 {ListedTrees::kUnequalLists});
    Vector<Vote> listed(call.graph.arena);
    for (int leaf = 0; leaf < targets.size(); ++leaf)
      listed.push_back({leaf, targets[leaf], static_cast<float>(weights.real(leaf))});
    const Forest forest = forest_of(call, targets.size());
    const Votes votes(call.graph, forest, listed, call.count("n_targets"),
                      word(call, "aggregate_function", 1, {"AVERAGE", "SUM", "MIN", "MAX"}));
    const Value leaves = forest.leaves_for(call);
    if (call.input(0).type() == Type::Float64)
      require_narrowing(call.graph, {call.graph.backend().runtime, " has no SUM for float64"});
    const Value scores = votes.aggregated(leaves);
    return cast(transformed(scores, word(call, "post_transform", 0,
                                         {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"})),
                call.input(0).type());
  }

 private:
  static std::string_view word(const Call& call, const char* name, int64_t absent,
                               Span<const std::string_view> words) {
    const int64_t number = call.integer(name, absent);
    if (number < 0 || number >= words.size())
      call.unsupported({name, " ", number, " is not supported"});
    return words[number];
  }

  static Forest forest_of(const Call& call, int leaves) {
    const Array modes = elements(call.tensor_value("nodes_modes"));
    const Array splits = elements(call.tensor_value("nodes_splits"));
    const Array members =
        call.has("membership_values") ? elements(call.tensor_value("membership_values")) : Array();
    const auto count = static_cast<int>(modes.size());
    const auto list = [&](const char* name) {
      const Span<const int64_t> numbers = call.integers(name);
      call.require(numbers.size() == count && splits.size() == count, {ListedTrees::kUnequalLists});
      return numbers;
    };
    const auto number_of = [&](int64_t id, int64_t is_leaf) {
      call.require(id >= 0 && id < (is_leaf != 0 ? leaves : count),
                   {"there is no node or leaf ", id});
      return static_cast<int>(is_leaf != 0 ? id : leaves + id);
    };
    const Span<const int64_t> features = list("nodes_featureids");
    const Span<const int64_t> true_ids = list("nodes_truenodeids");
    const Span<const int64_t> true_leaves = list("nodes_trueleafs");
    const Span<const int64_t> false_ids = list("nodes_falsenodeids");
    const Span<const int64_t> false_leaves = list("nodes_falseleafs");
    const Span<const int64_t> tracks_true = call.integers("nodes_missing_value_tracks_true");
    Forest forest(call.graph, leaves, count);
    Vector<double> values(call.graph.arena);
    int64_t member = 0;
    for (int i = 0; i < count; ++i) {
      call.require(modes.integer(i) >= 0 && modes.integer(i) <= static_cast<int>(NodeMode::Member),
                   {modes.integer(i), " is no mode of a node"});
      const auto mode = static_cast<NodeMode>(modes.integer(i));
      values.clear();
      if (mode != NodeMode::Member) values.push_back(splits.real(i));
      // Each set ends with a NaN.
      while (mode == NodeMode::Member && member < members.size() &&
             !std::isnan(members.real(member++)))
        values.push_back(members.real(member - 1));
      forest.set(
          leaves + i,
          {mode, features[i], values, i < tracks_true.size() && tracks_true[i] != 0,
           number_of(true_ids[i], true_leaves[i]), number_of(false_ids[i], false_leaves[i])});
    }
    for (const int64_t root : call.integers("tree_roots")) forest.add_root(number_of(root, 0));
    call.require(forest.tree_count() > 0, {"it has no trees"});
    return forest;
  }
};

}  // namespace ops::ml

ONNX2LITE_DETAIL_END
