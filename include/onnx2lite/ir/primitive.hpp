// The description of one kind of node. Nothing lists the primitives, so unused ones are not linked.
#pragma once

#include <optional>
#include <string_view>

#include "onnx2lite/ir/builtin.hpp"
#include "onnx2lite/ir/constant.hpp"

ONNX2LITE_DETAIL_BEGIN

struct Evaluation;
struct Node;

/// How a node relates the axes of its operands to those of its result. Layout and legalization know
/// nodes by this alone. All rules but the first three keep the rank.
enum class AxisRule : uint8_t {
  Fixed,        ///< Takes its operands exactly as they are.
  Reshape,      ///< Operand 1 is the new shape.
  Transpose,    ///< Operand 1 is the permutation.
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

/// Written as a chain: `Primitive{Builtin::Gather}.with_options(23, "axis:i").with_axes(...)`.
struct Primitive {
  enum Trait : uint8_t {
    kView = 1,       ///< Its evaluator only rearranges the walk of operand 0, at no cost.
    kMovesData = 2,  ///< Copies elements unchanged, so quantization and symbols pass through.
    kImpure = 4,     ///< Gives other results each time, so twins are not merged.
    kMonotone = 8,   ///< Elementwise, and monotone in each operand on either side of 0.
  };

  Builtin builtin;
  AxisRule axes = AxisRule::Fixed;
  uint8_t traits = 0;
  /// The member of TFLite's union BuiltinOptions; 0 for none.
  uint8_t options_tag = 0;
  /// That table's fields in order, as "name:kind": b is a byte, i an int, l a long, f a float, g
  /// the subgraph of the node's next body, and x a slot that stays empty.
  const char* options = "";
  /// Computes one output from constant operands; null if it cannot.
  const Constant* (*evaluate)(const Evaluation&) = nullptr;
  const ElementRule* element = nullptr;
  /// Replaces a node that TFLite does not have in this form.
  void (*lower)(Node&) = nullptr;

  constexpr bool has(Trait trait) const { return (traits & trait) != 0; }

  template <class T>
  constexpr Primitive with(T Primitive::*member, T value) const {
    Primitive result = *this;
    result.*member = value;
    return result;
  }

  constexpr Primitive with_axes(AxisRule rule) const { return with(&Primitive::axes, rule); }
  constexpr Primitive with_traits(int added) const {
    return with(&Primitive::traits, static_cast<uint8_t>(traits | added));
  }
  constexpr Primitive with_options(uint8_t tag, const char* fields) const {
    return with(&Primitive::options_tag, tag).with(&Primitive::options, fields);
  }
  constexpr Primitive with_evaluator(const Constant* (*evaluator)(const Evaluation&)) const {
    return with(&Primitive::evaluate, evaluator);
  }
  constexpr Primitive with_lowering(void (*lowering)(Node&)) const {
    return with(&Primitive::lower, lowering);
  }
};

struct OptionField {
  int slot;
  std::string_view name;
  char kind;
};

inline void for_each_option(const Primitive& primitive, FunctionRef<void(OptionField)> visit) {
  int slot = 0;
  for (const char* field = primitive.options; *field != '\0'; ++slot) {
    std::size_t length = 0;
    while (field[length] != ':') ++length;
    visit({slot, {field, length}, field[length + 1]});
    field += length + (field[length + 2] == ' ' ? 3 : 2);
  }
}

/// The slot of the option of that name, or -1.
inline int option_slot(const Primitive& primitive, std::string_view name) {
  int slot = -1;
  for_each_option(primitive, [&](OptionField field) {
    if (field.name == name) slot = field.slot;
  });
  return slot;
}

/// The value of one option: a number, an enumerator, or the bits of a float.
class Option {
 public:
  constexpr Option() = default;
  Option(float real) : bits_(bits_as<int32_t>(real)) {}
  template <class T, class = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>>
  constexpr Option(T number) : bits_(static_cast<int32_t>(number)) {}

  constexpr int integer() const { return static_cast<int>(bits_); }
  float real() const { return bits_as<float>(bits_); }
  friend constexpr bool operator==(Option a, Option b) { return a.bits_ == b.bits_; }
  friend constexpr bool operator!=(Option a, Option b) { return a.bits_ != b.bits_; }

 private:
  int32_t bits_ = 0;
};

ONNX2LITE_DETAIL_END
