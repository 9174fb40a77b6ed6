"""One file holds the converter, and the others only declare it."""

import subprocess

import pytest

from harness import ROOT, convert

pytestmark = pytest.mark.full
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
IMPLEMENTATION = """
    #include <onnx2lite/onnx2lite.hpp>
    using namespace onnx2lite;
    using Ops = OpSet<ops::Relu, ops::Softmax, ops::Gemm, ops::Flatten, ops::Conv, ops::MaxPool>;
    ONNX2LITE_IMPLEMENT(Ops, Passes<passes::ChooseLayout, passes::FuseLayers>);"""
CALLER = """
    #include <onnx2lite/thin.hpp>
    #include "files.hpp"
    int main(int argc, char** argv) {
      return convert_file(argc, argv, [](const std::string& onnx) {
        std::vector<std::uint8_t> streamed;
        onnx2lite::VectorSink sink(streamed);
        const bool agrees = onnx2lite::convert(onnx, sink)->size == streamed.size();
        return onnx2lite::convert(agrees ? onnx : std::string());
      });
    }"""


def test_thin_callers_get_the_commands_file_and_compile_no_converter(tmp_path):
    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    (tmp_path / "once.cpp").write_text(IMPLEMENTATION)
    (tmp_path / "caller.cpp").write_text(CALLER)
    compiler = ["clang++", "-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-c"]
    call(*compiler, "-fno-exceptions", f"-I{ROOT}/include", "once.cpp")
    call(*compiler, f"-I{ROOT}/include", f"-I{ROOT}/examples", "caller.cpp")
    call(*compiler, f"-I{ROOT}/single_include", "-DONNX2LITE_THIN", f"{ROOT}/examples/minimal.cpp")
    for caller in ("caller.o", "minimal.o"):
        assert "Graph" not in call("nm", "-C", caller)
        call("clang++", caller, "once.o")
        call("./a.out", DIGITS, "out")
        assert (tmp_path / "out").read_bytes() == convert(DIGITS).data
