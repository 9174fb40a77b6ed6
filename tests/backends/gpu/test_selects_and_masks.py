"""Large selects and masked scores on the GPU."""

import numpy as np
import pytest

from harness import (
    assert_close,
    check,
    convert,
    model,
    rand,
    reference,
)
from harness.runtimes import run_gpu, run_litert

pytestmark = pytest.mark.full
f32, i8 = np.float32, np.int8
GPU = ("--target", "gpu", "--io-layout", "channels-last")
IMAGE, TABLE = rand(1, 3, 6, 6), rand(5, 4)


@pytest.mark.parametrize("filler", [f32(0.5), rand(128, 128), np.full(128, -1e9, f32)])
@pytest.mark.parametrize("condition", ["Identity(mask)", "Greater(x, t)", "Greater(r, zero)"])
def test_the_constants_of_a_large_select_are_stored_once(condition, filler):
    case = model(
        f"""(float[2,12,128,128] x, float[128] r) => (y) {{
            t = Sin(x)  m = {condition}  y = Where(m, t, filler)
        }}""",
        mask=np.tril(np.ones((128, 128), bool)),
        zero=0.0,
        filler=filler,
    )
    file = check(case, *GPU, inputs={"x": np.round(rand(2, 12, 128, 128), 1)})
    assert file.is_whole_on_gpu
    assert len(file.data) < 3 * 4 * 128 * 128


def test_a_large_select_keeps_the_sign_of_a_zero():
    zeros = np.array([0.0, -0.0] * 64, f32)
    case = model("(float[4096,128] x, bool[4096,128] m) => (y) { y = Where(m, x, k) }", k=zeros)
    feed = {"x": rand(4096, 128), "m": np.zeros((4096, 128), bool)}
    y = run_litert(convert(case, *GPU), feed)["y"]
    assert (np.signbit(y) == np.signbit(zeros)).all()


@pytest.mark.parametrize("filler", [f32(-np.inf), np.array([1, np.inf, np.nan] * 200, f32)])
def test_a_large_select_keeps_an_infinity(filler):
    case = model(
        "(float[600,600] x) => (y) { m = Less(x, zero)  w = Where(m, x, k)  y = IsInf(w) }",
        zero=0.0,
        k=filler,
    )
    check(case, *GPU)


def test_a_mask_of_few_copies_stays_boolean():
    case = model(
        "(float[3,512,512] x) => (y) { y = Where(mask, x, zero) }",
        mask=np.tril(np.ones((512, 512), bool)),
        zero=0.0,
    )
    assert len(check(case, *GPU).data) < 4 * 512 * 512


@pytest.mark.parametrize("length", [6, 8])
@pytest.mark.parametrize("low", [-1e5, -1e9, -1e38])
def test_a_fully_masked_row_keeps_its_differences(low, length):
    """Padding on the left masks the first rows once, and the causal mask parts of them twice."""
    case = model(
        f"""(float[2,{length},{length}] x, bool[{length}] m) => (y) {{
            t = Floor(x)  c = Add(t, causal)  b = Where(m, zero, low)  s = Add(c, b)  y = Softmax(s)
        }}""",
        causal=np.triu(np.full((length, length), low, f32), 1),
        zero=0.0,
        low=low,
    )
    feed = {"x": rand(2, length, length), "m": np.arange(length) >= 3}
    file = check(case, *GPU, inputs=feed)
    assert file.is_whole_on_gpu
    in_half = run_gpu(file, feed, half=True)[0]["y"]
    assert_close(in_half.sum(-1), np.ones((2, length), f32), atol=5e-3)
    assert_close(in_half[:, 3:], reference(case, feed)["y"][:, 3:], atol=5e-3)


@pytest.mark.parametrize(
    ("nodes", "low", "open_count"),
    [
        ("u = Mul(w, factor)  y = Softmax(u)", -1e5, 4),
        ("u = Mul(w, factor)  y = Softmax(u)", -1e5, 0),
        ("y = LogSoftmax(w)", -1e9, 0),
    ],
)
def test_a_mask_beyond_float16_gives_no_nan(nodes, low, open_count):
    case = model(
        f"(float[1,8] x, bool[1,8] m) => (y) {{ w = Where(m, x, low)  {nodes} }}",
        low=low,
        factor=0.125,
    )
    feed = {"x": rand(1, 8), "m": np.arange(8)[None] >= 8 - open_count}
    in_half, _ = run_gpu(check(case, *GPU, inputs=feed), feed, half=True)
    assert_close(in_half["y"], reference(case, feed)["y"], atol=5e-3)


def test_a_log_softmax_keeps_a_mask_of_minus_infinity_in_float16():
    case = model(
        "(float[1,8] x, bool[1,8] m) => (y) { w = Where(m, x, low)  y = LogSoftmax(w) }",
        low=-np.inf,
    )
    feed = {"x": rand(1, 8), "m": np.arange(8)[None] >= 4}
    in_half, _ = run_gpu(check(case, *GPU, inputs=feed), feed, half=True)
    assert np.isneginf(in_half["y"][0, :4]).all()
