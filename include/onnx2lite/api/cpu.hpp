#pragma once

namespace onnx2lite {

/// The core that TFLite Micro runs on. It decides which kernels the firmware can have.
enum class Cpu {
  Any,
  CortexM0,
  CortexM0Plus,
  CortexM3,
  CortexM4,
  CortexM7,
  CortexM23,
  CortexM33,
  CortexM35P,
  CortexM52,
  CortexM55,
  CortexM85,
};

}  // namespace onnx2lite
