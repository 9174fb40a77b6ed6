// The description of one kind of node. Nothing lists the primitives, so unused ones are not linked.
#pragma once

#include <optional>

#include "onnx2lite/ir/builtins.hpp"
#include "onnx2lite/ir/constant.hpp"
#include "onnx2lite/ir/option.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Evaluation;
struct Node;

/// How a node relates the axes of its operands to those of its result. Layout and legalization know
/// nodes by this alone.
enum class AxisRule : uint8_t {
  Fixed,      ///< Takes its operands exactly as they are.
  Reshape,    ///< Operand 1 is the new shape.
  Transpose,  ///< Operand 1 is the permutation.

  // These keep the rank.
  Elementwise,  ///< The operands broadcast against each other.
  Tables,       ///< Operand 0 is data. The others, unless scalars, have a row for each axis.
  ListedAxes,   ///< Operand 0 is data, and operand 1 lists the axes to work on.
  Join,         ///< Every operand is data, and the option "axis" says where they join.
  Lookup,       ///< Operand 0 is data, and operand 1 a list of positions on the option "axis".
  LastAxis,     ///< Operand 0 is data whose last axis must stay last. The others are weights.
};

/// An elementwise primitive on single elements. Operands that it lacks are 0.
struct ElementRule {
  double (*real)(double, double) = nullptr;
  std::optional<int64_t> (*integer)(int64_t, int64_t) = nullptr;
  std::optional<Dim> (*symbol)(Dim, Dim) = nullptr;
};

/// What an operand is for.
enum class Role : uint8_t {
  Data,  ///< It has the element type that the kernel is chosen by, as weights and biases have.
  Weights,
  Bias,
  Setting,  ///< A condition, a position or a count.

  // Tables with a row for each axis. They differ in the row that leaves an axis alone.
  Offsets,
  Factors,
  Sizes,
  Ends,
  NewShape,
};

/// What passes ask of a primitive, so that they need not list builtins.
struct Trait {
  enum Bit : std::uint16_t {
    kView = 1 << 0,  ///< Its evaluator only rearranges the walk of operand 0, at no cost.
    kMovesData =
        1 << 1,         ///< It copies elements unchanged, so quantization and symbols pass through.
    kSelects = 1 << 2,  ///< It picks among elements by their values, in a way that rounding keeps.
    kAverages = 1 << 3,  ///< Its result is a mean of elements, with weights that are not negative.
    kReduces = 1 << 4,   ///< It combines the elements along its axes in any order.
    kGivesPositions = 1 << 5,
    kBroadcasts = 1 << 6,    ///< Elementwise, and its kernel takes operands of different shapes.
    kMonotone = 1 << 7,      ///< Elementwise, and monotone on either side of its turning point.
    kAdds = 1 << 8,          ///< It adds operand 1 to operand 0, or subtracts it.
    kScales = 1 << 9,        ///< It multiplies operand 0 by operand 1, or divides it.
    kIgnoresSign = 1 << 10,  ///< It gives the right bits whether integers are signed or not.
    kSetsScale = 1 << 11,    ///< Its result has a quantization that the operand does not decide.
    kImpure = 1 << 12,       ///< It gives other results each time, so twins are not merged.
    kPicksLast = 1 << 13,    ///< A maximum of numbers that do not fall, which is the last of them.
  };
};

/// What the results are to the range analysis, where the traits do not say.
enum class ValueRule : uint8_t {
  ByTraits,
  Picks,     ///< Some of its data, and in further outputs their positions.
  Converts,  ///< The stored numbers of its data, in another type.
  Shrinks,   ///< Between 0 and its data.
  Remainder,
  Bitwise,
  Sum,
  Product,
  SegmentExtreme,
  Positions,  ///< In its data.
  Counts,     ///< Its own positions.
};

/// What is known of a function's values beyond its ElementRule.
struct RangeRule {
  Range results = kAllValues;
  /// Beyond this the function has levelled off, as far as 8 bits can tell.
  Range responsive = kAllValues;
  bool is_exactly_level = false;  ///< There, so that more bits could not tell either.
  float turning_point = 0;
};

/// Written as a chain: `describe(Builtin::Gather).with_axes(AxisRule::Lookup).with_options(...)`.
struct Primitive {
  static constexpr int kRoleCount = 4;
  Kernel kernel;
  AxisRule axes = AxisRule::Fixed;
  ValueRule values = ValueRule::ByTraits;
  /// By operand. The last one holds for all further operands.
  Role roles[kRoleCount] = {Role::Data, Role::Setting, Role::Setting, Role::Setting};
  uint8_t channel_axis = 0;   ///< Where its weights have the channels of the result.
  uint8_t intermediates = 0;  ///< So many of its last operands only tell the kernel a scale.
  std::uint16_t traits = 0;
  Activation as_activation = Activation::None;  ///< The fused activation that does the same.
  const OptionsTable* options = nullptr;
  const RangeRule* ranges = nullptr;
  const ElementRule* element = nullptr;
  /// Computes one output from constant operands; null if it cannot.
  const Constant* (*evaluate)(const Evaluation&) = nullptr;
  /// Replaces a node that TFLite does not have, or does not compute rightly, in this form.
  void (*lower)(Node&) = nullptr;

  constexpr bool has(Trait::Bit trait) const { return (traits & trait) != 0; }

  template <class T>
  constexpr Primitive with(T Primitive::*member, T value) const {
    Primitive result = *this;
    result.*member = value;
    return result;
  }
  constexpr Primitive with_roles(Role first, Role second, Role third = Role::Setting,
                                 Role rest = Role::Setting) const {
    Primitive result = *this;
    result.roles[0] = first;
    result.roles[1] = second;
    result.roles[2] = third;
    result.roles[3] = rest;
    return result;
  }
  constexpr Primitive with_axes(AxisRule rule) const {
    const Primitive result = with(&Primitive::axes, rule);
    const bool has_only_data = rule == AxisRule::Elementwise || rule == AxisRule::Join;
    return has_only_data ? result.with_roles(Role::Data, Role::Data, Role::Data, Role::Data)
                         : result;
  }
  constexpr Primitive with_traits(int added) const {
    return with(&Primitive::traits, static_cast<std::uint16_t>(traits | added));
  }
  constexpr Primitive without_traits(int removed) const {
    return with(&Primitive::traits, static_cast<std::uint16_t>(traits & ~removed));
  }
  constexpr Primitive with_options(const OptionsTable& table) const {
    return with(&Primitive::options, &table);
  }
  constexpr Primitive with_values(ValueRule rule) const { return with(&Primitive::values, rule); }
  constexpr Primitive with_ranges(const RangeRule& rule) const {
    return with(&Primitive::ranges, &rule);
  }
  constexpr Primitive with_evaluator(const Constant* (*evaluator)(const Evaluation&)) const {
    return with(&Primitive::evaluate, evaluator);
  }
  constexpr Primitive with_lowering(void (*lowering)(Node&)) const {
    return with(&Primitive::lower, lowering);
  }
};

constexpr Primitive describe(Builtin builtin) {
  Primitive primitive;
  primitive.kernel = kernel_of(builtin);
  return primitive;
}

ONNX2LITE_DETAIL_END
