"""--winograd: every form of a window and of a size, and what the summary says."""

import re

import numpy as np
import pytest

from harness import Builder, check, convert, rand, refused, run_litert

FLAGS = ("--winograd", "--io-layout", "channels-last")


def convolution(shape, kernel, outputs=96, group=1, dtype=np.float32, **settings):
    g = Builder()
    depth = shape[1] // group
    weights = rand(outputs, depth, *kernel) / np.sqrt(depth * np.prod(kernel))
    x = g.input("x", shape, dtype)
    y = g.Conv(x, weights.astype(dtype), rand(outputs).astype(dtype), group=group, **settings)
    return g.model(g.Relu(y))


def is_tiled(file):
    return "Winograd's method in 1 layer:" in file.stdout and file.ops["CONV_2D"] > 2


@pytest.mark.full
@pytest.mark.parametrize("size", [(16, 16), (13, 18), (15, 7), (1, 150), (2, 99), (41, 43)])
@pytest.mark.parametrize("pads", [[1, 1, 1, 1], [2, 0, 0, 2], [3, 1, 4, 0]])
def test_any_size_and_padding(size, pads):
    file = check(convolution([2, 96, *size], (3, 3), pads=pads), *FLAGS)
    assert is_tiled(file)
    assert "1 XNNPACK partition\n" in file.stdout


@pytest.mark.parametrize(
    ("kernel", "settings"),
    [
        ((3, 3), {}),
        ((5, 5), {"auto_pad": "SAME_UPPER"}),
        ((4, 2), {"auto_pad": "SAME_LOWER"}),
        ((7, 1), {"pads": [3, 0, 3, 0]}),
        ((3, 3), {"dilations": [2, 3], "pads": [2, 3, 2, 3]}),
        ((3, 3), {"dilations": [3, 2], "pads": [1, 5, 0, 1]}),
        ((3, 3), {"group": 2, "pads": [1, 1, 1, 1], "outputs": 192}),
    ],
)
def test_other_windows(kernel, settings):
    assert is_tiled(check(convolution([1, 192, 23, 22], kernel, **settings), *FLAGS))


@pytest.mark.full
@pytest.mark.parametrize("length", [301, "length"])
@pytest.mark.parametrize(
    ("kernel", "dilation", "pads"),
    [(3, 1, [1, 1]), (3, 3, [3, 3]), (5, 2, [8, 0]), (7, 1, [3, 3]), (11, 5, [25, 25])],
)
def test_the_layers_of_a_vocoder(length, kernel, dilation, pads):
    case = convolution([1, 192, length], (kernel,), 192, dilations=[dilation], pads=pads)
    assert is_tiled(check(case, *FLAGS, dims={"length": [1, 2, 19, 20, 41]}))


@pytest.mark.parametrize("pad", [0, 1])
def test_open_sizes(pad):
    case = convolution(["N", 64, "H", "W"], (3, 3), pads=[pad] * 4)
    least = 3 - 2 * pad
    dims = {"N": [1, 2, 3], "H": [least, 4, 9, 6, 7, 12], "W": [least, 11, 5, 8, least, 6]}
    file = check(case, *FLAGS, dims=dims)
    assert is_tiled(file)
    assert "sized_by_data" not in file.stderr


def test_an_empty_batch():
    case = convolution(["N", 96, 12, 12], (3, 3), pads=[1] * 4)
    assert is_tiled(check(case, *FLAGS, "--allow-empty-batch", dims={"N": [0, 2]}))


def test_a_float16_model():
    case = convolution([1, 96, 16, 16], (3, 3), dtype=np.float16, pads=[1] * 4)
    assert is_tiled(check(case, *FLAGS))


def test_half_precision_takes_the_smallest_tiles():
    case = convolution([1, 192, 24, 24], (3, 3), 192, pads=[1] * 4)
    assert convert(case, *FLAGS).ops["CONV_2D"] == 36
    assert check(case, *FLAGS, "--allow-float16").ops["CONV_2D"] in (4, 16)


def test_an_infinity_stays_near():
    x = rand(1, 96, 24, 24)
    file = convert(convolution(x.shape, (3, 3), pads=[1] * 4), *FLAGS)
    (clean,) = run_litert(file, {"x": x}).values()
    x[0, 0, 9, 9] = np.inf
    (spoilt,) = run_litert(file, {"x": x}).values()
    rows, columns = np.nonzero((clean != spoilt).any(axis=(0, 1)))
    assert (rows.min(), rows.max()) == (8, 11)
    assert 8 <= columns.min() <= columns.max() <= 11


def test_the_summary_names_the_flag_and_its_cost():
    case = convolution([1, 192, 24, 24], (3, 3), 192, pads=[1] * 4)
    plain, tiled = convert(case), convert(case, "--winograd")
    promise = re.search(r"note: --winograd would give (.* for ([\d.]+) MB more)", plain.stdout)
    assert promise[1] in tiled.stdout
    assert float(promise[2]) == pytest.approx((len(tiled.data) - len(plain.data)) / 1e6, abs=0.1)
    assert "note:" not in tiled.stdout
    assert tiled.stderr == ""


def test_shared_weights_count_once():
    g = Builder()
    x, weights = g.input("x", [1, 192, 24, 24]), rand(192, 192, 3, 3) / 40
    case = g.model(g.Conv(g.Relu(g.Conv(x, weights, pads=[1] * 4)), weights, pads=[1] * 4))
    first, second = case.proto.graph.node[::2]
    second.input[1] = first.input[1]
    assert "for 4.0 MB more" in convert(case, "--winograd").stdout


def test_each_signature_tells_its_own():
    case = convolution([1, 96, "n", "n"], (3, 3), pads=[1] * 4)
    file = convert(case, "--winograd", "--signature=tiny:n=1", "--signature=large:n=32")
    assert "MB more in the signature large" in file.stdout
    assert "would gain in the signature tiny" in file.stderr


def test_no_advice_where_little_is_gained():
    g = Builder()
    x = g.Conv(g.input("x", [1, 64, 16, 16]), rand(64, 64, 3, 3), pads=[1] * 4)
    case = g.model(g.Conv(g.Relu(x), rand(2048, 64, 2, 2), strides=[1, 2]))
    assert is_tiled(convert(case, "--winograd"))
    assert "winograd" not in convert(case).stdout


@pytest.mark.parametrize("mode", ["float16", "dynamic"])
def test_rounded_weights_stay_as_they_are(mode):
    case = convolution([1, 96, 16, 16], (3, 3), pads=[1] * 4)
    file = convert(case, "--quantize", mode, "--winograd")
    assert "[option_ignored]" in file.stderr
    assert file.data == convert(case, "--quantize", mode).data


def test_other_targets_refuse_it():
    case = convolution([1, 96, 16, 16], (3, 3))
    refused(case, "--winograd", "--target", "gpu", match="--winograd needs --target litert")
