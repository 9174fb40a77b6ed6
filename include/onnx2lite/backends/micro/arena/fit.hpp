// Chooses the stretches to run in strips, so that a model fits an arena with the least more work.
#pragma once

#include "onnx2lite/backends/micro/arena/arena_size.hpp"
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
      if (strips::is_local(*nodes_[i])) slides_[i] = strips::row_slide_of(*nodes_[i]);
    }
    for (int last = 0; last < nodes_.size(); ++last) add_tilings(last);
  }

  /// Changes the graph if it then fits. Returns the plan that does, or else the smallest.
  ArenaPlan fit(uint64_t most, ArenaPlan least) {
    // The estimates leave out gaps and records, so ever lower peaks are tried. The second round
    // spares records rather than work.
    for (const int64_t work_per_byte : {16, 4096}) {
      for (int64_t peak = lifetimes_.peak(); peak > 0; peak -= peak / 32 + 1) {
        const Vector<const Tiling*> before = std::exchange(chosen_, cheapest(peak, work_per_byte));
        if (chosen_.empty() || same_elements(chosen_, before)) continue;
        const Span<Node* const> order = build();
        const ArenaPlan plan = plan_for(graph_, order);
        if (plan.size.needed() < least.size.needed()) least = plan;
        if (plan.size.needed() > most) continue;
        adopt(order);
        return plan;
      }
    }
    return least;
  }

 private:
  /// The nodes from `first` to `last`, in strips of one height.
  struct Tiling {
    int first;
    int last;
    int64_t height;  ///< Of a strip of the result.
    int64_t peak;
    strips::Estimate estimate;
  };

  strips::Stretch stretch(int first, int last) const {
    return {nodes_.from(first).first(last - first + 1), slides_.from(first).first(last - first + 1),
            lifetimes_.liveness};
  }

  /// The bytes that are alive between a node and the one before it.
  int64_t load_before(int position) const {
    const Lifetime* result = lifetimes_.of(nodes_[position]->output());
    return loads_[times_[position]] - (result->first == times_[position] ? result->bytes : 0);
  }

  void add_tilings(int last) {
    for (int first = last; first >= 0 && last - first < strips::Stretch::kLongest; --first) {
      const int last_read = lifetimes_.liveness.of(nodes_[first]->output()).last;
      const bool is_read_outside = first < last && last_read > times_[last];
      if (!strips::is_local(*nodes_[first]) || is_read_outside) return;
      const strips::Stretch part = stretch(first, last);
      const int64_t whole = micro_kernels::bytes_of(part.result());
      const int64_t joining =
          whole + (last + 1 < nodes_.size() ? load_before(last + 1) : loads_[times_.back() - 1]);
      const int64_t rows = part.result().dim(1).number();
      for (int64_t count = 2, previous = rows; count <= rows; count += 1 + count / 8) {
        const int64_t height = (rows + count - 1) / count;
        if (std::exchange(previous, height) == height) continue;
        const strips::Estimate estimate = part.estimate(height);
        const int64_t peak = std::max(joining, load_before(first) + whole + estimate.bytes);
        if (estimate.is_possible) tilings_.push_back({first, last, height, peak, estimate});
      }
    }
  }

  /// The tilings, last to first, that keep every node within a peak. None if there are none.
  Vector<const Tiling*> cheapest(int64_t peak, int64_t work_per_byte) const {
    // By the number of nodes that have run.
    const Span<int64_t> costs = graph_.arena.array(nodes_.size() + 1, INT64_MAX);
    const Span<const Tiling*> best = graph_.arena.array<const Tiling*>(costs.size());
    costs[0] = 0;
    const Tiling* tiling = tilings_.begin();
    for (int i = 0; i < nodes_.size(); ++i) {
      if (*std::max_element(&loads_[times_[i]], &loads_[times_[i + 1]]) <= peak)
        costs[i + 1] = costs[i];
      for (; tiling != tilings_.end() && tiling->last == i; ++tiling) {
        const int64_t cost = saturating_add(
            costs[tiling->first], tiling->estimate.work + work_per_byte * tiling->estimate.records);
        if (tiling->peak > peak || cost >= costs[i + 1]) continue;
        costs[i + 1] = cost;
        best[i + 1] = tiling;
      }
    }
    Vector<const Tiling*> list(graph_.arena);
    for (int done = nodes_.size(); done > 0 && costs.back() < INT64_MAX;
         done = best[done] ? best[done]->first : done - 1) {
      if (best[done]) list.push_back(best[done]);
    }
    return list;
  }

  /// The nodes with the chosen stretches in strips. The graph itself stays as it is.
  Span<Node* const> build() {
    Block& block = *graph_.arena.make(Block(graph_.arena));
    graph_.node_count = nodes_.size();
    int done = 0;
    emit_into(graph_, block, [&] {
      for (int i = chosen_.size(); i-- > 0; done = chosen_[i]->last + 1) {
        block.nodes.append(nodes_.first(chosen_[i]->first).from(done));
        graph_.builder.shared_nodes.clear();
        const strips::Stretch part = stretch(chosen_[i]->first, chosen_[i]->last);
        part.emit_strips(chosen_[i]->height).outputs[0] = part.result();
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
    for (int i = 0; i < chosen_.size(); ++i) count_pattern(graph_);
  }

  Graph& graph_;
  Span<Node* const> nodes_ = graph_.arena.copy(graph_.main.nodes);
  Lifetimes lifetimes_{graph_, nodes_};
  Span<const int64_t> loads_ = lifetimes_.loads;
  Vector<int> times_{graph_.arena};  ///< Of each node, and of the end.
  Span<Slide> slides_ = graph_.arena.array<Slide>(nodes_.size());
  Vector<Tiling> tilings_{graph_.arena};  ///< In the order of their last nodes.
  Vector<const Tiling*> chosen_{graph_.arena};
};

ONNX2LITE_DETAIL_END
