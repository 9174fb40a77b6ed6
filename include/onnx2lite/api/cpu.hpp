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

constexpr bool may_have_helium(Cpu cpu) {
  return cpu == Cpu::Any || cpu == Cpu::CortexM52 || cpu == Cpu::CortexM55 || cpu == Cpu::CortexM85;
}

constexpr bool may_have_dsp(Cpu cpu) {
  return cpu != Cpu::CortexM0 && cpu != Cpu::CortexM0Plus && cpu != Cpu::CortexM3 &&
         cpu != Cpu::CortexM23;
}

}  // namespace onnx2lite
