// The layout problem of a graph. Reshapes and transposes are only views of a *root*, the tensor
// that some other node made. Each making or reading of a root is a *terminal*, which has it in some
// order; a root costs one transpose for each order beyond the first. A *site* is a node or a port
// that can work in several orders, and sets those of its terminals.
#pragma once

#include "onnx2lite/analysis/layers.hpp"
#include "onnx2lite/ir/kernel_limits.hpp"
#include "onnx2lite/ir/node_axes.hpp"
#include "onnx2lite/ir/ports.hpp"
#include "onnx2lite/passes/layout/order.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace layout {

struct Root;
struct Site;

struct Terminal {
  Value value;  ///< The root or a view of it.
  Root* root = nullptr;
  Site* site = nullptr;   ///< Null if the order is fixed.
  Order order = nullptr;  ///< Of the root.
  Order proposed = nullptr;
  Terminal* next = nullptr;  ///< Of the same root.
  bool is_result = false;
  static constexpr int kMostTries = 6;
  int tried_count = 0;
  Order tried[kMostTries] = {};
};

struct Root {
  Terminal* terminals = nullptr;
  Terminal* maker = nullptr;
  int64_t weight = 0;
  Value tensor;  ///< What holds it in the new graph, in the maker's order.
  int flood = 0;
  int noted = 0;

  /// A pixel shuffle after a convolution needs no transpose, which makes it the better half of a
  /// tie.
  int64_t cost_of(Order order) const {
    const Value x = maker->value;
    return order && x.made_by(Builtin::Conv2D) && as_pixel_shuffle(*order, x.shape()) ? weight / 2
                                                                                      : weight;
  }
};

struct Site {
  Vector<Terminal*> terminals;
  const Node* node = nullptr;  ///< Null for a choice between ONNX's order and `alternative`.
  Order alternative = nullptr;
  const Pieces* pieces = nullptr;
  const Pieces* proposed = nullptr;
  int vertex = 0;
};

/// For each axis of a node, a length that is not 1 if any of its tensors has one.
inline Shape frame_of(const Node& node) {
  Shape frame = node.output().shape();
  for (int axis = 0; node.primitive->axes != AxisRule::Elementwise && axis < frame.size(); ++axis) {
    if (frame[axis] == 1) frame[axis] = node.data().dim(axis);
  }
  return frame;
}

/// The sizes of the pieces in a tensor that may be broadcast, reduced, cut or extended.
inline Shape sizes_in(const Pieces& pieces, Value x, int rank, int whole_axis) {
  const Shape shape = padded_to(x.shape(), rank);
  Shape sizes = pieces.sizes;
  for (int i = 0; i < sizes.size(); ++i) {
    const int axis = pieces.axes[i];
    if (shape[axis] == 1 || axis == whole_axis || pieces.count_on(axis) == 1)
      sizes[i] = index_of(pieces.axes, axis) == i ? shape[axis] : 1;
  }
  return sizes;
}

class Plan {
 public:
  explicit Plan(Graph& target) : graph(target) {
    add_ports();
    add_nodes(graph.main);
    for (int i = 0; i < outputs.size(); ++i) join_port(outputs[i], graph.main.outputs[i], false);
  }

  /// An input or output of the model.
  struct PortPlan {
    Site* site = nullptr;
    bool is_forced_last = false;

    bool is_last() const { return is_forced_last || (site && !site->pieces->is_in_onnx_order()); }
  };

  Graph& graph;
  Orders orders{graph.scratch};
  Vector<Root*> roots{graph.scratch};
  Vector<Site*> sites{graph.scratch};
  Span<PortPlan> inputs;
  Span<PortPlan> outputs;

  static Axes last_permutation(Value x) {
    return x.rank() < 3 ? all_axes(x.rank()) : moving_axis(x.rank(), 1, x.rank() - 1);
  }

  static Axes matrix_permutation(Value x) {
    return moving_axis(x.rank(), x.rank() - 1, x.rank() - 2);
  }

  Root* root_of(Value x) const { return entries_[x->id].root; }
  bool is_view(Value x) const { return entries_[x->id].depth > 0; }
  Site* site_of(const Node& node) const { return entries_[node.output()->id].site; }

  std::optional<Order> to_root(Value x, std::optional<Order> order) {
    for (; order && is_view(x); x = x->producer->data()) {
      if (x.made_by(Builtin::Transpose))
        order = orders.transposed(*order, x.shape(), inverse(axes_in(x->producer->permutation())));
    }
    return order;
  }

  std::optional<Order> from_root(Value x, Order order) {
    if (!is_view(x)) return order;
    const Value source = x->producer->data();
    const std::optional<Order> inner = from_root(source, order);
    return inner && x.made_by(Builtin::Transpose)
               ? orders.transposed(*inner, source.shape(), axes_in(x->producer->permutation()))
               : inner;
  }

