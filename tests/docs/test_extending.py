"""The steps of extending.md, carried out on a copy of the library."""

import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from harness import ROOT, model
from harness.command import Converted
from harness.compare import judge

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("extending")]
CONVERTER = """#include <onnx2lite/extend.hpp>
#include <onnx2lite/onnx2lite.hpp>
#include "files.hpp"
using namespace onnx2lite;
struct Distance {
  static constexpr extend::OpInfo info{"Sub", 1, "", "SQUARED_DIFFERENCE", ""};
  static extend::Value build(extend::Call& call) {
    return squared_difference(call.input(0), call.input(1));
  }
};
int main(int argc, char** argv) {
  using Ops = OpSet<ops::Abs, ops::Pow, Distance>;
  Options options;
  if (argv[1][0] != 'l') options.target = Target::Example;
  return convert_file(argc - 1, argv + 1, [&](const std::string& onnx) {
    return argv[1][0] == 'u' ? convert<Ops, Passes<passes::Simplify>>(onnx, options)
                             : convert<Ops>(onnx, options);
  });
}"""


def samples_of(heading):
    section = (ROOT / "docs/extending.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return [textwrap.dedent(text) for text in re.findall(r"(?s)```text\n(.*?) *```", section)]


@pytest.fixture(scope="module")
def convert_with(tmp_path_factory):
    """The first argument is `litert`, `example`, or `uncured` for that without its pass."""
    copy = tmp_path_factory.mktemp("extending")
    for folder in ("include", "scripts"):
        shutil.copytree(ROOT / folder, copy / folder)
    library = copy / "include" / "onnx2lite"

    def insert(header, before, text):
        start, found, end = (library / header).read_text().partition(before)
        assert found, header
        (library / header).write_text(start + text + found + end)

    insert("passes/simplify/simplify.hpp", '    {"gather_runs"', *samples_of("A rule"))
    insert("api/target.hpp", " };", ", Example")
    (library / "backends/example").mkdir()
    (library / "backends/example/backend.hpp").write_text(*samples_of("A runtime"))
    row, cell, primitive = samples_of("A builtin")
    insert("ir/builtins.hpp", "  MirrorPad =", "SquaredDifference = 99,")
    insert("ir/builtins.hpp", "    kernel(Builtin::Pow", row)
    insert("backends/litert/kernels.hpp", "    {kBool", cell)
    insert("primitives/arithmetic.hpp", "ONNX2LITE_DETAIL_END", primitive)
    listing = "import generate; print(generate.backend_list())"
    backends = subprocess.check_output([sys.executable, "-c", listing], cwd=copy / "scripts")
    (library / "driver/backends.hpp").write_bytes(backends)
    compiler = ["clang++", "-std=c++17", "-Iinclude", f"-I{ROOT / 'examples'}", "-xc++", "-"]
    subprocess.run(compiler, input=CONVERTER, text=True, cwd=copy, check=True)

    def convert(how, case):
        path, output = copy / "model.onnx", copy / f"{how}.tflite"
        path.write_bytes(case.proto.SerializeToString())
        done = subprocess.run([copy / "a.out", how, path, output], capture_output=True, text=True)
        return Converted(output.read_bytes(), done) if done.returncode == 0 else done.stderr

    return convert


def test_a_rule(convert_with):
    case = model("(float[5] x) => (y) { a = Abs(x)  y = Pow(a, two) }", two=2.0)
    file = convert_with("litert", case)
    assert file.ops == {"SQUARE": 1}
    judge(file, case, [])


def test_a_runtime(convert_with):
    case = model("(float[5] x) => (y) { y = Pow(x, two) }", two=2.0)
    file = convert_with("example", case)
    assert file.ops == {"MUL": 1}
    judge(file, case, [])
    assert "SQUARE wrong; add example::AvoidFaults" in convert_with("uncured", case)


def test_a_builtin(convert_with):
    case = model("(float[5] x, float[5] v) => (y) { y = Sub(x, v) }")
    file = convert_with("litert", case)
    assert file.ops == {"SQUARED_DIFFERENCE": 1}
    judge(file, case, [], expected=lambda feed: [(feed["x"] - feed["v"]) ** 2])
