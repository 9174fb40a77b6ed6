// The default target: LiteRT on a CPU, where XNNPACK takes most operators.
#pragma once

#include "onnx2lite/backends/accelerator.hpp"
#include "onnx2lite/backends/litert/runtime.hpp"
#include "onnx2lite/backends/xnnpack/allow_float16.hpp"
#include "onnx2lite/backends/xnnpack/cache_strips.hpp"
#include "onnx2lite/backends/xnnpack/lower_for_speed.hpp"
#include "onnx2lite/backends/xnnpack/spare_work.hpp"
#include "onnx2lite/backends/xnnpack/winograd/winograd.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace xnnpack {

struct Definition {
  static constexpr Backend kBackend = [] {
    Backend backend = litert::runtime(Target::LiteRt, "litert");
    backend.add(Flaw::Overflows, Builtin::Sin);
    backend.add(Flaw::Overflows, Builtin::Quantize, When::GivesInt16);
    backend.add(Flaw::Slow, Builtin::Conv2D, When::Int16);
    backend.add(Flaw::Slow, Builtin::Equal);
    backend.add(Flaw::Slow, Builtin::StridedSlice);
    return backend;
  }();
  static constexpr const Accelerator* kAccelerator = nullptr;
  using OwnPasses = Passes<passes::SpareWork, passes::Winograd, passes::LowerForSpeed,
                           passes::CacheStrips, passes::KeepMasksAndFloors, passes::AllowFloat16>;
};

}  // namespace xnnpack

ONNX2LITE_DETAIL_END
