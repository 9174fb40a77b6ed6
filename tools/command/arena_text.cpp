#include "arena_text.hpp"

#include <algorithm>
#include <string>

namespace onnx2lite::command {
namespace {

std::uint64_t with_helium(const ArenaSize& size) {
  return std::max(size.with(Kernels::Helium), size.with(Kernels::HeliumForSize));
}

/// One branch of an #if.
void define(std::ostream& out, const char* directive, const char* name, const std::string& value) {
  out << directive << "\nconstexpr std::size_t " << name << " = " << value << ";\n";
}

std::string by_pointer(std::uint64_t on_64_bits, std::uint64_t on_32_bits) {
  return "sizeof(void*) > 4 ? " + std::to_string(on_64_bits) + " : " + std::to_string(on_32_bits);
}

/// CMSIS-NN chooses by these macros (arm_nn_math_types.h).
void declare_cmsis_nn_size(std::ostream& out, const ArenaSize& size) {
  const auto branch = [&](const char* directive, std::uint64_t bytes) {
    define(out, directive, "kCmsisNnArenaSize", std::to_string(bytes));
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
  define(out, "#  endif\n#else", "kCmsisNnArenaSize", by_pointer(size.on_64_bits + plain, plain));
  out << "#endif\n";
}

/// Zephyr and Arduino do not show CMSIS_NN to the application, so its absence proves nothing on
/// Arm. It does in a file that has the other macros of Micro's Makefile, or Zephyr's settings.
void declare_chosen_size(std::ostream& out) {
  define(out, "#if defined(CMSIS_NN) || defined(CONFIG_TENSORFLOW_LITE_MICRO_CMSIS_NN_KERNELS)",
         "kArenaSize", "kCmsisNnArenaSize");
  define(out,
         "#elif (defined(__arm__) || defined(__ICCARM__)) && \\\n"
         "    !defined(CONFIG_TENSORFLOW_LITE_MICRO) && \\\n"
         "    !defined(KERNELS_OPTIMIZED_FOR_SPEED) && !defined(KERNELS_OPTIMIZED_FOR_SIZE)",
         "kArenaSize",
         "kCmsisNnArenaSize > kReferenceArenaSize ? kCmsisNnArenaSize : kReferenceArenaSize");
  define(out, "#else", "kArenaSize", "kReferenceArenaSize");
  out << "#endif\n";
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

void declare_arena(std::ostream& out, const Model& model) {
  out << "// A lower bound for the arena: the tensors that are alive at once.\n"
      << "constexpr std::size_t kLeastArenaSize = " << model.peak_tensor_bytes << ";\n";
  if (!model.arena) return;
  const ArenaSize& size = *model.arena;
  out << "\n// The arena for the reference kernels, and for CMSIS-NN on the core that this is "
         "compiled for.\nconstexpr std::size_t kReferenceArenaSize = "
      << by_pointer(size.on_64_bits, size.on_32_bits) << ";\n";
  declare_cmsis_nn_size(out, size);
  out << "\n// The arena to use: the larger one, unless the macros tell which kernels there are.\n"
      << "// Other kernels, such as ESP-NN's, need more.\n";
  declare_chosen_size(out);
}

}  // namespace onnx2lite::command
