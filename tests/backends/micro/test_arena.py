"""The size and the plan of TFLite Micro's arena, and strips."""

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
    model,
    rand,
    refused,
    run_micro,
    single,
)
from harness.micro import arena_of, int8_flags, recurrent, sqnr

MICRO = ("--target", "micro")
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
ALLOCATES = """import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_bytes(sys.stdin.buffer.read(), arena_size=int(sys.argv[1]))"""


def allocates(file, size):
    """In a process of its own, since too small an arena may abort."""
    command = [sys.executable, "-c", ALLOCATES, str(size)]
    return subprocess.run(command, input=file.data, capture_output=True).returncode == 0


def bottlenecks(size=64, pool="MaxPool"):
    g = Builder()
    x = g.Relu(g.Conv(g.input("x", [1, 3, size, size + 6]), rand(24, 3, 3, 3) / 3, pads=[1] * 4))
    y = g.Conv(x, rand(24, 1, 3, 3) / 3, group=24, pads=[2] * 4, dilations=[2, 2])
    x = g.Concat(g.Add(x, g.Mul(y, rand(24, 1, 1))), g.Sigmoid(y), axis=1)
    x = g.node(
        pool,
        x,
        kernel_shape=[3, 3],
        strides=[2, 2],
        auto_pad="SAME_UPPER" if pool == "MaxPool" else "VALID",
    )
    x = g.Conv(x, rand(8, 48, 5, 3) / 12, strides=[3, 2], pads=[2, 1, 2, 1])
    return g.model(g.Gemm(g.Flatten(g.GlobalAveragePool(x)), rand(8, 5)))


def attention():
    text = """(float[1,4,40,16] x) => (y) { t = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, t)
      p = Softmax(s)  o = MatMul(p, x)  u = ConvTranspose<strides=[2,2]>(o, w)  y = ReduceMean(u, axes) }"""
    return model(text, w=rand(4, 6, 2, 2), axes=[1])


@pytest.mark.parametrize("is_int8", [False, True])
@pytest.mark.parametrize(
    ("case", "flags"),
    [
        (single("Relu", rand(3)), ()),
        (bottlenecks(), ()),
        (attention(), ()),
        (recurrent(), ()),
        (recurrent("GRU", steps=2), ()),
        (recurrent(), ("--fused-lstm",)),
        (recurrent(steps=3, size=300), ("--strip",)),
    ],
    ids=["tiny", "images", "attention", "loop", "unrolled", "fused", "wide"],
)
def test_the_arena_is_enough_and_not_much_more(case, flags, is_int8, tmp_path):
    file = convert(case, *MICRO, *flags, *int8_flags(case, tmp_path) * is_int8)
    assert "OfflineMemoryAllocation" in file.metadata
    assert allocates(file, arena_of(file))
    assert not allocates(file, max(int((arena_of(file) - 1024) / 1.1), 16))
    feed = case.feed()
    assert sqnr(run_micro(file, feed, arena_of(file)), case, feed) > (15 if is_int8 else 90)


def test_reshapes_and_elementwise_operators_need_no_memory_of_their_own():
    text = "(float[100,100] x) => (y) { a = Tanh(x)  b = Reshape(a, s)  y = Add(b, k) }"
    assert arena_of(check(model(text, s=[10, 1000], k=rand(1000)), *MICRO)) < 42_000


def test_nothing_is_written_over_what_is_still_needed():
    text = """(float[6,6] x) => (y, b, c) { a = Tanh(x)  b = Reshape(a, s)  c = Neg(a)
      d = Sigmoid(c)  e = Transpose(d)  y = Sub(e, a) }"""
    check(model(text, s=[36]), *MICRO)


def test_a_state_input_lies_apart_from_the_outputs():
    text = "(float[9] x, float[9] h) => (y, next) { a = Add(x, h)  y = Tanh(a)  next = Neg(a) }"
    file = convert(model(text), *MICRO, "--state", "h=next")
    offsets = np.frombuffer(file.metadata["OfflineMemoryAllocation"], "i4")[3:]
    graph = file.model.subgraphs[0]
    assert len({offsets[k] for k in [graph.inputs[1], *graph.outputs]}) == 3


@pytest.mark.parametrize("is_int8", [False, True])
@pytest.mark.parametrize(("size", "pool"), [(64, "MaxPool"), (61, "MaxPool"), (67, "AveragePool")])
def test_strips_give_the_same_results_in_less_memory(size, pool, is_int8, tmp_path):
    case = bottlenecks(size, pool)
    flags = [*MICRO, "--io-layout", "channels-last"]
    if is_int8:
        convert(
            case, *flags, *int8_flags(case, tmp_path), "--save-calibration", tmp_path / "saved.json"
        )
        flags += ["--quantize", "int8", "--calibration", tmp_path / "saved.json"]
    whole, feed = convert(case, *flags), case.feed()
    message = refused(case, *flags, "--max-arena", 1000, match="least that was reached")
    least = int(re.search(r"reached is (\d+)", message)[1])
    assert least < 0.6 * arena_of(whole)
    for most in (least, (least + arena_of(whole)) // 2):
        file = convert(case, *flags, "--max-arena", most)
        assert arena_of(file) <= most
        np.testing.assert_equal(run_micro(file, feed, most), run_micro(whole, feed))
    assert convert(case, *flags, "--max-arena", arena_of(whole)).data == whole.data


def test_flags_for_microcontrollers_need_their_target():
    refused(DIGITS, "--max-arena", 9999, match="needs --target micro")
    refused(DIGITS, "--strip", match="needs --target micro")


def test_a_stripped_file_is_smaller_and_gives_the_same(tmp_path):
    case = bottlenecks(16)
    whole, file = (
        convert(case, *MICRO, *int8_flags(case, tmp_path), *flags) for flags in ([], ["--strip"])
    )
    assert len(file.data) < 0.92 * len(whole.data) and "LiteRT will not load" in file.stdout
    assert not any(tensor.name for tensor in file.model.subgraphs[0].tensors)
    np.testing.assert_equal(*([*run_micro(one, case.feed()).values()] for one in (file, whole)))
