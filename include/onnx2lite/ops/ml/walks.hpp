// How samples go down a forest. Many walks take each step together, since operators have a high
// fixed cost. The rest of the time goes to GATHER, which costs as much for a number as for a row.
#pragma once

#include <numeric>

#include "onnx2lite/primitives/control_flow.hpp"
#include "onnx2lite/primitives/gather.hpp"
#include "onnx2lite/primitives/logic.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace classical {

/// Asks whether a column is at most a threshold. A leaf leads to itself.
struct Fork {
  int64_t column = 0;
  double threshold = 0;
  int if_yes = 0;
  int if_no = 0;
};

/// TFLite Micro gathers no integers.
inline Type type_of_nodes(const Graph& graph) {
  return KernelLimits(kGather, graph).takes(Type::Int32) ? Type::Int32 : Type::Float32;
}

/// The forks in the form that the runtime reads fastest.
class ForkTables {
 public:
  ForkTables(Graph& graph, Span<const Fork> forks, Type type) {
    // Floats hold no larger whole numbers.
    if (forks.size() >= 1 << 24) unsupported(graph, {"a forest may have up to 2^24 nodes"});
    const auto field = [&](int64_t node, int64_t index) {
      const Fork& fork = forks[node];
      if (index == kThreshold) return fork.threshold;
      return to_double(index == kColumn ? fork.column : index == kIfYes ? fork.if_yes : fork.if_no);
    };
    if (type == Type::Float32 && has_bitcast(graph)) {
      rows_ = tabulate(graph, Type::Int32, {forks.size(), kFields}, [&](int64_t i) {
        const double number = field(i / kFields, i % kFields);
        return i % kFields == kThreshold ? bits_as<int32_t>(static_cast<float>(number))
                                         : static_cast<int32_t>(number);
      });
      return;
    }
    lists_ = graph.scratch.array<Value>(kFields);
    for (int index = 0; index < kFields; ++index) {
      lists_[index] = tabulate(graph, index == kThreshold ? type : type_of_nodes(graph),
                               {forks.size()}, [&](int64_t node) { return field(node, index); });
    }
  }

  /// The nodes after `nodes`. For each, `starts` says where in `columns` its sample begins.
  Value step(Value nodes, Value columns, Value starts) const {
    // Slices would do, but the layout pass would drop their transpose and so double the time.
    const Span<const Value> fields =
        rows_
            ? equal_parts(transpose_matrices(gather(rows_, nodes, 0)), 0, kFields)
            : nodes.graph().scratch.map(lists_, [&](Value list) { return gather(list, nodes, 0); });
    // Reshaping floats would call XNNPACK at each level, so the columns take the fields' rank.
    const int rank = fields[kColumn].rank();
    const Value places = flatten(cast(fields[kColumn], Type::Int32)) + starts;
    const Value values = gather(with_rank(flatten(columns), rank), places, rank - 1);
    const Value passes = values <= bitcast(fields[kThreshold], columns.type());
    return flatten(cast(select(passes, fields[kIfYes], fields[kIfNo]), Type::Int32));
  }

 private:
  enum Field : uint8_t { kColumn, kThreshold, kIfYes, kIfNo, kFields };

  Value rows_;  ///< With the bits of the thresholds. Null if each field has a list instead.
  Span<Value> lists_;
};

/// A walk for each tree, and one for each part that is cut off a deep tree. The parts are walked at
/// the same time as their tops, so a tree that is deep and thin takes few levels.
class Walks {
 public:
  /// In `order`, each fork comes after all that lead to it.
  static Walks cheapest(Graph& graph, Span<const Fork> forks, Span<const int> order,
                        Span<const int> roots) {
    const Walks whole(graph, forks, order, roots, forks.size());
    const bool may_loop =
        whole.levels_ > kMostLevels && !graph.backend().has(Flaw::Missing, Builtin::While);
    // Each part takes as much memory as a tree.
    if (graph.backend().is_short_of_ram) return may_loop ? whole.as_loop() : whole;
    if (may_loop && forks.size() < kFewForks) {
      // In a loop no walk joins late, so few of them may be short.
      const Walks cut(graph, forks, order, roots, kLoopedLevels);
      if (int64_t{cut.walks_.size()} * kLoopedLevels <= 2 * cut.steps()) return cut.as_loop();
    }
    Walks best(graph, forks, order, roots, kMostLevels);
    // Cutting adds steps, which is all that counts in a large batch.
    const int64_t most_steps = 2 * best.steps();
    for (const int levels : {32, 24, 16, 12, 8, 6, 4}) {
      const Walks cut(graph, forks, order, roots, levels);
      if (cut.steps() <= most_steps && cut.cost() < best.cost()) best = cut;
    }
    return best;
  }

