// TFLite Micro. The files named here are in its folder micro/.
#pragma once

#include "onnx2lite/backends/accelerator.hpp"
#include "onnx2lite/backends/litert/runtime.hpp"
#include "onnx2lite/backends/micro/activation_tables.hpp"
#include "onnx2lite/backends/micro/arena/plan_arena.hpp"
#include "onnx2lite/backends/micro/faults.hpp"
#include "onnx2lite/backends/micro/kernels.hpp"
#include "onnx2lite/backends/micro/tuning.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace micro {

inline void check(const Node& node) {
  refuse_faults(node);
  litert::check(node);
}

constexpr Backend runtime(Target target, const char* name) {
  Backend backend = on_device(Backend{target, name, "TFLite Micro", &kKernels});
  backend.check = check;
  backend.shapes = Shapes::Fixed;
  backend.has_empty_results = false;  // micro_interpreter_graph.cc takes them for open ones.
  backend.largest_file = INT32_MAX;   // It does not read Buffer.offset.
  backend.most_joined_tensors = 10;   // kernels/concatenation.cc
  backend.is_short_of_ram = true;
  backend.add(Flaw::Missing, Builtin::Dequantize, When::Float16);  // kernels/dequantize_common.cc
  backend.add(Flaw::Missing, Builtin::Cast, When::GivesBool);      // kernels/cast.cc
  backend.add(Flaw::Missing, Builtin::Quantize, When::Uint8WithoutInt8);  // quantize_common.cc
  backend.add(Flaw::Saturates, Builtin::Add);  // At the largest float: kernels/add.cc
  backend.add(Flaw::Overflows, Builtin::Quantize);
  backend.add(Flaw::Overflows, Builtin::LogSoftmax, When::Int8);
  for (const Builtin builtin : {Builtin::Logistic, Builtin::Tanh, Builtin::LogSoftmax})
    backend.add(Flaw::Saturates, builtin, When::Int8);
  return backend;
}

struct Definition {
  static constexpr Backend kBackend = [] {
    Backend backend = runtime(Target::Micro, "micro");
    backend.preferred_rank = 5;
    backend.ram_of_operator = 160;
    backend.add(Flaw::Overflows, Builtin::Softmax, When::Int8);
    return backend;
  }();
  static constexpr const Accelerator* kAccelerator = nullptr;
  using OwnPasses = Passes<passes::AvoidMicroFaults, passes::TuneForMicro, passes::PlanForCmsisNn,
                           passes::FitArena, passes::TabulateActivations, passes::PlanArena>;
};

}  // namespace micro

ONNX2LITE_DETAIL_END
