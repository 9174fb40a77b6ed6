// LiteRT's GPU accelerator.
#pragma once

#include "onnx2lite/backends/gpu/check.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace gpu {

struct Definition {
  static constexpr Backend kBackend = [] {
    Backend backend = on_device(litert::runtime(Target::Gpu, "gpu"));
    backend.runtime = "LiteRT's GPU accelerator";
    backend.check = check;
    backend.float_bits = 16;
    backend.shapes = Shapes::Resizable;  // One computed shape fails the whole model's compilation.
    backend.has_empty_results = false;   // It divides by their sizes.
    backend.missing_types = kShortInts;  // It aborts on such constants.
    backend.add(Flaw::Missing, Builtin::Bitcast, When::GivesShortIntegers);
    backend.add(Flaw::Saturates, Builtin::Cast, When::GivesShortIntegers);
    backend.add(Flaw::Missing,
                Builtin::While);  // It does not see what its body computed on the GPU.
    backend.add(Flaw::Slow, Builtin::Cast, When::OnConstants);
    for (const Builtin builtin : {Builtin::Div, Builtin::Pow}) backend.add(Flaw::Inexact, builtin);
    // A shader may assume that there is no NaN.
    for (const Builtin builtin : {Builtin::NotEqual, Builtin::Maximum})
      backend.add(Flaw::IgnoresNan, builtin);
    return backend;
  }();
  static constexpr const Accelerator* kAccelerator = &kGpu;
  using OwnPasses = Passes<passes::TuneForGpu, passes::AvoidGpuFaults, passes::AvoidLateGpuFaults>;
};

}  // namespace gpu

ONNX2LITE_DETAIL_END
