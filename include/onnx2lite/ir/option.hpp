// The options of a builtin: the fields of its table in TFLite's schema, and their values.
#pragma once

#include <type_traits>

#include "onnx2lite/support/numbers.hpp"
#include "onnx2lite/support/range.hpp"

ONNX2LITE_DETAIL_BEGIN

/// A field of a table of options. Keys are compared by address, so a primitive may declare its own.
struct OptionKey {
  enum Kind : uint8_t {
    kByte,
    kInt,
    kLong,
    kFloat,
    kSubgraph,  ///< The index of the node's next body.
    kUnused,    ///< A slot that stays empty.
  };

  /// Only dumps show the name.
  constexpr OptionKey(const char* dumped_as, Kind stored_as)
      : name(kExplains ? dumped_as : ""), kind(stored_as) {}

  const char* name;
  Kind kind;
};

namespace option {

inline constexpr OptionKey kActivation{"activation", OptionKey::kByte};
inline constexpr OptionKey kAdjY{"adj_y", OptionKey::kByte};
inline constexpr OptionKey kAlignCorners{"align_corners", OptionKey::kByte};
inline constexpr OptionKey kAlpha{"alpha", OptionKey::kFloat};
inline constexpr OptionKey kApproximate{"approximate", OptionKey::kByte};
inline constexpr OptionKey kAsymmetric{"asymmetric", OptionKey::kByte};
inline constexpr OptionKey kAxis{"axis", OptionKey::kInt};
inline constexpr OptionKey kBeginMask{"begin_mask", OptionKey::kInt};
inline constexpr OptionKey kBeta{"beta", OptionKey::kFloat};
inline constexpr OptionKey kBlockSize{"block_size", OptionKey::kInt};
inline constexpr OptionKey kBody{"body", OptionKey::kSubgraph};
inline constexpr OptionKey kCellActivation{"cell_activation", OptionKey::kByte};
inline constexpr OptionKey kCellClip{"cell_clip", OptionKey::kFloat};
inline constexpr OptionKey kCond{"cond", OptionKey::kSubgraph};
inline constexpr OptionKey kDepthMultiplier{"depth_multiplier", OptionKey::kInt};
inline constexpr OptionKey kDilationH{"dilation_h", OptionKey::kInt};
inline constexpr OptionKey kDilationW{"dilation_w", OptionKey::kInt};
inline constexpr OptionKey kElse{"else", OptionKey::kSubgraph};
inline constexpr OptionKey kEndMask{"end_mask", OptionKey::kInt};
inline constexpr OptionKey kExclusive{"exclusive", OptionKey::kByte};
inline constexpr OptionKey kFilterH{"filter_h", OptionKey::kInt};
inline constexpr OptionKey kFilterW{"filter_w", OptionKey::kInt};
inline constexpr OptionKey kHalfPixelCenters{"half_pixel_centers", OptionKey::kByte};
inline constexpr OptionKey kIdxOutType{"idx_out_type", OptionKey::kByte};
inline constexpr OptionKey kJoined{"joined", OptionKey::kByte};
inline constexpr OptionKey kKeepDims{"keep_dims", OptionKey::kByte};
inline constexpr OptionKey kKeepNumDims{"keep_num_dims", OptionKey::kByte};
inline constexpr OptionKey kMode{"mode", OptionKey::kByte};
inline constexpr OptionKey kNothing{"nothing", OptionKey::kByte};
inline constexpr OptionKey kNumSplits{"num_splits", OptionKey::kInt};
inline constexpr OptionKey kOutType{"out_type", OptionKey::kByte};
inline constexpr OptionKey kOutputType{"output_type", OptionKey::kByte};
inline constexpr OptionKey kPadding{"padding", OptionKey::kByte};
inline constexpr OptionKey kPotScaleInt16{"pot_scale_int16", OptionKey::kByte};
inline constexpr OptionKey kReverse{"reverse", OptionKey::kByte};
inline constexpr OptionKey kSeed2{"seed2", OptionKey::kLong};
inline constexpr OptionKey kSeed{"seed", OptionKey::kLong};
inline constexpr OptionKey kStacked{"stacked", OptionKey::kByte};
inline constexpr OptionKey kStrideH{"stride_h", OptionKey::kInt};
inline constexpr OptionKey kStrideW{"stride_w", OptionKey::kInt};
inline constexpr OptionKey kThen{"then", OptionKey::kSubgraph};
inline constexpr OptionKey kTimeMajor{"time_major", OptionKey::kByte};
inline constexpr OptionKey kUnused{"unused", OptionKey::kUnused};

}  // namespace option

/// A member of the schema's union BuiltinOptions.
struct OptionsTable {
  uint8_t tag = 0;  ///< Its number in the union; 0 for a table that is never written.
  uint8_t size = 0;
  const OptionKey* keys[7] = {};  ///< By slot.
};

struct UnionTag {
  uint8_t number;
};

template <class... Keys>
constexpr OptionsTable options_table(UnionTag tag, const Keys&... keys) {
  return {tag.number, sizeof...(keys), {&keys...}};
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

struct OptionValue {
  constexpr OptionValue() = default;
  constexpr OptionValue(const OptionKey& of, Option given) : key(&of), value(given) {}

  friend constexpr bool operator==(const OptionValue& a, const OptionValue& b) {
    return a.key == b.key && a.value == b.value;
  }

  const OptionKey* key = nullptr;
  Option value;
};

using OptionList = Span<const OptionValue>;

/// The values of option::kPadding and option::kActivation.
enum class Padding : int32_t { Same = 0, Valid = 1 };
enum class Activation : int32_t { None = 0, Relu = 1, ReluN1To1 = 2, Relu6 = 3 };

/// What an activation clamps to.
constexpr Range bounds_of(Activation activation) {
  constexpr Range kBounds[] = {kAllValues, {0, HUGE_VAL}, {-1, 1}, {0, 6}};
  return kBounds[static_cast<int>(activation)];
}

/// TFLite's TensorType for int32, which some options name.
inline constexpr int kInt32InSchema = 2;

ONNX2LITE_DETAIL_END
