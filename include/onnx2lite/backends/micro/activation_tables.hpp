// The int8 LOGISTIC and TANH of TFLite Micro work out a series for each element
// (reference/integer_ops/logistic.h), and CMSIS-NN replaces neither. A table of their 256 results
// is several times as quick. Its positions are int32, so it is used where the arena has room.
#pragma once

#include "onnx2lite/backends/micro/arena/plan_arena.hpp"
#include "onnx2lite/backends/micro/int8_arithmetic.hpp"
#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace activation_tables {

/// Below this, the three operators of a lookup cost more than they save.
inline constexpr int64_t kFewestElements = 8;
/// How far a lookup may raise the peak of the tensors, unless Options::max_arena leaves more.
inline constexpr int64_t kSpareBytes = 2048;
inline constexpr int kLongestChain = 12;

/// A GATHER from a list. The result has the shape of the positions, which spares two reshapes.
inline constexpr Primitive kLookup = kGather.with_axes(AxisRule::Fixed);

/// Nodes in a row that compute an elementwise function of one tensor, such as x * sigmoid(x).
struct Chain {
  Value source() const {
    const Node& first = *nodes[0];
    return first.lhs()->constant ? first.inputs.back() : first.lhs();
  }
  Value result() const { return nodes.back()->output(); }

  /// The position of the node that makes `x`, or -1.
  int maker_of(Value x) const {
    for (int i = 0; i < nodes.size(); ++i) {
      if (nodes[i]->output() == x) return i;
    }
    return -1;
  }

  /// Whether the last node keeps it such a function.
  bool takes_last_node() const {
    const Node& node = *nodes.back();
    if (!micro::has_int8_formula(node)) return false;
    const auto is_known = [&](Value x) {
      return x->constant ? uniform_number(x).has_value() : x == source() || maker_of(x) >= 0;
    };
    return node.output().shape() == source().shape() && all_of(node.inputs, is_known);
  }

  /// To the bit as the kernels, so that no result depends on the room that the arena has.
  int64_t result_for(int64_t integer) const {
    int64_t results[kLongestChain] = {};
    const auto integer_of = [&](Value x) {
      if (x->constant) return truncate(*uniform_number(x));
      return x == source() ? integer : results[maker_of(x)];
    };
    for (int i = 0; i < nodes.size(); ++i) results[i] = micro::int8_result(*nodes[i], integer_of);
    return results[nodes.size() - 1];
  }

  Span<Node* const> nodes;
};

/// A tensor is looked up in so many equal parts of an axis, one after the other.
struct Parts {
  int count = 1;
  int axis = 0;
};

/// The fewest parts whose tensors take at most `room` bytes.
inline std::optional<Parts> parts_within(Value x, int64_t room) {
  const int64_t bytes = micro_kernels::bytes_of(x);
  if (5 * bytes <= room) return Parts{};
  for (int count = 2; count <= x.graph().backend().most_joined_tensors; ++count) {
    // The positions of one part live beside all parts, and so does the whole at both ends.
    if (bytes + std::max(bytes, 4 * bytes / count) > room) continue;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis).number() % count == 0) return Parts{count, axis};
    }
  }
  return {};
}

/// Replaces chains in a finished graph, and can put them back.
class Replacer {
 public:
  /// No lookup takes the tensors beyond their peak by more than `spare_bytes`.
  Replacer(Graph& graph, int64_t spare_bytes)
      : graph_(graph), ceiling_(lifetimes_.peak() + spare_bytes) {}

  /// Whether it changed anything.
  bool run() {
    visit(graph_.main);
    graph_.builder.work_for_no_node();
    return !originals_.empty();
  }

  void undo() const {
    for (const Original& original : originals_) {
      original.block->nodes = original.nodes;
      for (Node* node : original.nodes) {
        for (const Value y : node->outputs) y->producer = node;
      }
    }
  }

 private:
  struct Original {
    Block* block;
    Vector<Node*> nodes;
  };

  int time_of(const Node& node) const { return lifetimes_.liveness.of(node.output()).first; }

  /// The longest chain at the start of `nodes` with a LOGISTIC or TANH, and one result. It may be
  /// empty.
  Chain chain_at(Span<Node* const> nodes) const {
    Chain longest;
    int last_read = 0;
    for (int count = 1; count <= std::min(nodes.size(), kLongestChain); ++count) {
      const Chain chain{nodes.first(count)};
      if (!chain.takes_last_node()) break;
      const bool has_one_result = last_read <= time_of(*nodes[count - 1]);
      if (has_one_result &&
          any_of(chain.nodes, [](const Node* node) { return micro::is_int8_sigmoid(*node); }))
        longest = chain;
      last_read = std::max(last_read, lifetimes_.liveness.of(chain.result()).last);
    }
    return longest;
  }

