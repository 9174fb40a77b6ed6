"""GCC and Clang evaluate arguments in opposite orders, and must still write the same file."""

import subprocess

import pytest

from harness import ROOT, model
from harness.decoders import DECODERS
from harness.random_graphs import draw

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("compilers")]
MAIN = """#include <onnx2lite/onnx2lite.hpp>
#include "files.hpp"
int main(int argc, char** argv) {
  return convert_file(argc, argv, [](const std::string& model) { return onnx2lite::convert(model); });
}"""
MODELS = {
    "a test of sizes": """(float[N] x, float[M] z) => (y) {
      n = Shape(x)  m = Shape(z)  same = Equal(n, m)
      y = If(same) <then_branch = a () => (p) { p = Exp(x) },
                    else_branch = b () => (q) { q = Neg(x) }> }""",
    "a least of two formulas": """(float[N,3,H,W] x) => (y) {
      y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x) }""",
    "axes that are computed": "(float[3,2,2] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }",
    "a loop that reads from outside": """(float[N,3,H,W] x, float[R,4] r, int64[R] b) => (y) {
      y = RoiAlign<output_height=2, output_width=3, mode="max">(x, r, b) }""",
}


@pytest.fixture(scope="module")
def files_of(tmp_path_factory):
    """What each compiler's converter writes for a case: bytes, or None."""
    folder, compilers = tmp_path_factory.mktemp("compilers"), ("g++", "clang++")
    flags = ["-std=c++17", "-xc++", "-", f"-I{ROOT / 'include'}", f"-I{ROOT / 'examples'}"]
    for name in compilers:
        subprocess.run([name, *flags, "-o", folder / name], input=MAIN, text=True, check=True)

    def convert(case):
        source, file = folder / "model.onnx", folder / "model.tflite"
        source.write_bytes(case.proto.SerializeToString())
        for name in compilers:
            done = subprocess.run([folder / name, source, file], capture_output=True)
            yield file.read_bytes() if done.returncode == 0 else None

    return convert


@pytest.mark.parametrize("name", [*MODELS, *DECODERS])
def test_open_sizes_and_bodies(name, files_of):
    first, second = files_of(model(MODELS[name]) if name in MODELS else DECODERS[name].build())
    assert first is not None
    assert first == second


def test_random_graphs(files_of):
    files = [tuple(files_of(trial.case(trial.outputs))) for trial in map(draw, range(200))]
    assert sum(first is not None for first, _ in files) > 150
    assert [seed for seed, (first, second) in enumerate(files) if first != second] == []
