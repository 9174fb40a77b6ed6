"""The cost of each layer, in the report and under --layers."""

import json

import pytest

from harness import Builder, convert, model, rand, run
from harness.micro import recurrent

MICRO = ("--target", "micro")


def layers_of(folder, case, *flags):
    file = convert(case, *flags, "--layers", "--report", folder / "r.json")
    return json.loads((folder / "r.json").read_text())["result"]["layers"], file


def column(layers, name):
    return [layer[name] for layer in layers]


@pytest.mark.parametrize("target", ["litert", "micro"])
def test_each_layer_has_its_flash_ram_and_work(target, tmp_path):
    g = Builder()
    x = g.Conv(g.input("x", [1, 3, 8, 8]), rand(16, 3, 3, 3), rand(16), name="wide")
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    case = g.model(g.Conv(x, rand(2, 16, 1, 1), rand(2), name="narrow"))
    layers, file = layers_of(tmp_path, case, "--target", target, "--io-layout", "channels-last")
    assert column(layers, "node") == ["wide", "pool", "narrow"]
    assert column(layers, "flash_bytes") == [4 * (16 * 27 + 16), 0, 4 * (32 + 2)]
    assert column(layers, "multiply_accumulates") == [36 * 16 * 27, 0, 9 * 2 * 16]
    assert column(layers, "is_peak") == [True, False, False]
    # Micro aligns each tensor to 16 bytes.
    last = 80 if target == "micro" else 72
    assert column(layers, "ram_bytes") == [768 + 2304, 2304 + 576, 576 + last]

    rows = [" ".join(line.split()) for line in file.stdout.split("\n\n")[-1].splitlines()]
    assert rows[1] == "CONV_2D float32 [1,6,6,16] 1 1792 3072 peak 15552 wide"
    assert rows[2] == "MAX_POOL_2D float32 [1,3,3,16] 1 0 2880 0 pool"
    assert rows[4].startswith(f"the rest {len(file.data) - 1792 - 136} ")
    assert rows[5] == f"all {len(file.data)} 3072 15840"


def test_a_tensor_that_waits_is_alive_and_shared_weights_count_once(tmp_path):
    case = model(
        "(float[1,16] x) => (y) { a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  y = Mul(c, x) }",
        w=rand(16, 16),
    )
    layers, _ = layers_of(tmp_path, case, *MICRO)
    assert column(layers, "flash_bytes") == [1024, 0, 0, 0]
    # TANH and MUL write over an operand.
    assert column(layers, "ram_bytes") == [128, 128, 192, 128]


@pytest.mark.parametrize("flags", [[], ["--fused-lstm"]])
@pytest.mark.parametrize("steps", [3, 20])
def test_a_recurrent_network_has_the_same_work_in_every_form(steps, flags, tmp_path):
    layers, _ = layers_of(tmp_path, recurrent(steps=steps, size=8), *MICRO, *flags)
    work = steps * 4 * 8 * (10 + 8)
    # An unrolled first step need not multiply its state of zeros.
    assert sum(column(layers, "multiply_accumulates")) in (work, work - 4 * 8 * 8)
    peak = max(column(layers, "ram_bytes"))
    assert column(layers, "is_peak") == [ram == peak for ram in column(layers, "ram_bytes")]


def test_a_loop_that_the_data_end_has_no_count(tmp_path):
    case = model(
        """(float[1,4] x, int64 n) => (y) {
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[1,4] s) => (bool d, float[1,4] t) {
                d = Identity(c)  t = MatMul(s, w) }>
        }""",
        w=rand(4, 4),
    )
    layers, file = layers_of(tmp_path, case)
    (dense,) = (layer for layer in layers if layer["builtin"] == "FULLY_CONNECTED")
    (loop,) = (layer for layer in layers if layer["builtin"] == "WHILE")
    assert (dense["depth"], dense["runs"], dense["multiply_accumulates"]) == (1, None, 16)
    assert (loop["depth"], loop["runs"]) == (0, 1) and loop["ram_bytes"] >= dense["ram_bytes"]
    assert "?" in next(line for line in file.stdout.splitlines() if "  FULLY_CONNECTED" in line)


def test_a_tflite_file_has_no_table(tmp_path):
    (tmp_path / "m.tflite").write_bytes(convert(recurrent(steps=1, size=2)).data)
    done = run("m.tflite", "--emit-c", "m.cc", "--layers", cwd=tmp_path)
    assert done.returncode == 2 and "--layers needs the ONNX model" in done.stderr
