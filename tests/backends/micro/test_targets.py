"""Microcontrollers, accelerators and older runtimes."""

import re
import subprocess
import sys

import numpy as np
import pytest

from harness import (
    ROOT,
    Builder,
    check,
    convert,
    live,
    model,
    rand,
    reference,
    refused,
    run_micro,
    single,
)

MICRO = ("--target", "micro")


@pytest.mark.parametrize(
    "case",
    [
        single("Gelu", rand(2, 9) * 4),
        single("Gelu", rand(2, 9) * 4, approximate="tanh"),
        single("Tile", rand(2, 3), [2, 3]),
        single("Sign", np.float32([-2, 0, 3])),
        single("Clip", rand(9) * 3, -1.0, 1.0),
        single("Pow", rand(9, low=0.1), 1.7),
        single("Concat", rand(2, 3), *[live(rand(2, 3, seed=k)) for k in range(12)], axis=1),
        single("Transpose", rand(2, 3, 2, 3, 2, 3), perm=[5, 3, 1, 4, 2, 0]),
        single("Gather", rand(5, 3), live([4, -1, 0])),
        single("ArgMax", rand(3, 5), axis=1),
        single("Cast", np.float32([0, 2]), to=9),
        single("Cast", rand(7, dtype=np.uint8), to=1),
        single("MatMul", rand(2, 200, dtype=np.float32), rand(200, 3)),
        single("LSTM", rand(20, 1, 3), rand(1, 8, 3), rand(1, 8, 2), hidden_size=2),
    ],
    ids=lambda case: case.proto.graph.node[0].op_type,
)
def test_tflite_micro_runs_what_it_has_no_builtin_for(case):
    check(case, *MICRO, atol=1e-4)


def test_int64_at_the_interface_becomes_int32():
    file = check(single("Gather", rand(5, 3), live([4, 0])), *MICRO)
    assert file.dtype("x1") == np.int32
    file.assert_warns("'x1' is int32.*interface_changed")


def test_what_micro_lacks_is_refused():
    refused(single("Relu", live(rand(2), ["N"])), *MICRO, match="--dim N=N")
    refused(single("NonZero", rand(3)), *MICRO, match="NonZero.*TFLite Micro has no WHERE")
    refused(single("Relu", rand(2)), *MICRO, "--quantize", "dynamic", match="no hybrid")


def test_operators_are_ordered_for_a_low_peak(tmp_path):
    # Depth first, `wide` would stay alive beside `other`.
    text = """(float[1,10] x) => (y, z) { wide = MatMul(x, up)  a = ReduceMax(wide)
      other = MatMul(x, up2)  b = ReduceMax(other)  y = Add(a, b)  z = ReduceMin(wide) }"""
    check(
        model(text, up=rand(10, 1000), up2=rand(10, 1000, seed=1)),
        *MICRO,
        "--emit-c",
        tmp_path / "m.cc",
    )
    assert (
        4000
        < int(re.search(r"kLeastArenaSize = (\d+)", (tmp_path / "m.h").read_text())[1])
        <= 4000 + 7 * 16
    )


def test_a_streaming_model_stays_right_for_100_steps():
    g = Builder()
    x, past = g.input("x", [1, 4, 1]), g.input("past", [1, 4, 6])
    window = g.Concat(past, x, axis=2)
    y, later = g.Tanh(g.Conv(window, rand(4, 4, 7))), g.Slice(window, [1], [7], [2])
    case = g.model(y, later)
    file = convert(case, *MICRO, "--state", f"past={later}", "--io-layout", "channels-last")
    assert file.shape("past") == file.shape(later) == [1, 6, 4]
    ours = theirs = np.zeros((1, 4, 6), "f4")
    for step in range(100):
        actual = run_micro(file, {"x": rand(1, 4, 1, seed=step), "past": ours}, 1 << 16)
        expected = reference(case, {"x": rand(1, 4, 1, seed=step), "past": theirs})
        np.testing.assert_allclose(actual[y], expected[y], atol=1e-5)
        ours, theirs = actual[later], expected[later]
    refused(case, "--state", f"x={later}", match="the state 'x' is")


def test_firmware_sources_compile_and_hold_the_file(tmp_path):
    g, name = Builder(), 'in "1"\\\n??/é*/'
    file = convert(
        g.model(g.MaxPool(g.input(name, [1, 2, 4, 4]), kernel_shape=[2, 2])),
        *MICRO,
        "--emit-c",
        tmp_path / "1st net.cc",
    )
    (tmp_path / "main.cc").write_text("""
        #include <cstdio>
        #include "1st net.h"
        using namespace model_1st_net;
        struct Resolver { int AddTranspose() { return 0; } int AddMaxPool2D() { return 0; } } resolver;
        int main() {
          std::fputs(kInput0Name, stdout);
          std::fwrite(kData, 1, kSize, stdout);
          return !AddOperators(resolver) || kOperatorCount != 2 || kOutput0Shape[3] != 3 || std::size_t(kData) % 16;
        }""")
    subprocess.run(
        ["g++", "-std=c++11", "-Wall", "-Werror", "main.cc", "1st net.cc"], cwd=tmp_path, check=True
    )
    assert subprocess.check_output([tmp_path / "a.out"]) == name.encode() + file.data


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


@pytest.mark.parametrize("target", ["gpu", "edgetpu"])
def test_accelerators_get_low_ranks_and_a_list_of_fallbacks(target):
    g = Builder()
    x = g.Add(g.input("x", [2, 3, 2, 3, 2]), rand(3, 1, 1, 2))
    file = check(g.model(g.ArgMin(x, axis=1, name="least")), "--target", target)
    file.assert_warns(
        "'least' .ArgMin.: ARG_MIN, with .* runs on the CPU: the accelerator has no such"
    )
    for name, operator, subgraph in file.operators:
        assert name in ("RESHAPE", "CAST") or len(subgraph.tensors[operator.outputs[0]].shape) <= 4


def test_an_older_runtime_gets_older_operators_or_a_refusal():
    assert "GELU" not in check(single("Gelu", rand(9)), "--runtime-version", "2.8").ops
    assert "GELU" in convert(single("Gelu", rand(9)), "--runtime-version", "2.9.1").ops
    grouped = single("Conv", rand(1, 4, 3, 3), rand(4, 2, 1, 1), group=2)
    assert check(grouped, "--runtime-version", "2.8").ops["CONV_2D"] == 2
    refused(
        single("Atan", rand(3)),
        "--runtime-version",
        "2.9",
        match="ATAN2 needs runtime version 2.10",
    )
    refused(grouped, "--runtime-version", "new", match="from 2.5 on")
