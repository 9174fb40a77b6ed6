"""Weights that are large enough to be rounded on several threads, and only as they are written."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from harness import Builder, check, convert, rand, run_litert
from harness.command import COMMAND

f16, f32 = np.float16, np.float32
MODES = {"int4": 0.04, "dynamic": 0.01, "float16": 1e-4}  # The error, as a part of the largest.
# In a small process, since a child starts with the peak of its parent.
PEAK_KILOBYTES = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def tied(dtype):
    g, table = Builder(), rand(700, 416).astype(dtype)
    uneven = (rand(416, 650, seed=1) * rand(416, 1, seed=2)).astype(dtype)
    x = g.Gather(table, g.input("tokens", [5], np.int64))
    return g.model(*(g.Cast(g.MatMul(x, w), to=1) for w in (table.T.copy(), uneven))), table, uneven


@pytest.mark.parametrize("dtype", [f16, f32])
@pytest.mark.parametrize("mode", MODES)
def test_any_number_of_threads_writes_the_same_right_file(mode, dtype):
    case, table, uneven = tied(dtype)
    tokens = np.array([0, 699, 64, 333, 5])
    expected = [table[tokens].astype(f32) @ w.astype(f32) for w in (table.T, uneven)]
    flags = "--quantize", mode, "--threads"
    atol = MODES[mode] * abs(expected[0]).max()
    file = check(case, *flags, 1, inputs={"tokens": tokens}, expected=expected, atol=atol)
    assert {convert(case, *flags, count).data for count in (2, 7)} == {file.data}
    bytes_of_weight = {"int4": 0.6, "dynamic": 1.06, "float16": 2.01}[mode]
    assert len(file.data) < (table.size + uneven.size) * bytes_of_weight


@pytest.mark.parametrize("mode", MODES)
def test_memory_holds_neither_the_source_nor_the_result(mode, tmp_path):
    def peak(layers):
        g, weights = Builder(), rand(1024, 1024).astype(f16)
        x = g.input("x", [1, 1024], f16)
        for layer in range(layers):
            x = g.Tanh(g.MatMul(x, np.roll(weights, layer)))
        onnx.save(g.model(x).proto, tmp_path / "model.onnx", save_as_external_data=True)
        command = [COMMAND, tmp_path / "model.onnx", "--quantize", mode, "--no-self-check"]
        return 1024 * int(
            subprocess.check_output([sys.executable, "-Sc", PEAK_KILOBYTES, *command])
        )

    assert peak(18) - peak(2) < 16 * 1024 * 1024 * 0.4


@pytest.mark.parametrize("columns", [11, 259])
@pytest.mark.parametrize("mode", ["int4", "dynamic"])
def test_a_nan_among_the_weights_reaches_its_own_column_alone(mode, columns):
    g, weights = Builder(), rand(288, columns).copy()
    weights[287, -1] = np.nan
    file = convert(g.model(g.MatMul(g.input("x", [2, 288]), weights)), "--quantize", mode)
    x = rand(2, 288, seed=1)
    (y,) = run_litert(file, {"x": x}, xnnpack=False).values()
    np.testing.assert_allclose(y, x @ weights, atol=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="glibc sizes a thread's stack by the limit")
def test_the_file_is_the_same_if_no_thread_can_start(tmp_path):
    onnx.save(tied(f32)[0].proto, tmp_path / "model.onnx")

    def written(prelude):
        words = [COMMAND, tmp_path / "model.onnx", "--quantize", "int4", "--threads", "3"]
        script = prelude + 'exec "$0" "$@" -o -'
        return subprocess.check_output(["sh", "-c", script, *words])

    # A stack of a terabyte is more than the system promises.
    assert written("ulimit -s 1000000000; ") == written("")