  /// The leaf that each row of `columns` reaches in each tree, as int32 [trees, samples].
  Value leaves_for(Value columns) const {
    const Span<const Fork> forks = forks_with_stand_ins();
    const ForkTables tables(*graph_, forks, columns.type());
    const Value row_starts = iota(*graph_, columns.dim(0)) * columns.dim(1);
    const bool is_folded = columns.is_constant() && levels_ <= kMostLevels;
    const Value ends = is_loop_ && !is_folded ? looped(tables, columns, row_starts)
                                              : unrolled(tables, columns, row_starts,
                                                         after_first_step(forks, columns));
    return followed_to_leaves(reshape(ends, {walks_.size(), columns.dim(0)}));
  }

 private:
  static constexpr int kMostLevels = 64;
  /// The operators of a deep forest with fewer forks would be much of its file.
  static constexpr int kFewForks = 4096;
  static constexpr int kLoopedLevels = 32;
  /// The fixed cost of a level's operators, and of those that let walks join, in steps of one walk.
  static constexpr int kCostOfLevel = 70;
  static constexpr int kCostOfJoining = 40;

  struct Walk {
    int start = 0;
    int levels = 0;
    int tree = -1;  ///< None for a part.
  };

  /// Cuts off each part that reaches `most_levels`, from the leaves upwards.
  Walks(Graph& graph, Span<const Fork> forks, Span<const int> order, Span<const int> roots,
        int most_levels)
      : graph_(&graph), forks_(forks), trees_(roots.size()) {
    const Span<int> levels = graph.scratch.array<int>(forks.size());
    const Span<int> cuts = graph.scratch.array<int>(forks.size());
    const Span<bool> is_cut = graph.scratch.array<bool>(forks.size());
    for (int i = order.size(); i-- > 0;) {
      const int node = order[i];
      for (const int next : {forks[node].if_yes, forks[node].if_no}) {
        if (next == node) continue;
        is_cut[next] = levels[next] == most_levels;
        levels[node] = std::max(levels[node], is_cut[next] ? 1 : levels[next] + 1);
        cuts[node] = std::max(cuts[node], cuts[next] + (is_cut[next] ? 1 : 0));
      }
    }
    Vector<Walk> walks(graph.scratch);
    for (const int root : roots) {
      walks.push_back({root, std::max(levels[root], 1), walks.size()});
      levels_ = std::max(levels_, walks.back().levels);
      most_cuts_ = std::max(most_cuts_, cuts[root]);
    }
    for (const int node : order) {
      if (!is_cut[node]) continue;
      walks.push_back({node, most_levels});
      levels_ = most_levels;
    }
    if (joins_late()) {
      stable_sort(graph.scratch, Span<Walk>(walks),
                  [](const Walk& a, const Walk& b) { return a.levels < b.levels; });
    }
    walks_ = walks;
  }

  Walks as_loop() const {
    Walks loop = *this;
    loop.is_loop_ = true;
    return loop;
  }

  /// It takes more operators, and each has its record in the arena.
  bool joins_late() const { return !graph_->backend().is_short_of_ram; }

  /// About how many levels it costs to link the parts.
  int links() const {
    int count = 0;
    while (most_cuts_ >> count > 0) ++count;
    return count;
  }
  int64_t steps() const {
    int64_t sum = int64_t{links()} * walks_.size();
    for (const Walk& walk : walks_) sum += walk.levels;
    return sum;
  }
  int64_t cost() const { return steps() + int64_t{kCostOfLevel} * (levels_ + links()); }

  /// All walks end together, so the short ones join late. `seconds` follow the first step.
  Value unrolled(const ForkTables& tables, Value columns, Value row_starts, Value seconds) const {
    Value nodes;
    int waiting = walks_.size();
    for (int left = levels_ - 1; left >= 0; --left) {
      if (const int first = joins_late() ? first_to_join(left, waiting) : 0; first < waiting) {
        const Value joining = flatten(slice_axis(seconds, 0, first, waiting - first));
        nodes = nodes ? concat({joining, nodes}, 0) : joining;
        waiting = first;
      }
      if (left > 0)
        nodes = tables.step(nodes, columns, tile(row_starts, {walks_.size() - waiting}));
    }
    return nodes;
  }

