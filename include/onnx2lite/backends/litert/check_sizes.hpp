// A file of open sizes takes two things for granted: that sizes of one name are equal, and that a
// batch is not 0 nor a length shorter than a window. Its first operators make a call fail where
// that is not so.
#pragma once

#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The checks read shapes alone, and no other node waits for them. So they make no shape late, and
/// split no delegate's partition. An input that only one branch reads is checked there, since the
/// other may be given a dummy, as a merged decoder is for its past.
class SizeChecks {
 public:
  SizeChecks(Graph& graph, std::string_view signature)
      : graph_(graph), signature_(signature), inputs_(graph.arena), sizes_(graph.arena) {}

  /// For a finished graph: no output needs the checks, so a later rewrite() would drop them.
  void insert() {
    find_checked_sizes();
    if (inputs_.empty()) return;
    const Vector<Node*> others = std::exchange(graph_.main.nodes, Vector<Node*>(graph_.arena));
    for (Value& x : inputs_) x = add(kShape, {x}, x.rank(), {{option::kOutType, kInt32InSchema}});
    const Value list = inputs_.size() == 1 ? inputs_[0] : add(kJoin, inputs_, sizes_.size());
    for (Node* node : others) {
      if (node->is(Builtin::If)) check_in_branches(*node, list);
    }
    for (Size& size : sizes_) {
      if (size.reader) size.reader = &graph_.main;
    }
    check(graph_.main, list);
    graph_.main.nodes.append(others);
  }

 private:
  struct Size {
    Dim dim;
    int first_position;   ///< Of the size that the file uses for all of its name.
    const Block* reader;  ///< Null once it has been checked.
  };

  // Without their evaluators, which a small converter would have to link.
  static constexpr Primitive kJoin =
      describe(Builtin::Concatenation).with_options(kConcatenationOptions);
  static constexpr Primitive kPick = describe(Builtin::Gather).with_options(kGatherOptions);
  static constexpr Primitive kSubtract = describe(Builtin::Sub).with_options(kSubOptions);
  static constexpr Primitive kDivide = describe(Builtin::FloorDiv);

  /// The symbol of a size that the caller chooses, else null. A cache of our own has none.
  static const Atom* symbol_of(Dim size) {
    const Atom* atom = as_atom(size);
    return atom && atom->is_input_size() ? atom : nullptr;
  }

  static int least_accepted(Dim size) {
    return symbol_of(size) ? symbol_of(size)->acceptance.least : 0;
  }

  static bool is_limited(Dim size) {
    return symbol_of(size) && symbol_of(size)->acceptance.most < INT32_MAX;
  }

  void find_checked_sizes() {
    const Span<int> counts = graph_.arena.array<int>(graph_.symbols.count);
    for (const Value x : graph_.main.inputs) {
      for (const Dim size : x.shape()) {
        if (symbol_of(size)) ++counts[symbol_of(size)->id];
      }
    }
    const auto is_checked = [&](Dim size) {
      if (is_limited(size)) return true;
      return symbol_of(size) && (counts[symbol_of(size)->id] > 1 || least_accepted(size) > 0);
    };
    const Span<int> first_positions = graph_.arena.array<int>(counts.size(), INT_MAX);
    for (int i = 0; i < graph_.main.inputs.size(); ++i) {
      const Value x = graph_.main.inputs[i];
      if (graph_.input_ports[i].signature != signature_ || !any_of(x.shape(), is_checked)) continue;
      inputs_.push_back(x);
      const Block* reader = graph_.input_ports[i].only_reader;
      if (!reader) reader = &graph_.main;
      for (const Dim size : x.shape()) {
        int first = sizes_.size();
        if (const Atom* symbol = symbol_of(size))
          first = first_positions[symbol->id] = std::min(first_positions[symbol->id], first);
        sizes_.push_back({size, first, reader});
      }
    }
  }