  /// The bytes that the tensors of a lookup may take in place of the chain's.
  int64_t room_for(const Chain& chain) const {
    const Lifetime* source = lifetimes_.of(chain.source());
    const Lifetime* first = lifetimes_.of(chain.nodes[0]->output());
    const bool frees_source =
        lifetimes_.of(chain.result()) == source || source->last <= time_of(*chain.nodes.back());
    const int64_t own = (frees_source ? source->bytes : 0) + (first == source ? 0 : first->bytes);
    return ceiling_ - (lifetimes_.loads[time_of(*chain.nodes[0])] - own);
  }

  void visit(Block& block) {
    const Vector<Node*> nodes = std::exchange(block.nodes, Vector<Node*>(graph_.arena));
    bool is_changed = false;
    for (int i = 0; i < nodes.size();) {
      for (Block* body : nodes[i]->bodies) visit(*body);
      const Chain chain = chain_at(Span<Node* const>(nodes).from(i));
      const bool pays = !chain.nodes.empty() && !chain.source()->constant &&
                        chain.source().size().number() >= kFewestElements;
      const std::optional<Parts> parts =
          pays ? parts_within(chain.source(), room_for(chain)) : std::nullopt;
      if (!parts) {
        block.nodes.push_back(nodes[i++]);
        continue;
      }
      emit_into(graph_, block, [&] { emit_lookup(chain, *parts); });
      is_changed = true;
      i += chain.nodes.size();
    }
    if (is_changed) originals_.push_back({&block, nodes});
  }

  void emit_lookup(const Chain& chain, Parts parts) {
    graph_.builder.shared_nodes.clear();
    graph_.builder.work_for(*chain.nodes.back());
    const Value x = chain.source();
    const Value y = chain.result();
    const Value integers =
        tabulate(graph_, Type::Int8, {256}, [&](int64_t i) { return chain.result_for(i - 128); });
    const Value table = constant(graph_, shaped_like(y, {256}), *integers->constant);
    const auto looked_up = [&](Value part) {
      const Value positions = emit(kCast, {part}, {Type::Int32, part.shape()}) + offset_;
      return emit(kLookup, {table, positions}, shaped_like(y, part.shape()));
    };
    Node& last = *(parts.count == 1 ? looked_up(x) : in_parts(x, parts, looked_up))->producer;
    last.outputs[0] = y;
    y->producer = &last;
  }

  Value in_parts(Value x, Parts parts, FunctionRef<Value(Value)> function) const {
    return concat(graph_.arena.map(equal_parts(x, parts.axis, parts.count), function), parts.axis);
  }

  Graph& graph_;
  Lifetimes lifetimes_{graph_, graph_.main.nodes};
  int64_t ceiling_;
  Value offset_ = dim_scalar(graph_, 128);
  Vector<Original> originals_{graph_.arena};
};

}  // namespace activation_tables

namespace passes {

/// It follows FitArena, which has the first claim on the memory.
struct TabulateActivations : Pass {
  static constexpr std::string_view name = "TabulateActivations";
  static constexpr Slot slot = Slot::Memory;
  static constexpr Rule kRule{"micro_activation_table",
                              "Looks up an int8 LOGISTIC or TANH, and the arithmetic around it"};
  static constexpr Rules rules[] = {kRule};

  static void run(Graph& graph) {
    using namespace activation_tables;
    if (!has_node(graph, &micro::is_int8_sigmoid) || !may_apply(graph, kRule.name)) return;
    // A plan needs known shapes.
    if (graph.conversion.errors.empty()) check_against_target(graph);
    if (!graph.conversion.errors.empty()) return;
    PlanArena::run(graph);
    auto& plan = graph.conversion.arena_plan;
    if (!plan) return;
    const auto original = plan;
    const int64_t most = graph.options().max_arena.value_or(INT64_MAX);
    const auto size = [&] { return static_cast<int64_t>(plan->size.needed()); };
    // The other half is for the records of the new operators, and for gaps.
    const int64_t left = graph.options().max_arena ? (most - size()) / 2 : 0;
    const int64_t spare_bytes[] = {left, kSpareBytes, 0};
    for (std::size_t i = left > kSpareBytes ? 0 : 1; i < std::size(spare_bytes); ++i) {
      Replacer replacer(graph, spare_bytes[i]);
      if (!replacer.run()) break;
      plan = graph.arena.make(plan_for(graph, graph.main.nodes));
      if (size() <= most) {
        PlanVerifier(graph, plan->offsets, bytes_reached).run();
        count_pattern(graph);
        return note_applied(graph, kRule.name);
      }
      replacer.undo();
      plan = original;
    }
  }
};

}  // namespace passes

ONNX2LITE_DETAIL_END
