// Converts the digit model on a Cortex-M7: from flash into a fixed buffer, with no heap. It hands
// the file and its use of memory to the debugger.
#define ONNX2LITE_FIXED_SIZES
#define ONNX2LITE_TERSE  // Messages then give only the node and the error's code.
#include <onnx2lite/onnx2lite.hpp>

#include "board.hpp"

namespace ops = onnx2lite::ops;
namespace passes = onnx2lite::passes;
using Ops =
    onnx2lite::OpSet<ops::Relu, ops::Softmax, ops::Gemm, ops::Flatten, ops::Conv, ops::MaxPool>;
using Pipeline = onnx2lite::Passes<passes::ChooseLayout, passes::FuseLayers, passes::PlanArena>;

extern "C" const unsigned char onnx_begin[], onnx_end[];
asm(".section .rodata\nonnx_begin: .incbin \"digits.onnx\"\nonnx_end:\n.text");

// Nothing calls these. They keep the C library's heap out of the flash.
extern "C" void* malloc(std::size_t /*size*/) { board::stop(3); }
extern "C" void free(void* /*block*/) {}
void* operator new[](std::size_t /*size*/) { board::stop(3); }
void operator delete[](void* /*block*/) noexcept {}
void operator delete[](void* /*block*/, std::size_t /*size*/) noexcept {}
void operator delete(void* /*block*/) noexcept {}
void operator delete(void* /*block*/, std::size_t /*size*/) noexcept {}

static unsigned char workspace[128 << 10];

int run() {
  onnx2lite::BufferAllocator allocator(workspace, sizeof(workspace));
  onnx2lite::Options options;
  options.allocator = &allocator;
  options.target = onnx2lite::Target::Micro;
  const auto model = onnx2lite::convert<Ops, Pipeline>(
      {onnx_begin, static_cast<std::size_t>(onnx_end - onnx_begin)}, options);
  if (!model) {
    board::save("error.txt", model.error().message.data(), model.error().message.size());
    return 1;
  }
  const std::uint32_t memory[] = {static_cast<std::uint32_t>(allocator.peak()),
                                  board::stack_used()};
  board::save("digits.tflite", model->bytes.data(), model->bytes.size());
  board::save("memory.bin", memory, sizeof(memory));
  return 0;
}