  /// The order in which a site that works on `pieces` has one of its tensors.
  Order order_in(const Site& site, const Pieces& pieces, Value x, bool is_result) {
    const int rank = site.node ? site.node->output().rank() : x.rank();
    const bool has_new_last_axis =
        is_result && site.node && site.node->primitive->axes == AxisRule::LastAxis;
    return orders.of(sizes_in(pieces, x, rank, has_new_last_axis ? rank - 1 : -1), pieces.memory);
  }

  /// Proposes that the terminal's site work so as to have the root in this order. False if it
  /// cannot.
  bool propose(const Terminal& terminal, Order order) {
    Site& site = *terminal.site;
    const std::optional<Order> seen = from_root(terminal.value, order);
    if (!seen || (!site.node && *seen && *seen != site.alternative)) return false;
    const Shape shape = site.node ? padded_to(terminal.value.shape(), site.node->output().rank())
                                  : terminal.value.shape();
    const std::optional<Pieces> pieces = cut(*seen, shape);
    if (!pieces || (site.node && !can_work_on(*site.node, *pieces, terminal.is_result)))
      return false;
    for (Terminal* other : site.terminals) {
      const std::optional<Order> needed =
          to_root(other->value, order_in(site, *pieces, other->value, other->is_result));
      if (!needed) return false;
      other->proposed = *needed;
    }
    site.proposed = orders.kept(*pieces);
    return true;
  }

  static void adopt(Site& site) {
    site.pieces = std::exchange(site.proposed, nullptr);
    for (Terminal* terminal : site.terminals) terminal->order = terminal->proposed;
  }

 private:
  struct Entry {
    Root* root = nullptr;
    Site* site = nullptr;  ///< Of the node that makes it.
    int depth = 0;         ///< How many views lie between it and the root.
  };

  static bool follows(const Node& node) {
    const AxisRule rule = node.primitive->axes;
    const bool is_table_lookup = rule == AxisRule::Lookup && node.data()->constant;
    if (rule == AxisRule::Fixed || is_rearrangement(node) || is_table_lookup) return false;
    const Shape frame = frame_of(node);
    return product(frame) != 1 && node.data().size() != 0 &&
           all_of(worked_axes(node), [&](int axis) { return frame[axis] != 1; });
  }

  bool can_work_on(const Node& node, const Pieces& pieces, bool is_from_result) const {
    const Shape frame = frame_of(node);
    const int last = frame.size() - 1;
    const AxisRule rule = node.primitive->axes;
    // The weights of a product take up any order of the axis that it sums over.
    const bool may_split =
        node.has(Trait::kReduces) ||
        (node.is(Builtin::FullyConnected) && node.weights().is_constant() && !is_from_result);
    const Axes worked = worked_axes(node);
    for (int axis = 0; axis <= last; ++axis) {
      const int count = pieces.count_on(axis);
      if (count == 0 && frame[axis] != 1) return false;
      if (count <= 1) continue;
      if (contains(worked, axis) && !may_split) return false;
      const auto is_unsure = [&](Value x) {
        const Dim length = padded_to(x.shape(), last + 1)[axis];
        return length != 1 && length != frame[axis];
      };
      if (has_node_axes(node, 1) && any_of(node.inputs, is_unsure)) return false;
    }
    const Axes trailing = pieces.memory.from(pieces.memory.size() - pieces.count_on(last));
    if (rule == AxisRule::LastAxis &&
        any_of(trailing, [&](int piece) { return pieces.axes[piece] != last; }))
      return false;
    // Beyond 5 axes the builtins fall back on slow loops.
    const int most = std::clamp(rank_limit(node), 4, 5);
    // Legalization merges the axes that a node which only moves data does not work on.
    const bool is_any_rank = node.has(Trait::kMovesData) && worked.size() == 1;
    return pieces.sizes.size() <= (is_any_rank ? 8 : most) || pieces.is_in_onnx_order();
  }

  /// About the bytes that a transpose moves, and something for being an operator at all.
  static int64_t weight_of(Value x) {
    constexpr int64_t kTypicalOpenSize = 32;
    constexpr int64_t kHeaviest = int64_t{1} << 36;
    const int64_t bytes =
        saturating_multiply(known_size(x.shape(), kTypicalOpenSize), size_of(x.type()));
    return std::min(bytes, kHeaviest) + 256;
  }

  Terminal* add_terminal(Value x, Site* site, bool is_result, Order order = nullptr) {
    if (is_result) {
      entries_[x->id].root = graph.scratch.make(Root{});
      roots.push_back(root_of(x));
    }
    Root& root = *root_of(x);
    Terminal* terminal = graph.scratch.make(
        Terminal{x, &root, site, *to_root(x, order), nullptr, root.terminals, is_result});
    if (is_result) {
      root.maker = terminal;
      root.weight = weight_of(x);
    }
    root.terminals = terminal;
    return terminal;
  }

