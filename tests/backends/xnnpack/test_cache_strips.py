"""Strips that stay in the cache give the same bits as the whole image."""

import numpy as np
import pytest

from harness import Builder, check, convert, rand, run_litert

LAST = ("--io-layout", "channels-last")
WIDTH = 128


def inverted_residual(shape, kernel=3, stride=1, activation="Relu", pool=None, **padding):
    g = Builder()
    x = g.input("x", shape)
    y = g.Conv(x, rand(WIDTH, shape[1], 1, 1), rand(WIDTH))
    y = g.Mul(y, g.Sigmoid(y)) if activation == "Swish" else getattr(g, activation)(y)
    window = {"strides": [stride] * 2} | (padding or {"pads": [kernel // 2] * 4})
    if pool:
        y = getattr(g, pool)(y, kernel_shape=[kernel] * 2, **window)
    else:
        y = g.Conv(y, rand(WIDTH, 1, kernel, kernel) / kernel, group=WIDTH, **window)
    y = g.Conv(g.Relu(y), rand(shape[1], WIDTH, 1, 1) / 12)
    return g.model(g.Add(x, y) if stride == 1 and not padding else y)


def assert_same_bits(case, *flags):
    cut, whole = (
        convert(case, *LAST, *flags, *more) for more in ([], ["--disable-rule=cache_strips"])
    )
    x = case.feed()["x"]
    x[0, 0, x.shape[2] // 2, 5] = np.inf
    actual, expected = (run_litert(file, {"x": x}) for file in (cut, whole))
    np.testing.assert_equal(actual, expected)
    return cut.data != whole.data


@pytest.mark.full
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"stride": 2, "activation": "Swish"},
        {"kernel": 5, "stride": 2, "auto_pad": "SAME_UPPER"},
        {"pads": [0, 2, 3, 0], "dilations": [2, 1]},
        {"pool": "MaxPool", "stride": 2, "activation": "Tanh", "pads": [0] * 4},
        {"pool": "AveragePool", "kernel": 2, "stride": 2, "pads": [0] * 4},
    ],
)
def test_a_block_in_strips(settings):
    case = inverted_residual([1, 4, 171, 90], **settings)
    assert assert_same_bits(case)
    assert "1 XNNPACK partition\n" in check(case, *LAST).stdout


def test_a_batch():
    assert assert_same_bits(inverted_residual([3, 4, 101, 60], stride=2))


def test_many_strips_stay_in_xnnpack():
    file = convert(inverted_residual([1, 4, 512, 256], stride=2), *LAST, "--no-self-check")
    assert file.ops["DEPTHWISE_CONV_2D"] > 5
    assert "1 XNNPACK partition\n" in file.stdout


@pytest.mark.full
def test_float16_weights():
    assert assert_same_bits(inverted_residual([1, 4, 171, 90]), "--quantize", "float16")


@pytest.mark.full
def test_a_hybrid_kernel_sees_the_whole_image():
    assert_same_bits(inverted_residual([1, 16, 171, 90], stride=2), "--quantize", "dynamic")


@pytest.mark.parametrize("shape", [[1, 4, 40, 40], [1, 4, "H", 90], [1, 4, 2, 9000]])
def test_small_open_and_flat_images_stay_whole(shape):
    assert convert(inverted_residual(shape), *LAST).ops["DEPTHWISE_CONV_2D"] == 1
