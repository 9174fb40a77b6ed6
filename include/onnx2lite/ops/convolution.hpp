// Convolutions.
#pragma once

#include "onnx2lite/ops/window.hpp"
#include "onnx2lite/primitives/convolution.hpp"
#include "onnx2lite/primitives/functions.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Value convolve(const Call& call, Value x, Value weights, Value bias) {
  call.require(x.rank() >= 3 && weights.rank() == x.rank(),
               {"the weights ", weights.shape(), " do not fit the input ", x.shape()});
  return convolution(x, weights, bias, window_of(call, x, weights.shape().from(2)),
                     call.count("group", 1));
}

inline Value convolve_transposed(const Call& call, Value x, Value weights, Value bias) {
  call.require(x.rank() >= 3 && weights.rank() == x.rank(),
               {"the weights ", weights.shape(), " do not fit the input ", x.shape()});
  Window window = plain_window(call, x.rank() - 2, weights.shape().from(2));
  const Span<const int64_t> extra = call.integers("output_padding");
  const Span<const int64_t> sizes = call.integers("output_shape");
  call.require(extra.empty() || extra.size() == window.size(),
               {"output_padding does not fit the input ", x.shape()});
  call.require(sizes.empty() || sizes.size() >= window.size(),
               {"output_shape does not fit the input ", x.shape()});
  const std::string_view mode = auto_pad(call);
  for (int i = 0; i < window.size(); ++i) {
    Slide& slide = window[i];
    const int64_t added = extra.empty() ? 0 : extra[i];
    if (!sizes.empty() || mode[0] == 'S') {
      const Dim wanted =
          sizes.empty() ? x.dim(2 + i) * slide.stride : sizes[sizes.size() - window.size() + i];
      const Dim total = (x.dim(2 + i) - 1) * slide.stride + slide.extent() + added - wanted;
      slide.before = floor_div(maximum(total, 0) + (mode == "SAME_UPPER" ? 0 : 1), 2);
      slide.after = total - slide.before;
    }
    slide.after = slide.after - added;
  }
  return transposed_convolution(x, weights, bias, window, call.count("group", 1));
}

inline constexpr const char* kConvAttributes = "auto_pad dilations group kernel_shape pads strides";
inline constexpr const char* kConvTransposeAttributes =
    "auto_pad dilations group kernel_shape pads strides output_padding output_shape";

struct CausalConvolution {
  Value output;
  Value state;  ///< The last samples, which the next call needs.
};

/// Convolves each channel of [batch, channels, length] after the `past` samples, or after zeros.
inline CausalConvolution convolve_causally(const Call& call, Value x, Value past) {
  const Value weights = call.input(1, 3, 3);
  const Slide slide{fixed(weights.dim(2)), 1, call.count("dilation", 1)};
  const Dim history = slide.extent() - 1;
  call.require(!past || (past.rank() == 3 && !surely_differ(past.dim(2), history)),
               {"the past state must hold ", history, " samples"});
  const Value samples = past ? concat({reshape(past, past.shape().with(2, history)), x}, 2)
                             : pad_axis(x, 2, history, 0);
  const Value y = x.size() == 0 ? x
                                : convolution(samples, weights, call.optional_input(2), {slide},
                                              fixed(weights.dim(0)));
  return {call.choice("activation", "none silu swish") == "none" ? y : y * sigmoid(y),
          slice_axis(samples, 2, x.dim(2), history)};
}

namespace ops {

struct Conv {
  static constexpr OpInfo info{
      "Conv", 1, kConvAttributes, "CONV_2D DEPTHWISE_CONV_2D",
      "channels and kernel must be known; strides and dilations up to 32767"};
  static Value build(Call& call) {
    return convolve(call, call.input(0), call.input(1), call.optional_input(2));
  }
};

struct ConvTranspose {
  static constexpr OpInfo info{"ConvTranspose", 1, kConvTransposeAttributes,
                               "TRANSPOSE_CONV CONV_2D", "as Conv"};
  static Value build(Call& call) {
    return convolve_transposed(call, call.input(0), call.input(1), call.optional_input(2));
  }
};

struct CausalConvWithState {
  static constexpr OpInfo info{"CausalConvWithState", 29, "activation dilation",
                               "DEPTHWISE_CONV_2D", "as Conv"};
  static void build(Call& call) {
    const CausalConvolution result =
        convolve_causally(call, call.input(0, 3, 3), call.optional_input(3));
    call.set_output(0, result.output);
    call.set_output(1, result.state);
  }
};

}  // namespace ops
ONNX2LITE_DETAIL_END
