#pragma once

namespace onnx2lite {

/// The runtime or accelerator whose limits the file keeps to. Each has a folder in backends/.
enum class Target { LiteRt, Gpu, Micro, EthosU, EdgeTpu };

}  // namespace onnx2lite
