// Emits the graph again in the orders that a plan chose.
#pragma once

#include "onnx2lite/passes/layout/plan.hpp"
#include "onnx2lite/primitives/reduce.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace layout {

class Rebuilder {
 public:
  explicit Rebuilder(Plan& plan) : plan_(plan), graph_(plan.graph) {}

  void run() {
    graph_.builder.shared_nodes.clear();
    for (int i = 0; i < plan_.inputs.size(); ++i) {
      const Value x = graph_.main.inputs[i];
      const bool is_last = plan_.inputs[i].is_last();
      graph_.input_ports[i].is_channels_last = is_last;
      plan_.root_of(x)->tensor =
          is_last ? renew_input(graph_, i, *x, Plan::last_permutation(x)) : x;
    }
    rebuild(graph_.main);
    for (int i = 0; i < plan_.outputs.size(); ++i) {
      Value& y = graph_.main.outputs[i];
      const bool is_last = plan_.outputs[i].is_last();
      graph_.output_ports[i].is_channels_last = is_last;
      y = permuted(y, is_last ? Plan::last_permutation(y) : all_axes(y.rank()));
    }
    prune(graph_);
  }

 private:
  /// The new tensor for an old value, in an order that is told for that value.
  Value fetch(Value x, Order order, const Shape& shape) {
    if (x->constant) return reorder(x, nullptr, order, shape);
    const Root& root = *plan_.root_of(x);
    const std::optional<Order> needed = plan_.to_root(x, order);
    if (!needed) return reorder(fetch(x), nullptr, order, shape);
    const int known = graph_.builder.block->nodes.size();
    const Value result = reorder(root.tensor, root.maker->order, *needed, shape);
    for (Node* added : Span<Node*>(graph_.builder.block->nodes).from(known)) {
      if (!added->origin) added->origin = x->producer ? x->producer->origin : nullptr;
      if (added->is(Builtin::Transpose)) added->reason = why_transposed(root);
    }
    return result;
  }

  Value fetch(Value x) { return !x || x->constant ? x : fetch(x, nullptr, x.shape()); }

  Value permuted(Value x, const Axes& permutation) {
    return fetch(x, x.size() == 0 ? nullptr : plan_.orders.of(x.shape(), permutation),
                 pick(x.shape(), permutation));
  }

  const char* why_transposed(const Root& root) const {
    if (!kExplains) return "layout";
    if (!root.tensor->producer)
      return "the input has another layout than its readers; see --io-layout";
    return graph_.builder.origin
               ? "no order suits both the operator before it and the one after"
               : "the output has another layout than the operator that makes it; see --io-layout";
  }

  /// Names the root after the first ONNX value that it holds.
  void label(Value x) {
    const Root& root = *plan_.root_of(x);
    if (!x->label || root.tensor->label || !root.tensor->producer) return;
    const std::optional<Order> order = plan_.from_root(x, root.maker->order);
    if (!order) return;
    Label label = *x->label;
    if (const Order moved = *order) {
      label.factors = graph_.arena.copy(pick(moved->shape, moved->permutation));
      label.order = graph_.arena.copy(inverse(moved->permutation));
    }
    root.tensor->label = graph_.arena.make(label);
  }

  /// The piece at each axis of the new tensors, or -1 for an axis of length 1. It goes by the shape
  /// in which `x` is at hand, so that it needs no reshape.
  static std::optional<Axes> slots_like(const Shape& at_hand, const Axes& memory,
                                        const Shape& sizes) {
    Axes slots;
    int next = 0;
    for (const Dim dim : at_hand) {
      while (next < memory.size() && dim != 1 && sizes[memory[next]] == 1)
        slots.push_back(memory[next++]);
      const bool matches = next < memory.size() && sizes[memory[next]] == dim;
      if (!matches && dim != 1) return {};
      slots.push_back(matches ? memory[next++] : -1);
    }
    return slots + memory.from(next);
  }

  Axes choose_slots(const Site& site, int whole_axis) const {
    const Pieces& pieces = *site.pieces;
    const int rank = site.node->output().rank();
    Axes memory;
    for (const int piece : pieces.memory) {
      if (pieces.axes[piece] != whole_axis || index_of(pieces.axes, whole_axis) == piece)
        memory.push_back(piece);
    }
    const int most = std::max(rank, 4);
    for (const bool must_be_whole : {true, false}) {
      for (const Terminal* terminal : site.terminals) {
        const Value x = terminal->value;
        if (terminal->is_result || terminal->order != terminal->root->maker->order ||
            (must_be_whole && x.size() != product(frame_of(*site.node))))
          continue;
        const std::optional<Axes> slots = slots_like(terminal->root->tensor.shape(), memory,
                                                     sizes_in(pieces, x, rank, whole_axis));
        if (slots && slots->size() <= std::max(most, memory.size()) &&
            (whole_axis < 0 || slots->back() >= 0))
          return *slots;
      }
    }
    const bool is_plain = pieces.is_in_onnx_order();
    for (int axis = 0; axis < rank && memory.size() < rank; ++axis) {
      if (pieces.count_on(axis) == 0)
        memory = memory.inserted(is_plain ? std::min(axis, memory.size()) : 0, -1);
    }
    return memory;
  }