  void add_fixed(Span<const Value> values, bool are_results) {
    for (const Value x : values) {
      if (x && !x->constant) add_terminal(x, nullptr, are_results);
    }
  }

  Site* add_site(const Node* node, const Shape& frame) {
    const Pieces* pieces = orders.kept(*cut(nullptr, frame));
    sites.push_back(
        graph.scratch.make(Site{Vector<Terminal*>(graph.scratch), node, nullptr, pieces}));
    return sites.back();
  }

  void attach(Site& site, Value x, bool is_result) {
    site.terminals.push_back(add_terminal(x, &site, is_result));
  }

  Site* add_choice(Value x, const Axes& permutation) {
    Site* site = add_site(nullptr, x.shape());
    site->alternative = orders.of(x.shape(), permutation);
    return site;
  }

  Span<PortPlan> plan_ports(Span<const Value> values, Span<const Port> ports) {
    const Span<PortPlan> plans = graph.scratch.array<PortPlan>(ports.size());
    for (int i = 0; i < plans.size(); ++i) {
      const Value x = values[i];
      if (x.rank() < 3 || x.size() == 0) continue;
      if (ports[i].has_settled_layout) {
        plans[i].is_forced_last = ports[i].is_channels_last;
      } else if (const Layout* forced = setting_for(graph.options().layouts, ports[i].name)) {
        plans[i].is_forced_last = *forced == Layout::ChannelsLast;
      } else if (graph.options().io_layout == Layout::ChannelsLast) {
        plans[i].site = add_choice(x, last_permutation(x));
      }
    }
    return plans;
  }

  void join_port(const PortPlan& port, Value x, bool is_input) {
    if (x->constant) return;
    if (port.site) return attach(*port.site, x, is_input);
    const Order order = port.is_forced_last ? orders.of(x.shape(), last_permutation(x)) : nullptr;
    add_terminal(x, nullptr, is_input, is_input || to_root(x, order) ? order : nullptr);
  }

  void add_ports() {
    outputs = plan_ports(graph.main.outputs, graph.output_ports);
    inputs = plan_ports(graph.main.inputs, graph.input_ports);
    for (const State& state : states_of(graph)) {
      if (setting_for(graph.options().layouts, graph.output_ports[state.output].name))
        inputs[state.input] = outputs[state.output];
      outputs[state.output] = inputs[state.input];
    }
    for (int i = 0; i < inputs.size(); ++i) join_port(inputs[i], graph.main.inputs[i], true);
  }

  bool add_view(const Node& node) {
    constexpr int kDeepestView = 12;
    const Value x = node.input(0);
    const Value y = node.output();
    if (!is_rearrangement(node) || x->constant || x.size() != y.size() || x.size() == 0)
      return false;
    entries_[y->id] = {root_of(x), nullptr, entries_[x->id].depth + 1};
    if (entries_[y->id].depth > kDeepestView || !to_root(y, nullptr)) entries_[y->id] = {};
    return is_view(y);
  }

  /// A node starts out in the order of an operand, so that transposes come as late as they can.
  void add_follower(const Node& node) {
    Site& site = *add_site(&node, frame_of(node));
    entries_[node.output()->id].site = &site;
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (has_node_axes(node, i) && !node.inputs[i]->constant) {
        attach(site, node.inputs[i], false);
      } else {
        add_fixed({node.inputs[i]}, false);
      }
    }
    for (const Value y : node.outputs) attach(site, y, true);
    for (const Terminal* terminal : site.terminals) {
      if (terminal->is_result || terminal->order == terminal->root->maker->order) {
        if (terminal->value.size() == product(frame_of(node))) return;
      } else if (propose(*terminal, terminal->root->maker->order)) {
        return adopt(site);
      }
    }
  }

  void add_nodes(const Block& block) {
    for (int i = 0; i < block.nodes.size(); ++i) {
      const Node* node = read_ahead(block.nodes, i);
      if (add_view(*node)) continue;
      if (follows(*node)) {
        add_follower(*node);
        continue;
      }
      const Value b = node->is(Builtin::BatchMatMul) ? node->rhs() : Value();
      if (b && !b->constant && b.size() != 0) {
        add_fixed({node->lhs()}, false);
        Site* choice = add_choice(b, matrix_permutation(b));
        entries_[node->output()->id].site = choice;
        attach(*choice, b, false);
      } else {
        add_fixed(node->inputs, false);
      }
      for (const Block* body : node->bodies) {
        add_fixed(body->inputs, true);
        add_nodes(*body);
        add_fixed(body->outputs, false);
      }
      add_fixed(node->outputs, true);
    }
  }

  Span<Entry> entries_ = graph.scratch.array<Entry>(graph.tensor_count);  ///< By tensor id.
};

}  // namespace layout
ONNX2LITE_DETAIL_END
