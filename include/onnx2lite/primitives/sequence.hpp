// Sequences and optionals, which exist only while converting.
#pragma once

#include "onnx2lite/primitives/gather.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kSequenceOptions =
    options_table(UnionTag{0}, option::kStacked, option::kNothing, option::kJoined, option::kAxis);

/// Holds its elements as operands. One that a WHILE carries is stacked: its one operand has an
/// element at each position of its first axis.
inline constexpr Primitive kSequence = describe(Builtin::Sequence).with_options(kSequenceOptions);

inline Value sequence_of(Graph& graph, Span<const Value> elements, OptionList options = {}) {
  return emit(new_node(graph, kSequence, elements, {TensorInfo{}}, options))[0];
}

inline Value stacked_sequence(Value tensor) {
  return sequence_of(tensor.graph(), {tensor}, {{option::kStacked, true}});
}

/// A sequence of which only the concatenation is kept.
struct Joined {
  Value tensor;
  int axis;
};

inline Value joined_sequence(const Joined& joined) {
  return sequence_of(joined.tensor.graph(), {joined.tensor},
                     {{option::kJoined, true}, {option::kAxis, joined.axis}});
}

inline std::optional<Joined> as_joined(Value sequence) {
  const Node* node = sequence.made_by(Builtin::Sequence);
  if (!node || node->option(option::kJoined) == 0) return {};
  return Joined{node->data(), node->option(option::kAxis).integer()};
}

class SequenceView {
 public:
  SequenceView(Graph& graph, Value sequence)
      : graph_(graph), node_(sequence.made_by(Builtin::Sequence)) {
    require(graph, node_ != nullptr, {"the input must be a sequence"});
    if (as_joined(sequence))
      unsupported(
          graph,
          {"pieces of varying length from a loop can only be joined, along the axis that varies"});
  }

  bool is_stacked() const { return node_->option(option::kStacked) != 0; }
  Dim length() const { return is_stacked() ? node_->data().dim(0) : node_->inputs.size(); }

  Span<Value> elements() const {
    if (!is_stacked()) return node_->inputs;
    const Span<Value> parts = graph_.arena.array<Value>(fixed(length()));
    for (int i = 0; i < parts.size(); ++i) parts[i] = part_at(node_->data(), 0, i);
    return parts;
  }

  Value stacked() const {
    if (is_stacked()) return node_->data();
    const Span<Value> parts = node_->inputs;
    if (parts.empty() || any_of(parts, [&](Value x) { return x.shape() != parts[0].shape(); })) {
      unsupported(graph_, {"here the elements of a sequence must share a shape"});
    }
    return stack(parts, 0);
  }

  /// `spare` is 1 where the position may be the length itself.
  int position(Dim given, int spare) const {
    const int64_t count = fixed(length());
    require(graph_, fixed(given) >= -count && given.number() < count + spare,
            {"the position ", given, " is outside a sequence of ", count});
    return static_cast<int>(given.number() + (given.number() < 0 ? count : 0));
  }

  /// With `removed` elements from `first` on giving way to `added`.
  Value spliced(int first, int removed, Span<const Value> added) const {
    Vector<Value> parts(graph_.arena);
    parts.append(elements().first(first));
    parts.append(added);
    parts.append(elements().from(first + removed));
    return sequence_of(graph_, parts);
  }

 private:
  Graph& graph_;
  const Node* node_;
};

inline bool is_present(Value optional) {
  const Node* node = optional.made_by(Builtin::Sequence);
  return optional && (!node || node->option(option::kNothing) == 0);
}

ONNX2LITE_DETAIL_END
