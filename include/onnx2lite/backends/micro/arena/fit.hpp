// Chooses the stretches to run in strips, so that a model fits an arena with the least more work.
#pragma once

#include "onnx2lite/backends/micro/arena/arena_size.hpp"
#include "onnx2lite/backends/micro/arena/strip_lifetimes.hpp"
#include "onnx2lite/backends/micro/arena/strips.hpp"

ONNX2LITE_DETAIL_BEGIN

class ArenaFitter {
 public:
  explicit ArenaFitter(Graph& graph) : graph_(graph) {
    for (const Liveness::Step& step : lifetimes_.liveness.steps) {
      if (step.node->block == &graph.main) times_.push_back(step.time);
    }
    times_.push_back(loads_.size() - 1);
    for (int i = 0; i < nodes_.size(); ++i) {
      if (strips::is_local(*nodes_[i])) add_layer(i);
    }
  }

  /// Changes the graph if it then fits. Returns the plan that does, or else the smallest. `whole`
  /// is the plan without strips.
  ArenaPlan fit(uint64_t most, const ArenaPlan& whole) {
    least_ = whole;
    const auto wanted = static_cast<int64_t>(most);
    const int64_t room = wanted - (size_of(whole) - whole.tensor_bytes);
    for (const int64_t work_per_byte : kWorkPerByte) {
      // Estimates leave out gaps and scratch, so after each miss the next must be lower.
      int64_t bound = room;
      int tries = 0;
      for_each_choice(room, work_per_byte, [&](const Choice& choice) {
        if (choice.bytes() > bound) return true;
        const int64_t excess = attempt(choice, wanted) - wanted;
        bound = choice.bytes() - excess / 2 - 1;
        return excess > 0 && ++tries < kMostTries;
      });
      if (size_of(least_) <= wanted) return least_;
    }
    // These do not depend on `most`, so the size that a refusal names is reached when asked for.
    Vector<Choice> choices(graph_.scratch);
    for_each_choice(INT64_MAX, kWorkPerByte[1], [&](const Choice& choice) {
      choices.push_back(choice);
      return true;
    });
    stable_sort(graph_.scratch, choices,
                [](const Choice& a, const Choice& b) { return a.bytes() < b.bytes(); });
    for (int i = 0; i < std::min(choices.size(), kMostTries) && size_of(least_) > wanted; ++i)
      attempt(choices[i], wanted);
    return least_;
  }

 private:
  /// What a byte of records weighs. The second round spares records rather than work.
  static constexpr int64_t kWorkPerByte[] = {16, 4096};
  /// A plan takes time and memory, so each round makes only a few.
  static constexpr int kMostTries = 8;

  /// The cheapest stretches that keep the tensors within a peak.
  struct Choice {
    int64_t peak;
    int64_t work_per_byte;
    int64_t records;

    int64_t bytes() const { return peak + records; }
  };

  /// The cheapest way to run the nodes before a position.
  struct Route {
    bool is_possible = false;
    int first = -1;  ///< Of the stretch that it ends in, if it does.
    strips::Cost cost;
  };

  static int64_t size_of(const ArenaPlan& plan) { return static_cast<int64_t>(plan.size.needed()); }

  void add_layer(int position) {
    const Node& node = *nodes_[position];
    layers_[position] = strips::layer_of(node);
    layers_[position].records = strips::kRecordBytes + micro_kernels::lasting_bytes(node, true);
    for (int k = 0; k < node.inputs.size(); ++k) {
      const Value x = node.inputs[k];
      if (!x || x->constant) continue;
      const LiveRange range = lifetimes_.liveness.of(x);
      strips::Image& operand = layers_[position].operands[k];
      operand.maker = static_cast<int>(std::upper_bound(times_.begin(), times_.end(), range.first) -
                                       times_.begin() - 1);
      operand.is_last_read = range.last == times_[position] && index_of(node.inputs, x) == k;
    }
  }