  /// Hands the list of sizes to both branches, if one of them has any to check.
  void check_in_branches(Node& choice, Value list) {
    if (!any_of(sizes_, [&](const Size& size) { return contains(choice.bodies, size.reader); }))
      return;
    Vector<Value> operands(graph_.arena);
    operands.append(choice.inputs);
    operands.push_back(list);
    choice.inputs = operands;
    for (Block* body : choice.bodies)
      emit_at_start(graph_, *body, [&] { check(*body, new_input(graph_, *body, *list)); });
  }

  /// Emits the checks of the inputs that `block` reads.
  void check(const Block& block, Value list) {
    Vector<int> pairs(graph_.arena);
    Vector<int> positive(graph_.arena);
    Vector<int> limited(graph_.arena);
    bool may_be_short = false;
    for (int i = 0; i < sizes_.size(); ++i) {
      Size& size = sizes_[i];
      if (size.reader != &block) continue;
      size.reader = nullptr;
      if (size.first_position != i) pairs.append({size.first_position, i});
      // With the known ones, it is often the whole list.
      if (least_accepted(size.dim) > 0 || (size.dim.is_known() && size.dim != 0))
        positive.push_back(i);
      may_be_short |= least_accepted(size.dim) > 0;
      if (is_limited(size.dim)) limited.push_back(i);
    }
    if (!limited.empty()) fail_if_long(list, limited);
    if (!pairs.empty()) fail_unless_equal(list, pairs);
    if (may_be_short) fail_if_short(list, positive);
  }

  /// Each pair is subtracted both ways, since every release's GATHER fails on a negative position
  /// (kernels/gather.cc).
  void fail_unless_equal(Value list, Span<int> pairs) const {
    const Value left = pick(list, pairs);
    for (int i = 0; i < pairs.size(); i += 2) std::swap(pairs[i], pairs[i + 1]);
    const Value differences = add(kSubtract, {left, pick(list, pairs)}, pairs.size());
    add(kPick, {list, differences}, pairs.size());
  }

  /// FLOOR_DIV fails on a divisor of 0 (kernels/floor_div.cc). A size becomes that when it is
  /// divided by a larger number.
  void fail_if_short(Value list, Span<const int> positions) const {
    if (positions.size() < sizes_.size()) list = pick(list, positions);
    const Value least = tabulate(graph_, Type::Int32, {positions.size()}, [&](int64_t i) {
      return std::max(least_accepted(sizes_[positions[static_cast<int>(i)]].dim), 1);
    });
    if (!is_all(least, 1)) list = add(kDivide, {list, least}, positions.size());
    add(kDivide, {list, list}, positions.size());
  }

  /// The room that is left, divided by a larger number, is the position 0 unless it is negative.
  void fail_if_long(Value list, Span<const int> positions) const {
    const int count = positions.size();
    const Value most = tabulate(graph_, Type::Int32, {count}, [&](int64_t i) {
      return symbol_of(sizes_[positions[static_cast<int>(i)]].dim)->acceptance.most;
    });
    const Value room = add(kSubtract, {most, pick(list, positions)}, count);
    add(kPick, {list, add(kDivide, {room, dim_scalar(graph_, INT32_MAX)}, count)}, count);
  }

  Value pick(Value list, Span<const int> positions) const {
    const Value table = constant_list(graph_, Type::Int32, positions);
    return add(kPick, {list, table}, positions.size());
  }

  /// A node that gives a list of `count` integers.
  Value add(const Primitive& primitive, Span<const Value> operands, Dim count,
            OptionList options = {}) const {
    return emit_kept(new_node(graph_, primitive, operands, {{Type::Int32, {count}}}, options));
  }

  Graph& graph_;
  std::string_view signature_;
  Vector<Value> inputs_;  ///< Those with a size to check, and then their shapes.
  Vector<Size> sizes_;    ///< Their shapes, end to end.
};

ONNX2LITE_DETAIL_END
