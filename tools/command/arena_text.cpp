#include "arena_text.hpp"

#include <algorithm>
#include <string>

namespace onnx2lite::command {
namespace {

std::uint64_t with_helium(const ArenaSize& size) {
  return std::max(size.with(Kernels::Helium), size.with(Kernels::HeliumForSize));
}

/// One branch of an #if.
void define(const Constants& constants, const char* directive, const char* name,
            const std::string& value) {
  constants.out << directive << "\n";
  constants.define("std::size_t", name, value);
}

std::string by_pointer(std::uint64_t on_64_bits, std::uint64_t on_32_bits) {
  return "sizeof(void*) > 4 ? " + std::to_string(on_64_bits) + " : " + std::to_string(on_32_bits);
}

/// CMSIS-NN chooses by these macros (arm_nn_math_types.h).
void declare_cmsis_nn_size(const Constants& constants, const ArenaSize& size) {
  std::ostream& out = constants.out;
  const auto branch = [&](const char* directive, std::uint64_t bytes) {
    define(constants, directive, "CmsisNnArenaSize", std::to_string(bytes));
  };
  out << "#if (defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE & 1) || defined(ARM_MATH_MVEI) || "
         "\\\n    defined(ARM_MATH_HELIUM)\n";
  branch("#  if defined(KERNELS_OPTIMIZED_FOR_SPEED)", size.with(Kernels::Helium));
  branch("#  elif defined(KERNELS_OPTIMIZED_FOR_SIZE)", size.with(Kernels::HeliumForSize));
  branch("#  else", with_helium(size));
  out << "#  endif\n#elif defined(__ARM_FEATURE_DSP) || defined(ARM_MATH_DSP)\n";
  branch("#  if defined(__ARMCC_VERSION)", size.with(Kernels::DspArmclang));
  branch("#  else", size.with(Kernels::Dsp));
  // On a host, the sum has room for both the wider records and CMSIS-NN's buffers.
  const std::uint64_t plain = size.with(Kernels::CmsisNn);
  define(constants, "#  endif\n#else", "CmsisNnArenaSize",
         by_pointer(size.on_64_bits + plain, plain));
  out << "#endif\n";
}

/// Zephyr and Arduino do not show CMSIS_NN to the application, so its absence proves nothing on
/// Arm. It does in a file that has the other macros of Micro's Makefile, or Zephyr's settings.
void declare_chosen_size(const Constants& constants) {
  const std::string cmsis_nn = constants.name_of("CmsisNnArenaSize");
  const std::string reference = constants.name_of("ReferenceArenaSize");
  define(constants,
         "#if defined(CMSIS_NN) || defined(CONFIG_TENSORFLOW_LITE_MICRO_CMSIS_NN_KERNELS)",
         "ArenaSize", cmsis_nn);
  define(constants,
         "#elif (defined(__arm__) || defined(__ICCARM__)) && \\\n"
         "    !defined(CONFIG_TENSORFLOW_LITE_MICRO) && \\\n"
         "    !defined(KERNELS_OPTIMIZED_FOR_SPEED) && !defined(KERNELS_OPTIMIZED_FOR_SIZE)",
         "ArenaSize", cmsis_nn + " > " + reference + " ? " + cmsis_nn + " : " + reference);
  define(constants, "#else", "ArenaSize", reference);
  constants.out << "#endif\n";
}

}  // namespace

void print_arena(std::ostream& out, const Model& model) {
  if (!model.arena) return;
  const ArenaSize& size = *model.arena;
  out << "  an arena of " << size.needed() << " bytes";
  if (size.cpu != Cpu::Any) {
    out << " on this core\n";
    return;
  }
  const std::uint64_t cmsis_nn = std::max(
      {size.with(Kernels::CmsisNn), size.with(Kernels::Dsp), size.with(Kernels::DspArmclang)});
  out << " in the worst case; --cpu names the core\n"
      << "    reference kernels: " << size.on_32_bits << ", or " << size.on_64_bits
      << " with 64-bit pointers; CMSIS-NN: " << cmsis_nn << ", or " << with_helium(size)
      << " with Helium\n";
}

void declare_arena(const Constants& constants, const Model& model) {
  std::ostream& out = constants.out;
  out << "// A lower bound for the arena: the tensors that are alive at once.\n";
  constants.define("std::size_t", "LeastArenaSize", std::to_string(model.peak_tensor_bytes));
  if (!model.arena) return;
  const ArenaSize& size = *model.arena;
  out << "\n// The arena for the reference kernels, and for CMSIS-NN on the core that this is "
         "compiled for.\n";
  constants.define("std::size_t", "ReferenceArenaSize",
                   by_pointer(size.on_64_bits, size.on_32_bits));
  declare_cmsis_nn_size(constants, size);
  out << "\n// The arena to use: the larger one, unless the macros tell which kernels there are.\n"
      << "// Other kernels, such as ESP-NN's, need more.\n";
  declare_chosen_size(constants);
}

}  // namespace onnx2lite::command
