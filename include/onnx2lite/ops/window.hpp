// The attributes that convolutions and pools share.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/window.hpp"

ONNX2LITE_DETAIL_BEGIN

/// One positive number for each spatial axis; 1 if the attribute is left out.
inline PerAxis<int64_t> spatial_numbers(const Call& call, std::string_view name, int rank) {
  const Span<const int64_t> given = call.integers(name);
  if (given.empty()) return PerAxis<int64_t>::filled(rank, 1);
  call.require(
      given.size() == rank && all_of(given, [](int64_t n) { return n >= 1 && n < 1 << 24; }),
      {"the attribute ", name, " must have ", rank, " positive numbers, not ", given});
  return given;
}

inline std::string_view auto_pad(const Call& call) {
  return call.has("auto_pad") && call.text("auto_pad").empty()
             ? "NOTSET"
             : call.choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

/// The window with its explicit pads. An empty `kernel` stands for the attribute.
inline Window plain_window(const Call& call, int rank, const Shape& kernel = {}) {
  call.require(!kernel.empty() || call.has("kernel_shape"),
               {"the attribute kernel_shape is missing"});
  const auto sizes = spatial_numbers(call, "kernel_shape", rank);
  const auto strides = spatial_numbers(call, "strides", rank);
  const auto dilations = spatial_numbers(call, "dilations", rank);
  const Span<const int64_t> pads =
      auto_pad(call) == "NOTSET" ? call.integers("pads") : Span<const int64_t>();
  call.require(
      (pads.empty() || pads.size() == 2 * rank) && all_of(pads, [](int64_t n) { return n >= 0; }),
      {"the pads must be ", 2 * rank, " numbers from 0 up, not ", pads});
  Window window;
  for (int i = 0; i < rank; ++i) {
    window.push_back({kernel.empty() ? sizes[i] : fixed(kernel[i]), strides[i], dilations[i],
                      pads.empty() ? 0 : pads[i], pads.empty() ? 0 : pads[rank + i]});
    call.require(window[i].kernel == sizes[i] || !call.has("kernel_shape"),
                 {"kernel_shape does not fit the weights' ", kernel});
  }
  return window;
}

/// The window on `x`, with auto_pad worked out.
inline Window window_of(const Call& call, Value x, const Shape& kernel = {}) {
  Window window = plain_window(call, x.rank() - 2, kernel);
  const std::string_view mode = auto_pad(call);
  for (int i = 0; mode[0] == 'S' && i < window.size(); ++i) {
    window[i] = window[i].padded_same(x.dim(2 + i));
    if (mode == "SAME_LOWER") std::swap(window[i].before, window[i].after);
  }
  return window;
}

ONNX2LITE_DETAIL_END
