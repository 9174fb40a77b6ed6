#include "arena_text.hpp"

namespace onnx2lite::command {

void print_arena(std::ostream& out, const Model& model) {
  if (!model.arena) return;
  out << "  an arena of " << model.arena->on_32_bits << " bytes, or " << model.arena->on_64_bits
      << " with 64-bit pointers\n";
}

void declare_arena(std::ostream& out, const Model& model) {
  out << "// A lower bound for the arena: the tensors that are alive at once.\n"
      << "constexpr std::size_t kLeastArenaSize = " << model.peak_tensor_bytes << ";\n";
  if (!model.arena) return;
  out << "// An arena that is enough for the reference kernels. Vendors' kernels may need more.\n"
      << "constexpr std::size_t kArenaSize = sizeof(void*) > 4 ? " << model.arena->on_64_bits
      << " : " << model.arena->on_32_bits << ";\n";
}

}  // namespace onnx2lite::command
