// Arm's Ethos-U. TFLite Micro runs what Vela leaves, and Vela plans the arena.
#pragma once

#include "onnx2lite/backends/ethos/vela.hpp"
#include "onnx2lite/backends/micro/backend.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace ethos {

struct Definition {
  static constexpr Backend kBackend = [] {
    Backend backend = micro::runtime(Target::EthosU, "ethos-u");
    backend.is_compiled = is_compiled;
    backend.add(Flaw::FailsOnEmpty, Builtin::Reshape);
    return backend;
  }();
  static constexpr const Accelerator* kAccelerator = &kNpu;
  using OwnPasses = Passes<passes::AvoidMicroFaults>;
};

}  // namespace ethos

ONNX2LITE_DETAIL_END
