// Lowers the cost of a plan. An order floods from a root through the sites that can take it, and a
// minimum cut decides which of them do.
#pragma once

#include "onnx2lite/passes/layout/plan.hpp"
#include "onnx2lite/support/min_cut.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace layout {

class Search {
 public:
  explicit Search(Plan& plan) : plan_(plan) {}

  void run() {
    constexpr int kMostRounds = 48;
    bool has_gained = false;
    for (int round = 0; round < kMostRounds; ++round) {
      if (propose_everywhere()) {
        has_gained |= decide();
      } else if (std::exchange(has_gained, false)) {
        forget_tries();
      } else {
        return;
      }
    }
  }

 private:
  struct Wave {
    Root* root;
    Order order;
  };

  static bool has_tried(const Terminal& terminal, Order order) {
    return terminal.tried_count == Terminal::kMostTries ||
           contains(Span<const Order>(terminal.tried, terminal.tried_count), order);
  }

  static void note_try(Terminal& terminal, Order order) {
    if (!has_tried(terminal, order)) terminal.tried[terminal.tried_count++] = order;
  }

  void forget_tries() {
    for (Site* site : plan_.sites) {
      for (Terminal* terminal : site->terminals) terminal->tried_count = 0;
    }
  }

  /// Floods of one round stay apart, so that each is a choice between two states.
  void flood(Root& start, Order order) {
    const int first = proposed_.size();
    ++flood_;
    queue_.clear();
    queue_.push_back({&start, order});
    for (int i = 0; i < queue_.size(); ++i) {
      const Wave wave = queue_[i];
      Root& root = *wave.root;
      if (root.flood >= first_flood_ && root.flood != flood_) {
        while (proposed_.size() > first) proposed_.pop_back()->proposed = nullptr;
        return;
      }
      if (std::exchange(root.flood, flood_) == flood_) continue;
      for (Terminal* terminal = root.terminals; terminal; terminal = terminal->next) {
        if (!terminal->site || terminal->site->proposed || terminal->order == wave.order ||
            !plan_.propose(*terminal, wave.order))
          continue;
        proposed_.push_back(terminal->site);
        for (const Terminal* other : terminal->site->terminals) {
          if (other->proposed != other->order) queue_.push_back({other->root, other->proposed});
        }
      }
    }
    for (const Wave& wave : queue_) {
      if (std::exchange(wave.root->noted, flood_) == flood_) continue;
      for (Terminal* terminal = wave.root->terminals; terminal; terminal = terminal->next)
        note_try(*terminal, wave.order);
    }
  }

  void add_order(Order order) {
    if (!contains(orders_, order)) orders_.push_back(order);
  }

  /// The different orders of a root's terminals.
  void collect_orders(const Root& root, bool with_proposals) {
    orders_.clear();
    for (const Terminal* terminal = root.terminals; terminal; terminal = terminal->next) {
      add_order(terminal->order);
      if (with_proposals) add_order(next_order(*terminal));
    }
  }

  bool propose_everywhere() {
    proposed_.clear();
    first_flood_ = flood_ + 1;
    for (Root* root : plan_.roots) {
      collect_orders(*root, false);
      for (const Terminal* t = root->terminals; t && orders_.size() > 1; t = t->next) {
        if (!t->site || !t->site->alternative) continue;
        if (const auto other = plan_.to_root(t->value, t->site->alternative)) add_order(*other);
      }
      for (const Order order : orders_) {
        bool is_new = false;
        for (const Terminal* t = root->terminals; t; t = t->next)
          is_new |= t->site && t->order != order && !has_tried(*t, order);
        if (is_new && root->flood < first_flood_) flood(*root, order);
      }
    }
    return flood_ >= first_flood_;
  }

  static Order next_order(const Terminal& terminal) {
    return terminal.site && terminal.site->proposed ? terminal.proposed : terminal.order;
  }

  /// An order costs if any terminal keeps it, or any adopts it. Adopting is the sink's side.
  void add_cost(const Root& root, Order order) {
    for (const Terminal* t = root.terminals; t; t = t->next) {
      if (t->order == order && next_order(*t) == order) return;
    }
    const int kept = cut_.add_vertex();
    const int adopted = cut_.add_vertex();
    cut_.add_edge(kept, MinCut::kSink, root.cost_of(order));
    cut_.add_edge(MinCut::kSource, adopted, root.cost_of(order));
    for (const Terminal* t = root.terminals; t; t = t->next) {
      if (t->order == order) cut_.add_edge(t->site->vertex, kept, MinCut::kUncuttable);
      if (next_order(*t) == order) cut_.add_edge(adopted, t->site->vertex, MinCut::kUncuttable);
    }
  }

  bool decide() {
    cut_.clear();
    for (Site* site : proposed_) site->vertex = cut_.add_vertex();
    for (const Root* root : plan_.roots) {
      if (root->flood < first_flood_) continue;
      collect_orders(*root, true);
      for (const Order order : orders_) add_cost(*root, order);
    }
    cut_.solve();
    bool has_gained = false;
    for (Site* site : proposed_) {
      if (cut_.is_with_sink(site->vertex)) {
        Plan::adopt(*site);
        has_gained = true;
      }
      site->proposed = nullptr;
    }
    return has_gained;
  }

  Plan& plan_;
  MinCut cut_{plan_.graph.scratch};
  Vector<Site*> proposed_{plan_.graph.scratch};
  Vector<Wave> queue_{plan_.graph.scratch};
  Vector<Order> orders_{plan_.graph.scratch};
  int flood_ = 0;
  int first_flood_ = 1;
};

}  // namespace layout
ONNX2LITE_DETAIL_END
