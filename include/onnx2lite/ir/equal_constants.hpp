// Whether two constants hold the same elements, touching as few of them as may be.
#pragma once

#include "onnx2lite/ir/values.hpp"

ONNX2LITE_DETAIL_BEGIN

/// Reads a few elements only, so that weights are not touched before they are written.
inline uint32_t sampled_hash(const Constant& constant, Type type) {
  constexpr int64_t kSamples = 4;
  const int64_t size = constant.size();
  Hasher hasher;
  for (int64_t i = 0; i < size; i += size <= kSmallConstant ? 1 : size / kSamples + 1) {
    uint64_t element = 0;
    read(constant, i, Array(type, 1, reinterpret_cast<const uint8_t*>(&element)));
    hasher.add(element);
  }
  return hasher.add_signed(size).finish();
}

/// The constants have one size.
inline bool have_same_elements(const Constant& a, const Constant& b, Type type) {
  constexpr int64_t kStep = 32;
  if (&a == &b || (a.bytes == b.bytes && a.lies_as(type) && b.lies_as(type))) return true;
  for (int64_t i = 0, size = a.size(); i < size; i += kStep) {
    uint8_t left[kStep * 8];
    uint8_t right[kStep * 8];
    const int64_t count = std::min(kStep, size - i);
    read(a, i, Array(type, count, left));
    read(b, i, Array(type, count, right));
    if (std::memcmp(left, right, static_cast<std::size_t>(count * size_of(type))) != 0)
      return false;
  }
  return true;
}

ONNX2LITE_DETAIL_END