  strips::FittedStretch stretch(int first, int last) const {
    return {layers_.from(first).first(last - first + 1), first};
  }

  /// The bytes that are alive between a node and the one before it.
  int64_t load_before(int position) const {
    if (position == nodes_.size()) return loads_[times_.back() - 1];
    const Lifetime* result = lifetimes_.of(nodes_[position]->output());
    return loads_[times_[position]] - (result->first == times_[position] ? result->bytes : 0);
  }

  /// Tries ever lower peaks from `highest` down, until `visit` returns false or none can gain.
  void for_each_choice(int64_t highest, int64_t work_per_byte,
                       FunctionRef<bool(const Choice&)> visit) {
    int64_t least = INT64_MAX;
    bool is_lowest = false;
    for (int64_t peak = peak_ - 1, above = peak_; peak > 0 && !is_lowest;
         above = std::exchange(peak, peak - peak / 32 - 1)) {
      if (peak > highest) continue;
      is_lowest = !find_routes(peak, work_per_byte);
      if (is_lowest) peak = lowest_possible(peak, above, work_per_byte);
      if (is_lowest && (peak == above || !find_routes(peak, work_per_byte))) return;
      const Choice choice{peak, work_per_byte, routes_.back().cost.records};
      least = std::min(least, choice.bytes());
      if (choice.records > least || !visit(choice)) return;
    }
  }

  /// About the lowest peak above `low` that has a route, or else `high`.
  int64_t lowest_possible(int64_t low, int64_t high, int64_t work_per_byte) {
    constexpr int kHalvings = 8;
    for (int i = 0; i < kHalvings; ++i) {
      const int64_t middle = low + (high - low) / 2;
      (find_routes(middle, work_per_byte) ? high : low) = middle;
    }
    return high;
  }

  /// False if some node cannot be kept within the peak.
  bool find_routes(int64_t peak, int64_t work_per_byte) {
    routes_[0].is_possible = true;
    for (int last = 0; last < nodes_.size(); ++last) {
      const bool fits = *std::max_element(&loads_[times_[last]], &loads_[times_[last + 1]]) <= peak;
      routes_[last + 1] = {fits && routes_[last].is_possible, -1, routes_[last].cost};
      if (!layers_[last].node) continue;
      // The strips and the whole result are alive together.
      const int64_t joining =
          micro_kernels::bytes_of(nodes_[last]->output()) + load_before(last + 1);
      for (int first = last; joining <= peak && is_stretch(first, last); --first)
        consider(first, last, peak, work_per_byte);
    }
    return routes_.back().is_possible;
  }

  /// Given that the nodes after `first` are one.
  bool is_stretch(int first, int last) const {
    if (first < 0 || last - first >= strips::Stretch::kLongest || !layers_[first].node)
      return false;
    return first == last || lifetimes_.liveness.of(nodes_[first]->output()).last <= times_[last];
  }

  void consider(int first, int last, int64_t peak, int64_t work_per_byte) {
    // A result that is joined beside a tensor that waits, as for a residual ADD, tends to leave a
    // gap. So a stretch had better end where there is none.
    const int64_t result = micro_kernels::bytes_of(nodes_[last]->output());
    Route before = routes_[first];
    before.cost.work += work_per_byte * std::min(result, load_before(last + 1) - result);
    Route& best = routes_[last + 1];
    const auto beats_best = [&](strips::Cost cost) {
      return !best.is_possible ||
             (before.cost + cost).weighed(work_per_byte) < best.cost.weighed(work_per_byte);
    };
    if (!before.is_possible || !beats_best({})) return;
    const std::optional<strips::Cost> cost =
        stretch(first, last).cut(peak - load_before(first), [&](strips::Rows, strips::Cost so_far) {
          return so_far.records < peak_ && beats_best(so_far);
        });
    if (cost) best = {true, first, before.cost + *cost};
  }

