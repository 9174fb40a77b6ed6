"""Samples whose values would give ranges that do not hold when the file runs."""

import numpy as np
import pytest

from harness import convert, model, rand, reference, refused, run_litert, single

PIXELS = rand(6, 3, 8, 8, dtype=np.uint8)
UNIT = np.float32(PIXELS / 255)
BLACK = np.zeros_like(UNIT) - np.float32([2.1, 2.0, 1.8])[:, None, None]


@pytest.fixture
def flags_for(tmp_path):
    def with_samples(mode="int8", **samples):
        np.savez(tmp_path / "s.npz", **samples)
        return "--quantize", mode, "--calibration", tmp_path / "s.npz"

    return with_samples


def network():
    return single("Conv", rand(1, 3, 8, 8), rand(4, 3, 3, 3))


def sqnr(file, case, feed):
    (actual,), (expected,) = run_litert(file, feed).values(), reference(case, feed).values()
    return 10 * np.log10(np.sum(expected**2) / (np.sum((actual - expected) ** 2) + 1e-30))


@pytest.mark.parametrize(
    ("samples", "mean", "std", "message"),
    [
        (UNIT * 2 - 1, 127.5, 127.5, "normalized already"),
        (UNIT, 0, 255, "normalized already"),
        ((UNIT - 0.45) / 0.225, "124,116,104", 58, "normalized already"),
        ((UNIT - 0.45) / 0.225, 0.45, 0.225, "normalized already"),
        (UNIT * 255 - 117, "104,117,123", 1, "normalized already"),
        (PIXELS, "0.485,0.456,0.406", "0.229,0.224,0.225", "reach 255.*by 255"),
        (PIXELS // 8, 0, 255, None),
        (UNIT * 280 - 12, 127.5, 127.5, None),
        (UNIT * 600 - 300, 0, 32768, None),
        (UNIT, 0.45, 0.225, None),
        (UNIT * 3 - 1.5, 0, 16, None),
        (UNIT + np.float32([0, 0, 40])[:, None, None], "0.5,0.2,40", "0.1,0.1,0.9", None),
    ],
)
def test_a_folded_normalization_takes_raw_pixels(samples, mean, std, message, flags_for):
    flags = *flags_for(x=samples), "--fold-normalization", "--mean", mean, "--std", std
    if message:
        refused(network(), *flags, match=message)
    else:
        convert(network(), *flags)


def test_the_scale_of_the_input_can_show_that_samples_are_normalized(flags_for):
    flags = "--fold-normalization", "--std", 255, "--input-type", "uint8", "--input-scale", "1,0"
    file = convert(network(), *flags_for(x=UNIT), *flags)
    (actual,) = run_litert(file, {"x": PIXELS[:1]}).values()
    (expected,) = reference(network(), {"x": UNIT[:1]}).values()
    np.testing.assert_allclose(actual, expected, atol=0.02 * abs(expected).max())
    refused(network(), *flags_for(x=UNIT / 4), *flags, match="normalized already")


def test_black_images_that_are_normalized_by_channel_are_refused(flags_for):
    for layout in ("channels-first", "channels-last"):
        refused(network(), *flags_for(x=BLACK), "--io-layout", layout, match="in each channel")
    convert(network(), *flags_for(x=np.concatenate([BLACK, BLACK + 1])))


@pytest.mark.parametrize("mode", ["dynamic", "float16"])
@pytest.mark.parametrize("samples", [UNIT * 0, UNIT[:1] * 0, BLACK])
def test_a_mode_without_ranges_takes_flat_samples(mode, samples, flags_for):
    flags = flags_for(mode, x=samples)
    assert convert(network(), *flags).data == convert(network(), "--quantize", mode).data


def with_side(body, shape):
    text = f"(float[1,16] x, float{shape} s) => (y) {{ a = MatMul(x, w)  {body} }}"
    return model(text, w=rand(16, 16), u=rand(16, 16, seed=1), v=rand(32, 8), yes=True, one=1.0)


BRANCH = """b = If(yes) <then_branch = t () => (p) { p = Add(a, s) },
                         else_branch = e () => (q) { q = Neg(a) }>  y = MatMul(b, u)"""


@pytest.mark.parametrize(
    ("body", "shape", "value", "advice"),
    [
        ("b = MatMul(s, u)  c = Add(a, b)  y = Tanh(c)", [1, 16], 0, "--state s=OUTPUT"),
        ("b = Add(a, s)  y = MatMul(b, u)", [1, 16], 0, ""),
        ("b = Concat<axis=1>(a, s)  y = MatMul(b, v)", [1, 16], 0, ""),
        ("b = Concat<axis=1>(a, s)  y = MatMul(b, v)", [1, 16], 1, ""),
        ("b = Div(a, s)  y = MatMul(b, u)", [1, 16], 1, ""),
        ("b = Mul(a, s)  y = MatMul(b, u)", [1], 1, "--value s:1"),
        ("b = Mul(a, s)  y = MatMul(b, u)", [1], 0, "--value s:0"),
        (
            "m = ReduceMax<keepdims=0>(x)  go = Greater(m, one)  " + BRANCH.replace("yes", "go"),
            [1, 16],
            0,
            "",
        ),
    ],
)
def test_layers_after_an_input_of_one_value_are_not_quantized(
    body, shape, value, advice, flags_for
):
    case = with_side(body, shape)
    flags = flags_for(x=rand(20, 16), s=np.full([20, *shape[1:]], value, "f4"))
    refused(case, *flags, match=f"samples for 's' are all {value}.*{advice}.*--keep-float")
    feed = {"x": rand(20, 16)[:1], "s": np.full(shape, 3, "f4")}
    assert sqnr(convert(case, *flags, "--keep-float", "MatMul"), case, feed) > 60
    file = convert(case, *flags, "--input-type", "s:int8", "--input-scale", "s:0.25,0")
    file.assert_warns("the layers after it stay float")
    (actual,), (expected,) = (
        run_litert(file, feed | {"s": np.int8(feed["s"] * 4)}).values(),
        reference(case, feed).values(),
    )
    np.testing.assert_allclose(actual, expected, atol=0.05 * abs(expected).max())


@pytest.mark.parametrize("value", [0, 1])
def test_arithmetic_after_such_an_input_stays_float(value, flags_for):
    case = with_side("b = Mul(a, s)  y = Add(b, x)", [1])
    flags = flags_for(x=rand(20, 16), s=np.full(20, value, "f4"))
    file = convert(case, *flags)
    assert "FULLY_CONNECTED" not in file.float_ops
    assert sqnr(file, case, {"x": rand(20, 16)[:1], "s": np.float32([3])}) > 30
    for more in ("--integer-only", "--input-type=int8", "--output-type=int8"):
        refused(case, *flags, more, match=f"samples for 's' are all {value}")


def test_a_scale_for_such_an_input_lets_all_run_on_integers(flags_for):
    case = with_side("y = Mul(a, s)", [1])
    flags = *flags_for(x=rand(20, 16), s=np.full(20, 64, "f4")), "--integer-only"
    file = convert(case, *flags, "--input-type", "s:int8", "--input-scale", "s:1,0")
    file.assert_warns("hold for that value alone")
    assert set(file.float_ops) <= {"DEQUANTIZE", "MAXIMUM", "MINIMUM"}


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("b = Mul(a, s)  y = MatMul(b, u)", 1),
        ("k = Sub(one, s)  b = Mul(a, k)  y = MatMul(b, u)", 0),
        ("b = Mul(a, s)  n = ReduceSum(s)  c = Div(b, n)  y = MatMul(c, u)", 1),
        ("b = Mul(a, s)  n = ReduceSum(s)  k = Clip(n, one)  c = Div(b, k)  y = MatMul(c, u)", 1),
        ("b = Sub(a, s)  p = Softmax(b)  y = MatMul(p, u)", 0),
    ],
)
def test_layers_after_a_mask_that_hides_nothing_are_quantized(body, value, flags_for):
    case = with_side(body, [1, 16])
    file = convert(case, *flags_for(x=rand(20, 16), s=np.full((20, 16), value, "f4")))
    assert "FULLY_CONNECTED" not in file.float_ops
    feed = {"x": rand(20, 16)[:1], "s": np.float32([np.arange(16) < 13])}
    assert sqnr(file, case, feed) > 20
