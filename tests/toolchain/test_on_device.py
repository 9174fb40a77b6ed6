"""Converting and calibrating on a Cortex-M7 under QEMU."""

import struct
import subprocess

import numpy as np
import pytest

from harness import ROOT, Builder, convert, rand

pytestmark = pytest.mark.full
BOARD = ROOT / "examples" / "cortex_m"
COMPILER = """arm-none-eabi-g++ -std=c++17 -Os -fwhole-program -DNDEBUG -mcpu=cortex-m7
  -mfloat-abi=hard -mfpu=fpv5-d16 -fno-exceptions -fno-rtti -fno-threadsafe-statics
  -Wno-psabi -ffunction-sections -fdata-sections --specs=nano.specs --specs=nosys.specs
  -nostartfiles -Wl,--gc-sections"""
QEMU = "qemu-system-arm -M mps2-an500 -nographic -semihosting -kernel main.elf"
START = r"""
#include <onnx2lite/onnx2lite.hpp>
#include "board.hpp"
using namespace onnx2lite;

extern "C" const unsigned char onnx_begin[], onnx_end[];
asm(".section .rodata\nonnx_begin: .incbin \"model.onnx\"\nonnx_end:\n.text");

// The board's external memory stands for flash.
struct ExternalSink final : Sink {
  bool write(Bytes bytes) override {
    next = std::copy(bytes.begin(), bytes.end(), next);
    return true;
  }
  std::uint8_t* const start = reinterpret_cast<std::uint8_t*>(0x60000000);
  std::uint8_t* next = start;
};

template <class Ops, class Pipeline>
int convert_and_save(Options& options) {
  options.target = Target::Micro;
  ExternalSink sink;
  const Bytes onnx{onnx_begin, static_cast<std::size_t>(onnx_end - onnx_begin)};
  const auto model = convert<Ops, Pipeline>(onnx, sink, options);
  if (model) board::save("model.tflite", sink.start, static_cast<std::size_t>(model->size));
  return model ? 0 : 10 + static_cast<int>(model.error().code);
}
"""


def converted_on_device(folder, case, source, *flags):
    (folder / "model.onnx").write_bytes(case.proto.SerializeToString())
    (folder / "main.cpp").write_text(START + source)
    # A cross compiler must not see the host's other headers.
    (folder / "flatbuffers").symlink_to("/usr/include/flatbuffers")
    paths = [f"-I{ROOT / 'include'}", f"-I{BOARD}", "-isystem.", f"-T{BOARD / 'board.ld'}"]
    command = [*COMPILER.split(), *paths, *flags, "main.cpp", "-o", "main.elf"]
    subprocess.run(command, cwd=folder, check=True)
    subprocess.run(QEMU.split(), cwd=folder, check=True, timeout=120, stdin=subprocess.DEVNULL)
    return (folder / "model.tflite").read_bytes()


def keyword_spotter():
    """A DS-CNN of 22 nodes and 94 KB."""
    g = Builder()
    x = g.input("x", [1, 1, 49, 10])
    x = g.Relu(g.Conv(x, rand(64, 1, 10, 4) / 6, rand(64), strides=[2, 2], pads=[5, 1, 5, 1]))
    for k in range(1, 5):
        weights, bias = rand(64, 1, 3, 3, seed=k) / 3, rand(64, seed=k)
        x = g.Relu(g.Conv(x, weights, bias, group=64, pads=[1] * 4))
        x = g.Relu(g.Conv(x, rand(64, 64, 1, 1, seed=k) / 8, rand(64, seed=4 + k)))
    x = g.Gemm(g.Flatten(g.GlobalAveragePool(x)), rand(12, 64) / 8, rand(12), transB=1)
    return g.model(g.Softmax(x))


def test_a_keyword_spotter_converts_in_less_than_64_kb(tmp_path):
    source = """
      using Ops = OpSet<ops::Conv, ops::Relu, ops::GlobalAveragePool, ops::Flatten, ops::Gemm,
                        ops::Softmax>;
      static unsigned char workspace[128 << 10];
      int run() {
        BufferAllocator allocator(workspace, sizeof(workspace));
        Options options;
        options.allocator = &allocator;
        const int status = convert_and_save<Ops, AllPasses>(options);
        const std::uint32_t memory[] = {allocator.peak(), board::stack_used()};
        board::save("memory.bin", memory, sizeof(memory));
        return status;
      }"""
    case = keyword_spotter()
    file = converted_on_device(tmp_path, case, source)
    assert file == convert(case, "--target", "micro").data and len(file) > 90_000
    workspace, stack = struct.unpack("<2I", (tmp_path / "memory.bin").read_bytes())
    assert workspace + stack < 64_000


def test_calibration_needs_no_threads(tmp_path):
    source = r"""
      #include <onnx2lite/calibration.hpp>
      static_assert(!ONNX2LITE_THREADS);

      extern "C" const unsigned char samples[];
      asm(".section .rodata\nsamples: .incbin \"samples.bin\"\n.text");

      // Calibration needs a heap.
      extern "C" __attribute__((used)) void* __wrap__sbrk(int increment) {
        static char* end = reinterpret_cast<char*>(0x60100000);
        return std::exchange(end, end + increment);
      }

      int run() {
        bool is_given = false;
        Calibration calibration([&](View<TensorDescription>) -> std::vector<SampleArray> {
          if (std::exchange(is_given, true)) return {};
          return {{"x", ElementType::Float32, {8, 2, 6, 6}, {samples, 8 * 2 * 6 * 6 * 4}}};
        });
        calibration.threads = 4;
        Options options;
        options.quantize = Quantize::Int8;
        options.calibration = &calibration;
        return convert_and_save<OpSet<ops::Conv, ops::Relu>, AllPasses>(options);
      }"""
    g = Builder()
    x = g.Relu(g.Conv(g.input("x", [1, 2, 6, 6]), rand(4, 2, 3, 3), rand(4)))
    case, samples = g.model(g.Conv(x, rand(3, 4, 3, 3))), rand(8, 2, 6, 6)
    samples.tofile(tmp_path / "samples.bin")
    np.save(tmp_path / "x.npy", samples)
    flags = ["--target", "micro", "--quantize", "int8", "--calibration", tmp_path / "x.npy"]
    expected = convert(case, *flags, "--threads", 4)
    assert "QUANTIZE" in expected.ops
    assert converted_on_device(tmp_path, case, source, "-Wl,--wrap=_sbrk") == expected.data
