// Every back end. Generated from backends/ by scripts/generate.py.
#pragma once

#include "onnx2lite/backends/edgetpu/backend.hpp"
#include "onnx2lite/backends/ethos/backend.hpp"
#include "onnx2lite/backends/gpu/backend.hpp"
#include "onnx2lite/backends/micro/backend.hpp"
#include "onnx2lite/backends/registry.hpp"
#include "onnx2lite/backends/xnnpack/backend.hpp"

ONNX2LITE_DETAIL_BEGIN

// clang-format off
using Backends = Registry<
    edgetpu::Definition,
    ethos::Definition,
    gpu::Definition,
    micro::Definition,
    xnnpack::Definition>;
// clang-format on

ONNX2LITE_DETAIL_END
