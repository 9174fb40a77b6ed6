// Results whose size depends on the data.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr OptionsTable kUniqueOptions = options_table(UnionTag{80}, option::kIdxOutType);

// None has an evaluator: folding needs the result's shape beforehand.
inline constexpr Primitive kWhere = describe(Builtin::Where).with_values(ValueRule::Positions);
inline constexpr Primitive kSuppress = describe(Builtin::NonMaxSuppressionV4)
                                           .with_roles(Role::Data, Role::Data)
                                           .with_values(ValueRule::Positions);
inline constexpr Primitive kUnique = describe(Builtin::Unique)
                                         .with_traits(Trait::kIgnoresSign)
                                         .with_options(kUniqueOptions)
                                         .with_values(ValueRule::Picks);

namespace searching {

inline Bounds count_of(Value x, int64_t least) {
  const Bounds size = bounds_of(x.size());
  return {std::clamp<int64_t>(size.low, 0, least), std::min<int64_t>(size.high, INT32_MAX)};
}

inline Value true_positions_of_constant(Value mask) {
  Graph& graph = mask.graph();
  const Array flags = elements(mask);
  Vector<int64_t> found(graph.arena);
  for (int64_t i = 0; i < flags.size(); ++i) {
    if (flags.integer(i) != 0) found.push_back(i);
  }
  return tabulate(graph, Type::Int64, {found.size(), mask.rank()}, [&](int64_t i) {
    const auto axis = static_cast<int>(i % mask.rank());
    const int64_t step = product(mask.shape().from(axis + 1)).number();
    return found[static_cast<int>(i / mask.rank())] / step % mask.dim(axis).number();
  });
}

}  // namespace searching

/// The int64 coordinates of the true elements in row-major order, as [count, rank].
inline Value true_positions(Value mask) {
  require(mask.graph(), mask.type() == Type::Bool, {"the condition must be of type bool"});
  if (mask.is_constant()) return searching::true_positions_of_constant(mask);
  Node& node = new_node(mask.graph(), kWhere, {mask}, {{Type::Int64, {0, mask.rank()}}});
  open_axis(node.output(), 0, searching::count_of(mask, 0));
  return emit(node)[0];
}

/// A list x, as values[inverse].
struct Distinct {
  Value values;   ///< In the order in which they first occur.
  Value inverse;  ///< int32
};

/// `x` has one axis.
inline Distinct unique(Value x) {
  Node& node = new_node(x.graph(), kUnique, {x}, {*x, {Type::Int32, x.shape()}},
                        {{option::kIdxOutType, kInt32InSchema}});
  open_axis(node.outputs[0], 0, searching::count_of(x, 1));
  const Span<Value> results = emit(node);
  return {results[0], results[1]};
}

ONNX2LITE_DETAIL_END