  /// Returns the least size of the choice's arena, and adopts it if that is at most `most`.
  int64_t attempt(const Choice& choice, int64_t most) {
    find_routes(choice.peak, choice.work_per_byte);
    ends_.clear();
    for (int done = nodes_.size(); done > 0;) {
      if (routes_[done].first >= 0) ends_.push_back(done);
      done = routes_[done].first >= 0 ? routes_[done].first : done - 1;
    }
    // Strips that fill the peak to the brim may not pack into it. Thinner ones leave some slack.
    int64_t least = INT64_MAX;
    for (const int64_t slack : {int64_t{0}, choice.peak / 8, choice.peak / 3}) {
      const Span<Node* const> order = build(choice.peak, slack);
      const auto [plan, gaps] = plan_with_strips(order, choice.peak);
      if (size_of(plan) < size_of(least_)) least_ = plan;
      least = std::min(least, size_of(plan));
      if (least <= most) adopt(order);
      if (least <= most || gaps <= choice.peak / 256) break;
    }
    return least;
  }

  /// Also gives the bytes by which the tensors reach beyond the peak.
  std::pair<ArenaPlan, int64_t> plan_with_strips(Span<Node* const> order, int64_t peak) const {
    graph_.conversion.strips = graph_.arena.make(StripLifetimes{refine_for_strips, peak});
    const Lifetimes lifetimes(graph_, order);
    const ArenaPlan plan = plan_for(graph_, order, lifetimes);
    int64_t end = 0;
    for (const Lifetime* buffer : lifetimes.all)
      end = std::max(end, buffer->scratch ? 0 : buffer->end());
    return {plan, end - peak};
  }

  /// The nodes with the chosen stretches in strips, which stay up to `slack` below the peak. The
  /// graph itself stays as it is.
  Span<Node* const> build(int64_t peak, int64_t slack) {
    Block& block = *graph_.arena.make(Block(graph_.arena));
    graph_.node_count = nodes_.size();
    int done = 0;
    emit_into(graph_, block, [&] {
      for (int i = ends_.size(); i-- > 0; done = ends_[i]) {
        const int first = routes_[ends_[i]].first;
        block.nodes.append(nodes_.first(first).from(done));
        graph_.builder.shared_nodes.clear();
        const strips::FittedStretch part = stretch(first, ends_[i] - 1);
        const int64_t room = peak - load_before(first);
        const auto is_affordable = [&](strips::Rows, strips::Cost so_far) {
          return so_far.records < peak_;
        };
        int64_t spared = slack;
        while (spared > 0 && !part.cut(room - spared, is_affordable)) spared /= 2;
        part.emit_strips(room - spared).outputs[0] = part.result();
      }
    });
    block.nodes.append(nodes_.from(done));
    graph_.builder.work_for_no_node();
    return block.nodes;
  }

  void adopt(Span<Node* const> order) {
    graph_.main.nodes.clear();
    graph_.main.nodes.append(order);
    for (Node* node : order) {
      node->block = &graph_.main;
      for (const Value y : node->outputs) y->producer = node;
    }
    for (int i = 0; i < ends_.size(); ++i) count_pattern(graph_);
  }

  Graph& graph_;
  Span<Node* const> nodes_ = graph_.scratch.copy(graph_.main.nodes);
  Lifetimes lifetimes_{graph_, nodes_};
  Span<const int64_t> loads_ = lifetimes_.loads;
  Vector<int> times_{graph_.scratch};  ///< Of each node, and of the end.
  int64_t peak_ = lifetimes_.peak();
  Span<strips::Layer> layers_ = graph_.scratch.array<strips::Layer>(nodes_.size());
  Span<Route> routes_ = graph_.scratch.array<Route>(nodes_.size() + 1);  ///< By position.
  Vector<int> ends_{graph_.scratch};  ///< The position after each chosen stretch, the last first.
  ArenaPlan least_;
};

ONNX2LITE_DETAIL_END
