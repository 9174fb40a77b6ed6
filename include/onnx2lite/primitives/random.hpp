// LiteRT's generators of random numbers.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace option {
inline constexpr OptionKey kSeed{"seed", OptionKey::kLong};
inline constexpr OptionKey kSeed2{"seed2", OptionKey::kLong};
}  // namespace option

inline constexpr OptionsTable kRandomOptions =
    options_table(UnionTag{114}, option::kSeed, option::kSeed2);

constexpr Primitive generator(Builtin builtin) {
  return describe(builtin).with_traits(Trait::kImpure).with_options(kRandomOptions);
}

inline constexpr Primitive kRandomUniform = generator(Builtin::RandomUniform);
inline constexpr Primitive kRandomNormal = generator(Builtin::RandomStandardNormal);

ONNX2LITE_DETAIL_END