  /// A long loop ends once no walk moves.
  Value looped(const ForkTables& tables, Value columns, Value row_starts) const {
    const Value starts = tile(row_starts, {walks_.size()});
    const Value firsts = tabulate(*graph_, Type::Int32, {walks_.size(), 1},
                                  [&](int64_t i) { return walks_[i].start; });
    const Value nodes = flatten(broadcast_to(firsts, {walks_.size(), columns.dim(0)}));
    return emit_while(dim_scalar(*graph_, levels_), {}, {nodes}, [&](Value, Values state) {
      const Value next = tables.step(state[0], columns, starts);
      Iteration iteration{graph_->arena.array(1, next), {}, {}};
      if (levels_ > kMostLevels)
        iteration.keep_going = reduce_max(cast(not_equal(next, state[0]), Type::Float32), {0}) > 0;
      return iteration;
    })[0];
  }

  /// The walks that need all steps that are left, and those that would gain too little by waiting.
  int first_to_join(int left, int waiting) const {
    const auto saved_by_waiting = [&](int count) {
      return int64_t{count} * (left + 1 - walks_[count - 1].levels);
    };
    int first = waiting;
    if (first == 0 || saved_by_waiting(first) > 0) return first;
    while (first > 0 && saved_by_waiting(first) < kCostOfJoining) --first;
    return first;
  }

  /// After the forks comes a leaf for each walk, which stands in for the part that it takes.
  Span<const Fork> forks_with_stand_ins() const {
    if (most_cuts_ == 0) return forks_;
    const Span<int> replaced = graph_->scratch.array<int>(forks_.size());
    std::iota(replaced.begin(), replaced.end(), 0);
    Vector<Fork> forks(graph_->scratch);
    forks.append(forks_);
    for (const Walk& walk : walks_) {
      if (walk.tree < 0) replaced[walk.start] = forks.size();
      forks.push_back({0, 0, forks.size(), forks.size()});
    }
    for (Fork& fork : Span<Fork>(forks).first(forks_.size()))
      fork = {fork.column, fork.threshold, replaced[fork.if_yes], replaced[fork.if_no]};
    return forks;
  }

  /// [walks, samples]. All samples start at the same fork, so nothing is looked up for each.
  Value after_first_step(Span<const Fork> forks, Value columns) const {
    const auto list = [&](Type type, auto Fork::*field) {
      return tabulate(*graph_, type, {walks_.size(), 1},
                      [&](int64_t i) { return forks[walks_[i].start].*field; });
    };
    const Value values =
        gather(transpose_matrices(columns), flatten(list(Type::Int32, &Fork::column)), 0);
    const Value passes = cast(values <= list(columns.type(), &Fork::threshold), Type::Int32);
    const Value if_no = list(Type::Int32, &Fork::if_no);
    // A SELECT_V2 that broadcasts takes five times as long.
    return passes * (list(Type::Int32, &Fork::if_yes) - if_no) + if_no;
  }

  /// `ends` has a row for each walk. One that ended at a stand-in points to the end of that walk,
  /// which is a later one, and any other to itself. Each round doubles how far they point.
  Value followed_to_leaves(Value ends) const {
    const Span<int> walk_of_tree = graph_->scratch.array<int>(trees_);
    for (int i = 0; i < walks_.size(); ++i) {
      if (walks_[i].tree >= 0) walk_of_tree[walks_[i].tree] = i;
    }
    const Value trees = constant_list(*graph_, Type::Int32, walk_of_tree);
    if (most_cuts_ == 0) return gather(ends, trees, 0);
    const Value walk = maximum(ends - forks_.size(), positions_along(*graph_, ends.shape(), 0));
    const Value rows = walk * ends.dim(1);
    Value pointers = flatten(rows + iota(*graph_, ends.dim(1)));
    for (int reach = 1; reach < most_cuts_; reach *= 2) pointers = gather(pointers, pointers, 0);
    const Value lasts = gather(reshape(pointers, ends.shape()), trees, 0);
    return gather(flatten(ends), lasts, 0);
  }

  Graph* graph_;
  Span<const Fork> forks_;
  int trees_;
  /// If they join late, the shortest first. A part comes after those that lead to it.
  Span<const Walk> walks_;
  int levels_ = 0;
  int most_cuts_ = 0;  ///< Between a root and a leaf.
  bool is_loop_ = false;
};

}  // namespace classical

ONNX2LITE_DETAIL_END
