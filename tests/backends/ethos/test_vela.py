"""Files for Ethos-U, held against Arm's compiler Vela."""

import subprocess
import sys

import numpy as np
import pytest

from harness import ROOT, TfliteFile, convert, rand, run, single
from harness.cmsis import wrong_forms
from harness.micro import int8_flags, recurrent


def test_vela_leaves_nothing_to_the_cpu(tmp_path):
    np.save(tmp_path / "x.npy", rand(8, 1, 8, 8, low=0))
    flags = ["--quantize", "int8", "--calibration", tmp_path / "x.npy", "--target", "ethos-u"]
    digits = ROOT / "examples" / "digits" / "digits.onnx"
    convert(digits, *flags).assert_warns("QUANTIZE runs on the CPU")
    file = convert(digits, *flags, "--input-type", "int8", "--output-type", "int8")
    assert not file.warnings
    (tmp_path / "m.tflite").write_bytes(file.data)
    summary = subprocess.check_output(
        [sys.executable, "-m", "ethosu.vela", "m.tflite"], cwd=tmp_path, text=True
    )
    assert "CPU operators = 0 " in summary


EDGES = ("--input-type", "int8", "--output-type", "int8")


def compiled_by_vela(file, folder):
    (folder / "m.tflite").write_bytes(file.data)
    command = [sys.executable, "-m", "ethosu.vela", "m.tflite"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "output" / "m_vela.tflite"


@pytest.mark.parametrize("flags", [(), ("--strip",)])
def test_from_a_fused_lstm_through_vela_to_firmware(flags, tmp_path):
    case, source = recurrent(), tmp_path / "net.cc"
    file = convert(
        case,
        "--target",
        "ethos-u",
        "--fused-lstm",
        *int8_flags(case, tmp_path),
        *EDGES,
        *flags,
        "--emit-c",
        source,
    )
    file.assert_warns("with Vela, and give Vela's file to --emit-c")
    assert "Reset()" in source.with_suffix(".h").read_text()
    compiled = compiled_by_vela(file, tmp_path)
    assert TfliteFile(compiled.read_bytes()).ops == {"CUSTOM": 1}
    run(compiled, "--emit-c", source, check=True)
    (tmp_path / "main.cc").write_text("""
      #include <cstdio>
      #include "net.h"
      using namespace model_net;
      struct Resolver { int AddEthosU() { return 0; } } resolver;
      int main() {
        std::fwrite(kData, 1, kSize, stdout);
        return !AddOperators(resolver) || kInput0Shape[0] != 49 || kInput0Scale <= 0 || kLeastArenaSize < 490;
      }""")
    section = '-DONNX2LITE_MODEL_ATTRIBUTE=__attribute__((section(".npu_model")))'
    subprocess.run(["g++", section, "main.cc", "net.cc"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"]) == compiled.read_bytes()
    assert b".npu_model" in (tmp_path / "a.out").read_bytes()


@pytest.mark.parametrize(
    "case",
    [
        single("ConvTranspose", rand(1, 4, 6, 6), rand(4, 3, 2, 2), strides=[2, 2]),
        single("ConvTranspose", rand(1, 4, 6, 6), rand(4, 3, 3, 3), strides=[3, 3]),
        single("Conv", rand(2, 4, 6, 6), rand(8, 1, 3, 3), group=4),
        single("MaxPool", rand(1, 4, 16, 16), kernel_shape=[4, 4], strides=[4, 4]),
        single("AveragePool", rand(1, 4, 16, 16), kernel_shape=[9, 9], pads=[4] * 4),
        single("Resize", rand(1, 4, 6, 6), None, [1.0, 1, 2, 2], mode="linear"),
        single("Resize", rand(1, 4, 6, 6), None, [1.0, 1, 3, 3], mode="linear"),
        single("ReduceMean", rand(499, 4, 8), [1, 2]),
        single("GlobalAveragePool", rand(3, 8, 4, 4)),
        recurrent("RNN", steps=12, size=8),
    ],
    ids=lambda case: case.proto.graph.node[0].op_type,
)
def test_the_warnings_agree_with_vela(case, tmp_path):
    file = convert(case, "--target", "ethos-u", *int8_flags(case, tmp_path), *EDGES)
    left = TfliteFile(compiled_by_vela(file, tmp_path).read_bytes()).ops.keys() - {"CUSTOM"}
    assert bool(left) == any("runs on the CPU" in warning for warning in file.warnings), left


def test_only_what_vela_leaves_to_micro_is_rewritten_for_it(tmp_path):
    dense = single("MatMul", rand(2, 3, 8), rand(8, 6))
    assert convert(dense, "--target", "ethos-u", *int8_flags(dense, tmp_path), *EDGES).ops == {
        "FULLY_CONNECTED": 1
    }
    row = single("Conv", rand(1, 4, 40), rand(4, 4, 9), strides=[4], pads=[2, 3])
    file = convert(row, "--target", "ethos-u", *int8_flags(row, tmp_path), *EDGES)
    compiled = TfliteFile(compiled_by_vela(file, tmp_path).read_bytes())
    assert "CONV_2D" in compiled.ops and not wrong_forms(compiled)
