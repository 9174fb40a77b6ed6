// Operators that ONNX has withdrawn, and that conversions from Core ML still carry.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/arithmetic.hpp"
#include "onnx2lite/primitives/slice.hpp"

ONNX2LITE_DETAIL_BEGIN

namespace ops {

struct ImageScaler {
  static constexpr OpInfo info{"ImageScaler", 1, "bias scale", "MUL ADD"};
  static Value build(Call& call) {
    const Value y = call.input(0, 4, 4) * call.real("scale", 1);
    const Span<const float> bias = call.reals("bias");
    if (bias.empty()) return y;
    return y +
           tabulate(call.graph, y.type(), {bias.size(), 1, 1}, [&](int64_t i) { return bias[i]; });
  }
};

struct Crop {
  static constexpr OpInfo info{"Crop", 1, "border scale", "SLICE"};
  static Value build(Call& call) {
    const Value x = call.input(0, 4, 4);
    const Span<const int64_t> border = call.integers("border");
    const Span<const int64_t> sizes = call.integers("scale");
    call.require(border.size() == 4 && (sizes.empty() || sizes.size() == 2),
                 {"border must have 4 numbers, and scale 2 or none"});
    const Dim left = border[0];
    const Dim top = border[1];
    const Dim height = sizes.empty() ? x.dim(2) - top - border[3] : sizes[0];
    const Dim width = sizes.empty() ? x.dim(3) - left - border[2] : sizes[1];
    return slice_axis(slice_axis(x, 2, top, height), 3, left, width);
  }
};

}  // namespace ops

ONNX2LITE_DETAIL_END