  /// Where nothing is broadcast but single numbers, any shape will do.
  Value emit_as_at_hand(const Site& site) {
    const Node& node = *site.node;
    if (node.primitive->axes != AxisRule::Elementwise) return {};
    Value model;
    for (const Terminal* terminal : site.terminals) {
      const bool is_whole = !terminal->is_result && terminal->value.size() == node.output().size();
      if (!is_whole || terminal->order != terminal->root->maker->order) continue;
      // XNNPACK can merge open axes, but not part them again.
      const Value x = terminal->root->tensor;
      if (!model || count_open(x.shape()) > count_open(model.shape())) model = x;
    }
    const auto is_broadcast = [&](Value x) { return x.size() != 1 && x.size() != model.size(); };
    if (!model || model.rank() > 4 || any_of(node.inputs, is_broadcast)) return {};
    const Span<Value> inputs = graph_.arena.map(node.inputs, [&](Value x) {
      if (x.size() != 1)
        return fetch(x, plan_.order_in(site, *site.pieces, x, false), model.shape());
      return fetch(x, nullptr, x.rank() == 0 || x->constant ? Shape() : ones(model.rank()));
    });
    return emit_like(node, inputs, shaped_like(node.output(), model.shape()));
  }

  Span<Value> emit_follower(const Site& site) {
    if (const Value result = emit_as_at_hand(site)) return graph_.arena.array(1, result);
    const Node& node = *site.node;
    const Pieces& pieces = *site.pieces;
    const int rank = node.output().rank();
    const int whole_axis = node.primitive->axes == AxisRule::LastAxis ? rank - 1 : -1;
    const Axes slots = choose_slots(site, whole_axis);
    const auto shape_for = [&](Value x) {
      const Shape sizes = sizes_in(pieces, x, rank, whole_axis);
      Shape shape;
      for (const int slot : slots) shape.push_back(slot < 0 ? 1 : sizes[slot]);
      return shape;
    };
    const Span<Value> inputs = graph_.arena.copy(node.inputs);
    const bool has_live_operand = any_of(inputs, [](Value x) { return x && !x->constant; });
    for (int i = 0; i < inputs.size(); ++i) {
      if (!has_node_axes(node, i)) {
        inputs[i] = fetch(inputs[i]);
        continue;
      }
      Shape shape = shape_for(inputs[i]);
      const bool may_be_short =
          inputs[i]->constant && has_live_operand && node.has(Trait::kBroadcasts);
      while (may_be_short && !shape.empty() && shape[0] == 1) shape = shape.from(1);
      inputs[i] = fetch(inputs[i], plan_.order_in(site, pieces, inputs[i], false), shape);
    }
    if (const int count = pieces.count_on(whole_axis); count > 1) {
      const int first = pieces.sizes.size() - count;
      Axes memory{0};
      for (const int piece : pieces.memory.from(first)) memory.push_back(1 + piece - first);
      const Shape& shape = inputs[1].shape();
      inputs[1] = reshape(
          transpose(reshape(inputs[1], shape.first(1) + pieces.sizes.from(first)), memory), shape);
    }
    Axes sources;
    for (const int slot : slots) sources.push_back(slot < 0 ? -1 : pieces.axes[slot]);
    return emit_rearranged(node, inputs, sources, shape_for(node.output()));
  }

  void keep(Node& node, const Site* choice) {
    for (int i = 0; i < node.inputs.size(); ++i) {
      Value& x = node.inputs[i];
      const bool is_swapped = choice && i == 1 && !choice->pieces->is_in_onnx_order();
      x = is_swapped ? permuted(x, Plan::matrix_permutation(x)) : fetch(x);
      if (is_swapped) set_option(node, option::kAdjY, true);
    }
    for (Block* body : node.bodies) {
      for (const Value x : body->inputs) plan_.root_of(x)->tensor = x;
      rebuild(*body);
      emit_into(graph_, *body, [&] {
        for (Value& y : body->outputs) y = fetch(y);
      });
    }
    graph_.builder.block->nodes.push_back(&node);
  }

  void rebuild(Block& block) {
    const Vector<Node*> nodes = std::exchange(block.nodes, Vector<Node*>(graph_.arena));
    emit_into(graph_, block, [&] {
      for (int position = 0; position < nodes.size(); ++position) {
        Node* node = read_ahead(nodes, position);
        graph_.builder.work_for(*node);
        const Site* site = plan_.site_of(*node);
        const bool is_view = plan_.is_view(node->output());
        const bool follows = site && site->node;
        if (!is_view && !follows) keep(*node, site);
        const Span<Value> results = follows ? emit_follower(*site) : node->outputs;
        for (int i = 0; i < results.size(); ++i) {
          const Value y = node->outputs[i];
          if (!is_view) plan_.root_of(y)->tensor = results[i];
          label(y);
          if (y->defines_symbols && (is_view || follows)) redirect(y, fetch(y));
        }
      }
    });
    graph_.builder.work_for_no_node();
  }

  Plan& plan_;
  Graph& graph_;
};

}  // namespace layout
ONNX2LITE_DETAIL_END
