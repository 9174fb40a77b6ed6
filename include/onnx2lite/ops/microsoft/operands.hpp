// The many optional operands of ONNX Runtime's operators.
#pragma once

#include "onnx2lite/import/call.hpp"
#include "onnx2lite/primitives/arithmetic.hpp"

ONNX2LITE_DETAIL_BEGIN

inline Value plus_optional(Value x, Value addend) { return addend ? x + addend : x; }

inline void refuse_inputs_from(const Call& call, int first, int last = INT_MAX) {
  for (int i = first; i < call.input_count() && i <= last; ++i) {
    if (call.any_input(i)) call.unsupported({"input ", i, " is not supported"});
  }
}

ONNX2LITE_DETAIL_END
