// The Fourier transform of real numbers, and the parts of its complex result.
#pragma once

#include "onnx2lite/ir/emit.hpp"

ONNX2LITE_DETAIL_BEGIN

inline constexpr Primitive kRfft = describe(Builtin::Rfft2D);
inline constexpr Primitive kReal = describe(Builtin::Real);
inline constexpr Primitive kImag = describe(Builtin::Imag);

ONNX2LITE_DETAIL_END
