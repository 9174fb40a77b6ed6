#pragma once

#include <algorithm>
#include <cstdint>

#include "onnx2lite/api/cpu.hpp"

namespace onnx2lite {

/// The bytes of arena that TFLite Micro needs, by the kernels that it is built with.
struct ArenaSize {
  // The reference kernels, by the width of a pointer.
  std::uint64_t on_32_bits = 0;
  std::uint64_t on_64_bits = 0;

  // CMSIS-NN, by the extensions that it is compiled for.
  std::uint64_t cmsis_nn = 0;  ///< With none.
  std::uint64_t dsp = 0;
  std::uint64_t dsp_armclang = 0;  ///< Arm Compiler 6 takes other paths.
  std::uint64_t helium = 0;
  std::uint64_t helium_for_size = 0;  ///< Without KERNELS_OPTIMIZED_FOR_SPEED.

  Cpu cpu = Cpu::Any;  ///< Options::cpu

  /// The most that any build for `cpu` needs. Options::max_arena bounds this.
  std::uint64_t needed() const {
    std::uint64_t most = std::max(on_32_bits, cmsis_nn);
    if (may_have_dsp(cpu)) most = std::max({most, dsp, dsp_armclang});
    if (may_have_helium(cpu)) most = std::max({most, helium, helium_for_size});
    return cpu == Cpu::Any ? std::max(most, on_64_bits) : most;
  }
};

}  // namespace onnx2lite
