// A file of open sizes takes two things for granted: that sizes of one name are equal, and that a
// batch or length is not 0. Its first operators make a call fail where that is not so.
#pragma once

#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN

/// The checks read shapes alone, and no other node waits for them. So they make no shape late, and
/// split no delegate's partition.
class SizeChecks {
 public:
  explicit SizeChecks(Graph& graph)
      : graph_(graph), inputs_(graph.arena), sizes_(graph.arena), pairs_(graph.arena) {}

  /// For a finished graph: no output needs the checks, so a later rewrite() would drop them.
  void insert() {
    find_checked_sizes();
    if (inputs_.empty()) return;
    const Vector<Node*> others = std::exchange(graph_.main.nodes, Vector<Node*>(graph_.arena));
    for (Value& x : inputs_) x = add(kShape, {x}, x.rank(), {{option::kOutType, kInt32InSchema}});
    const Value sizes = inputs_.size() == 1 ? inputs_[0] : add(kJoin, inputs_, sizes_.size());
    if (!pairs_.empty()) fail_unless_equal(sizes);
    if (any_of(sizes_, must_be_positive)) fail_on_zero(sizes);
    graph_.main.nodes.append(others);
  }

 private:
  // Without their evaluators, which a small converter would have to link.
  static constexpr Primitive kJoin =
      describe(Builtin::Concatenation).with_options(kConcatenationOptions);
  static constexpr Primitive kPick = describe(Builtin::Gather).with_options(kGatherOptions);
  static constexpr Primitive kSubtract = describe(Builtin::Sub).with_options(kSubOptions);
  static constexpr Primitive kDivide = describe(Builtin::FloorDiv);

  /// The symbol of a size that the caller chooses, else null. A cache of our own has none.
  static const Atom* symbol_of(Dim size) {
    const Atom* atom = as_atom(size);
    return atom && !atom->flag.empty() ? atom : nullptr;
  }

  static bool must_be_positive(Dim size) {
    return symbol_of(size) && symbol_of(size)->is_taken_as_positive;
  }

  void find_checked_sizes() {
    const Span<int> counts = graph_.arena.array<int>(graph_.symbols.count);
    for (const Value x : graph_.main.inputs) {
      for (const Dim size : x.shape()) {
        if (symbol_of(size)) ++counts[symbol_of(size)->id];
      }
    }
    const auto is_checked = [&](Dim size) {
      return symbol_of(size) && (counts[symbol_of(size)->id] > 1 || must_be_positive(size));
    };
    const Span<int> first_positions = graph_.arena.array<int>(counts.size(), -1);
    for (const Value x : graph_.main.inputs) {
      if (!any_of(x.shape(), is_checked)) continue;
      inputs_.push_back(x);
      for (const Dim size : x.shape()) {
        if (symbol_of(size)) {
          int& first = first_positions[symbol_of(size)->id];
          if (first >= 0) pairs_.append({first, sizes_.size()});
          if (first < 0) first = sizes_.size();
        }
        sizes_.push_back(size);
      }
    }
  }

  /// A node that gives a list of `count` integers.
  Value add(const Primitive& primitive, Span<const Value> operands, Dim count,
            OptionList options = {}) const {
    return emit_kept(new_node(graph_, primitive, operands, {{Type::Int32, {count}}}, options));
  }

  Value pick(Value list, int count, FunctionRef<int(int)> position) const {
    const Value positions = tabulate(graph_, Type::Int32, {count},
                                     [&](int64_t i) { return position(static_cast<int>(i)); });
    return add(kPick, {list, positions}, count);
  }

  /// Each pair is subtracted both ways, since every release's GATHER fails on a negative position
  /// (kernels/gather.cc).
  void fail_unless_equal(Value sizes) const {
    const int count = pairs_.size();
    const Value left = pick(sizes, count, [&](int i) { return pairs_[i]; });
    const Value right = pick(sizes, count, [&](int i) { return pairs_[i ^ 1]; });
    const Value differences = add(kSubtract, {left, right}, count);
    add(kPick, {sizes, differences}, count);
  }

  /// FLOOR_DIV fails on a divisor of 0 (kernels/floor_div.cc).
  void fail_on_zero(Value sizes) const {
    Vector<int> positions(graph_.arena);
    for (int i = 0; i < sizes_.size(); ++i) {
      if (must_be_positive(sizes_[i]) || (sizes_[i].is_known() && sizes_[i] != 0))
        positions.push_back(i);
    }
    if (positions.size() < sizes_.size())
      sizes = pick(sizes, positions.size(), [&](int i) { return positions[i]; });
    add(kDivide, {sizes, sizes}, positions.size());
  }

  Graph& graph_;
  Vector<Value> inputs_;  ///< Those with a size to check, and then their shapes.
  Vector<Dim> sizes_;     ///< Their shapes, end to end.
  Vector<int> pairs_;     ///< Positions in `sizes_`, two by two, that must hold equal sizes.
};

inline void insert_size_checks(Graph& graph) {
  if (kHasOpenSizes && graph.profile.has_open_sizes) SizeChecks(graph).insert();
}

ONNX2LITE_DETAIL_END
