#pragma once

#include <algorithm>
#include <cstdint>

#include "onnx2lite/api/cpu.hpp"

namespace onnx2lite {

/// The builds of TFLite Micro whose arenas differ. A core that can run one can run those before it.
enum class Kernels {
  Reference,
  CmsisNn,  ///< Without extensions.
  Dsp,
  DspArmclang,    ///< CMSIS-NN takes other paths with Arm Compiler 6.
  HeliumForSize,  ///< Without KERNELS_OPTIMIZED_FOR_SPEED.
  Helium,
  ReferenceOn64Bits,
};

inline constexpr int kKernelSets = static_cast<int>(Kernels::ReferenceOn64Bits) + 1;

/// How many of those, from the first, firmware for a core may be built with.
constexpr int kernel_sets_of(Cpu cpu) {
  if (cpu == Cpu::Any) return kKernelSets;
  if (may_have_helium(cpu)) return static_cast<int>(Kernels::Helium) + 1;
  return static_cast<int>(may_have_dsp(cpu) ? Kernels::DspArmclang : Kernels::CmsisNn) + 1;
}

/// The bytes of arena that TFLite Micro needs.
struct ArenaSize {
  /// Those of CMSIS-NN are 0 in a converter without passes::PlanForCmsisNn.
  std::uint64_t by_kernels[kKernelSets] = {};
  Cpu cpu = Cpu::Any;  ///< Options::cpu

  // With the reference kernels, by the width of a pointer.
  std::uint64_t on_32_bits = 0;
  std::uint64_t on_64_bits = 0;

  std::uint64_t with(Kernels kernels) const { return by_kernels[static_cast<int>(kernels)]; }

  /// The most that any build for `cpu` needs. Options::max_arena bounds this.
  std::uint64_t needed() const {
    return *std::max_element(by_kernels, by_kernels + kernel_sets_of(cpu));
  }
};

}  // namespace onnx2lite
