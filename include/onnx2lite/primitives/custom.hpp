// An operator for which the user brings a kernel.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kCustom = describe(Builtin::Custom).with_traits(Trait::kImpure);

ONNX2LITE_DETAIL_END
