// Sequences and optionals inside a graph. They exist only while converting.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/random.hpp"
#include "onnx2lite/primitives/sequence.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace ops {

struct SequenceEmpty {
  static constexpr OpInfo info{"SequenceEmpty", 11, "dtype"};
  static Value build(Call& call) { return sequence_of(call.graph, {}); }
};

struct SequenceConstruct {
  static constexpr OpInfo info{"SequenceConstruct", 11};
  static Value build(Call& call) { return sequence_of(call.graph, call.inputs()); }
};

struct SequenceLength {
  static constexpr OpInfo info{"SequenceLength", 11};
  static Value build(Call& call) {
    return dim_scalar(call.graph, SequenceView(call.graph, call.any_input(0)).length(),
                      Type::Int64);
  }
};

struct SequenceAt {
  static constexpr OpInfo info{"SequenceAt", 11, "", "GATHER",
                               "a live position needs elements of one shape"};
  static Value build(Call& call) {
    const SequenceView sequence(call.graph, call.any_input(0));
    if (!sequence.is_stacked() && call.input(1).is_constant())
      return sequence.elements()[sequence.position(call.size_input(1), 0)];
    return gather(sequence.stacked(),
                  wrapped_positions(reshape(call.input(1), {}), sequence.length()), 0);
  }
};

struct SequenceInsert {
  static constexpr OpInfo info{"SequenceInsert", 11, "", "", "a constant position"};
  static Value build(Call& call) {
    if (const auto joined = as_joined(call.any_input(0)); joined && !call.optional_input(2))
      return joined_sequence({concat({joined->tensor, call.input(1)}, joined->axis), joined->axis});
    const SequenceView sequence(call.graph, call.any_input(0));
    if (sequence.is_stacked() && !call.optional_input(2)) {
      const Value row = unsqueeze(call.input(1), 0);
      if (row.shape().from(1) != sequence.stacked().shape().from(1))
        call.unsupported({"a sequence that grows in a loop needs elements of one shape"});
      return stacked_sequence(concat({sequence.stacked(), row}, 0));
    }
    return sequence.spliced(
        sequence.position(call.optional_input(2) ? call.size_input(2) : sequence.length(), 1), 0,
        {call.input(1)});
  }
};

struct SequenceErase {
  static constexpr OpInfo info{"SequenceErase", 11, "", "", "a constant position"};
  static Value build(Call& call) {
    const SequenceView sequence(call.graph, call.any_input(0));
    return sequence.spliced(sequence.position(call.optional_input(1) ? call.size_input(1) : -1, 0),
                            1, {});
  }
};

struct SplitToSequence {
  static constexpr OpInfo info{"SplitToSequence", 11, "axis keepdims", "SLICE",
                               "the number of parts must be known"};
  static Value build(Call& call) {
    const Value x = call.input(0, 1);
    const int axis = call.axis_of(x, 0);
    const Value split = call.optional_input(1);
    if (!split) {
      const Value moved = move_axis(x, axis, 0);
      return stacked_sequence(call.flag("keepdims", true) ? unsqueeze(moved, axis + 1) : moved);
    }
    const Span<const Dim> sizes = dims_in(split);
    const int64_t count =
        split.rank() > 0 ? sizes.size() : fixed(ceil_div(x.dim(axis), maximum(sizes[0], 1)));
    Vector<Value> parts(call.graph.arena);
    Dim first = 0;
    for (int64_t i = 0; i < count; ++i) {
      parts.push_back(slice_axis(
          x, axis, first,
          split.rank() > 0 ? maximum(sizes[i], 0) : minimum(sizes[0], x.dim(axis) - first)));
      first = first + parts.back().dim(axis);
    }
    return sequence_of(call.graph, parts);
  }
};

struct ConcatFromSequence {
  static constexpr OpInfo info{"ConcatFromSequence", 11, "axis new_axis", "CONCATENATION"};
  static Value build(Call& call) {
    const std::optional<Joined> joined =
        call.flag("new_axis") ? std::nullopt : as_joined(call.any_input(0));
    if (joined && call.axis_of(joined->tensor, 0) == joined->axis) return joined->tensor;
    const SequenceView sequence(call.graph, call.any_input(0));
    call.require(sequence.length() != 0, {"the sequence is empty"});
    const int added = call.flag("new_axis") ? 1 : 0;
    if (!sequence.is_stacked()) {
      const int axis = call.axis(call.integer("axis"), sequence.elements()[0].rank() + added);
      return (added == 1 ? stack : concat)(sequence.elements(), axis);
    }
    const int axis = call.axis(call.integer("axis"), sequence.stacked().rank() - 1 + added);
    const Value y = move_axis(sequence.stacked(), 0, axis);
    return added == 1 ? y : merge_axes(y, axis, axis + 2);
  }
};

struct SequenceMap {
  static constexpr OpInfo info{"SequenceMap", 17, "body", "", "the length must be known"};
  static void build(Call& call) {
    Arena& arena = call.graph.arena;
    const int64_t length = fixed(SequenceView(call.graph, call.any_input(0)).length());
    const Span<Vector<Value>> results =
        arena.array(call.subgraph("body").outputs.size(), Vector<Value>(arena));
    const Span<Value> arguments = arena.array<Value>(call.input_count());
    for (int64_t k = 0; k < length; ++k) {
      for (int i = 0; i < arguments.size(); ++i) {
        arguments[i] = call.any_input(i);
        if (!arguments[i].made_by(Builtin::Sequence)) continue;
        const SequenceView sequence(call.graph, arguments[i]);
        arguments[i] = sequence.elements()[sequence.position(k, 0)];
      }
      Span<Value> mapped;
      emit_iteration(call.graph, k, length, [&] { mapped = call.run("body", arguments); });
      for (int i = 0; i < mapped.size(); ++i) results[i].push_back(mapped[i]);
    }
    for (int i = 0; i < results.size(); ++i)
      call.set_output(i, sequence_of(call.graph, results[i]));
  }
};

struct Optional {
  static constexpr OpInfo info{"Optional", 15, "type"};
  static Value build(Call& call) {
    return call.any_input(0) ? call.any_input(0)
                             : sequence_of(call.graph, {}, {{option::kNothing, true}});
  }
};

struct OptionalHasElement {
  static constexpr OpInfo info{"OptionalHasElement", 15};
  static Value build(Call& call) {
    return scalar(call.graph, Type::Bool, is_present(call.any_input(0)) ? 1 : 0);
  }
};

struct OptionalGetElement {
  static constexpr OpInfo info{"OptionalGetElement", 15};
  static Value build(Call& call) {
    call.require(is_present(call.any_input(0)), {"the optional is empty"});
    return call.any_input(0);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
