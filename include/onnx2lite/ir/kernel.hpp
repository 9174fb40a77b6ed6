// The terms in which builtins.hpp says what is true of a builtin.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "onnx2lite/api/config.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Listed in builtins.hpp.
enum class Builtin : std::uint16_t;
/// The codes from this one on are not those of TFLite.
inline constexpr int kFirstInternalCode = 162;

/// A release of TensorFlow Lite: N stands for 2.N.
struct Release {
  std::uint8_t minor = 0;
};
/// Nothing is known here of earlier ones.
inline constexpr Release kFirstKnownRelease{5};
/// The oldest that files load in without Options::runtime_version.
inline constexpr Release kOldestUsualRelease{19};

/// How an integer kernel relates the scale of its result to those of its operands.
enum class ResultScale : std::uint8_t {
  Free,
  Same,    ///< It passes the integers through.
  Unit,    ///< The result spans [0, 1).
  Signed,  ///< The result spans [-1, 1).
  Logs,    ///< The result spans (-16, 0].
};

/// Which ratio of scales an integer kernel limits; see has_workable_scales().
enum class ScaleBound : std::uint8_t { None, Sum, Product, Exponent, Slope, Growth, Ratio };

/// On which axes a length of 0 makes a kernel fail.
enum class EmptyAxis : std::uint8_t {
  None,
  /// XNNPACK then leaves the height and width of the result unset.
  Batch,
  /// The builtins divide by the length of the lane, and XNNPACK may not write a sum of nothing.
  Worked,
  /// XNNPACK refuses such products, kernels/mirror_pad.cc refuses any width, and
  /// kernels/reverse.cc reads through a null pointer.
  Any,
};

struct Quirk {
  enum Bit : std::uint16_t {
    kRoughOnIntegers = 1 << 0,    ///< Its integer kernel errs by more than a step.
    kIgnoresScales = 1 << 1,      ///< It takes quantized tensors, but is no integer form of itself.
    kOverwritesOperand = 1 << 2,  ///< LiteRT may run it in place (arena_planner.cc).
    kAliasesOperand = 1 << 3,     ///< LiteRT may give its result the memory of its operand.
    kSizesLate = 1 << 4,        ///< It sizes its result as it runs, even if the size is a constant.
    kOnceHadFourAxes = 1 << 5,  ///< Before kOldestUsualRelease it fails on more.
    kOnceLackedInt64 = 1 << 6,
    kEvaluatedEarly = 1 << 7,  ///< LiteRT runs it while it prepares, if it has the operands.
    kIgnoresAxes = 1 << 8,     ///< It takes any rank.
  };
};

/// The forms of a node that op_version.cc and the back ends tell apart.
/// The types are those of its data.
enum class When : std::uint8_t {
  Never,
  Always,
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  Float32,
  GivesBool,
  GivesInt16,
  GivesShortIntegers,
  Uint8WithoutInt8,
  OnConstants,
  AboveRank4,
  AboveRank5,
  PerChannel,
  WeightsPerChannel,
  Hybrid,
  HybridPerChannel,
  FourBits,
  Blockwise,
  Grouped,
  Dilated,
  KeepsDims,
  Activated,
  ProductOfScalesGrows,
  HalfPixelCenters,
  AlignedCorners,
  CastsInt8,
  CastsUint16,
  CastsUint32,
  CastsFloat16Or64,
  CastsBfloat16,
};

/// One row of the table of builtins. It is written as a chain of the functions below.
struct Kernel {
  struct VersionRule {
    When when = When::Never;
    std::uint8_t version = 1;
    Release release;  ///< The first that loads it, after runtime_version.cc.
  };

  const char* name = "";
  Builtin builtin{};
  std::uint16_t quirks = 0;
  ResultScale scale = ResultScale::Free;
  ScaleBound scale_bound = ScaleBound::None;
  EmptyAxis fragile_axis = EmptyAxis::None;
  std::uint8_t sizing_operands = 0;  ///< A bit for each whose elements decide the result's shape.
  VersionRule versions[6] = {};

  constexpr bool has(Quirk::Bit quirk) const { return (quirks & quirk) != 0; }

  /// Whether it is one of ours, which no runtime has.
  constexpr bool is_internal() const { return static_cast<int>(builtin) >= kFirstInternalCode; }

  constexpr Kernel& result_scale(ResultScale given) {
    scale = given;
    return *this;
  }
  constexpr Kernel& scales_bound_by(ScaleBound given) {
    scale_bound = given;
    return *this;
  }
  constexpr Kernel& fails_on_empty(EmptyAxis axis) {
    fragile_axis = axis;
    return *this;
  }
  constexpr Kernel& with(Quirk::Bit quirk) {
    quirks |= quirk;
    return *this;
  }
  constexpr Kernel& sized_by(std::initializer_list<int> operands) {
    for (const int operand : operands) sizing_operands |= static_cast<std::uint8_t>(1 << operand);
    return *this;
  }
  /// Of the rules that apply to a node, the highest version and the latest release count.
  constexpr Kernel& version(std::uint8_t number, When when, Release release = kFirstKnownRelease) {
    int unused = 0;
    while (versions[unused].when != When::Never) ++unused;
    versions[unused] = {when, number, release};
    return *this;
  }
  /// The versions that most builtins give their integer kernels.
  constexpr Kernel& integer_versions() { return version(2, When::Int8).version(3, When::Int16); }
  constexpr Kernel& since(Release release, When when = When::Always) {
    return version(1, when, release);
  }
};

constexpr Kernel kernel(Builtin builtin, const char* name) {
  Kernel row;
  row.builtin = builtin;
  row.name = name;
  return row;
}

ONNX2LITE_DETAIL_END
