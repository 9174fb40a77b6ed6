"""Strips that take the place of the image that they are cut from."""

import json
import re

import numpy as np
import pytest

from harness import Builder, convert, rand, refused, run_micro
from harness.micro import STEP, arena_of, int8_flags, quantized, rounded, weights

FLAGS = ("--target", "micro", "--io-layout", "channels-last")


def least_arena(case, *flags):
    message = refused(case, *flags, "--max-arena", 1000, match="least that was reached")
    return int(re.search(r"reached is (\d+)", message)[1])


def fitted(case, flags, most):
    """The file for this arena, which gives just what the one without strips does, and that one."""
    whole, file = convert(case, *flags), convert(case, *flags, "--max-arena", most)
    assert arena_of(file) <= most < arena_of(whole)
    np.testing.assert_equal(run_micro(file, case.feed(), most), run_micro(whole, case.feed()))
    return file, whole


def multiply_accumulates(file):
    total = 0
    for name, op, graph in file.operators:
        if "CONV" in name:
            weights, result = (graph.tensors[k].shape for k in (op.inputs[1], op.outputs[0]))
            total += int(np.prod(result)) * int(np.prod(weights)) // int(result[3])
    return total


def stem(batch=1, height=96, ending=lambda g, image, y: [y]):
    g = Builder()
    image = g.input("x", [batch, 4, height, 80])
    y = g.Relu(g.Conv(image, rand(32, 4, 3, 3) / 4, strides=[2, 2], pads=[1] * 4))
    return g.model(*ending(g, image, g.Conv(y, rand(8, 32, 1, 1) / 4)))


@pytest.mark.parametrize("height", [96, 61])
def test_the_result_takes_the_rows_that_have_been_read(height):
    case = stem(height=height)
    image, result = 4 * 4 * height * 80, 4 * 8 * ((height + 1) // 2) * 40
    least = least_arena(case, *FLAGS)
    assert least < image + result
    fitted(case, FLAGS, least)


@pytest.mark.parametrize(
    "case",
    [
        stem(batch=2),
        stem(ending=lambda g, image, y: [y, g.Reshape(image, [1, 4, 96, 80])]),
        stem(ending=lambda g, image, y: [g.Add(g.ReduceMax(y), image)]),
    ],
    ids=["its last rows are not its last bytes", "it is an output", "it is read later"],
)
def test_an_image_stays_whole_where_it_must(case):
    fitted(case, FLAGS, least_arena(case, *FLAGS))


def widened(g, image):
    return g.Conv(g.Relu(g.Conv(image, rand(32, 4, 3, 3) / 4, pads=[1] * 4)), rand(4, 32, 1, 1) / 4)


@pytest.mark.parametrize("filler", [-5, 0, 7], ids=["stored as 0", "the zero point", "another"])
def test_a_quantized_pad_keeps_its_filler(filler):
    def layers(g, x):
        y = rounded(g, g.Conv(x, weights(g, 32, 4, 1, 1)), zero=5)
        y = rounded(g, g.Pad(y, [0, 0, 2, 1, 0, 0, 1, 1], np.float32(filler * STEP)), zero=5)
        return g.Conv(y, weights(g, 2, 32, 3, 3))

    case = quantized([1, 4, 48, 40], layers)
    fitted(case, FLAGS, least_arena(case, *FLAGS))


def test_strips_read_a_crop_and_not_the_image_around_it():
    g = Builder()
    crop = g.Slice(g.input("x", [1, 4, 96, 80]), [20, 20], [68, 60], [2, 3])
    case = g.model(widened(g, crop))
    image_and_crop = 16 * (96 * 80 + 48 * 40)
    fitted(case, FLAGS, image_and_crop + 8000)


def test_types_that_have_no_slice_stay_whole():
    g = Builder()
    y = widened(g, g.Cast(g.input("x", [1, 4, 48, 40], np.uint8), to=1))
    case = g.model(g.QuantizeLinear(y, np.float32(4), np.uint8(128)))
    fitted(case, FLAGS, least_arena(case, *FLAGS))


def test_tensors_are_aligned_whatever_the_limit():
    """run_micro() checks the offsets."""
    case = stem()
    least = least_arena(case, *FLAGS)
    for more in (1, 5003, 20_007):
        fitted(case, FLAGS, least + more)


def test_inverted_residuals_fit_with_little_more_work(tmp_path):
    g = Builder()
    x = g.Conv(g.input("x", [1, 3, 128, 128]), rand(16, 3, 3, 3) / 3, strides=[2, 2], pads=[1] * 4)
    x, channels = g.Conv(g.Relu(x), rand(8, 16, 1, 1) / 2), 8
    for seed, (outputs, stride) in enumerate([(12, 2), (12, 1), (16, 2), (16, 1), (32, 2)]):
        wide = 6 * channels
        y = g.Relu(g.Conv(x, rand(wide, channels, 1, 1, seed=seed) / 2))
        window = {"group": wide, "strides": [stride] * 2, "pads": [1] * 4}
        y = g.Relu(g.Conv(y, rand(wide, 1, 3, 3, seed=seed) / 2, **window))
        y = g.Conv(y, rand(outputs, wide, 1, 1, seed=seed) / 4)
        x, channels = g.Add(x, y) if stride == 1 else y, outputs
    case, saved = g.model(x), tmp_path / "saved.json"
    convert(case, *FLAGS, *int8_flags(case, tmp_path), "--save-calibration", saved)
    flags = [*FLAGS, "--quantize", "int8", "--calibration", saved]
    file, whole = fitted(case, flags, 240_000)
    assert arena_of(whole) > 400_000
    assert multiply_accumulates(file) < 1.05 * multiply_accumulates(whole)


def test_tables_and_the_report_allow_for_the_rows_that_were_given_back(tmp_path):
    case = stem(
        ending=lambda g, image, y: [g.Tanh(g.Conv(y, rand(8, 8, 3, 3) / 8, strides=[8, 8]))]
    )
    report = tmp_path / "report.json"
    flags = [*FLAGS, "--input-type", "int8", *int8_flags(case, tmp_path), "--report", report]
    file = convert(case, *flags, "--max-arena", 50_000)
    assert "SLICE" in file.ops and "TANH" not in file.ops
    layers = json.loads(report.read_text())["result"]["layers"]
    image, result = 4 * 96 * 80, 8 * 48 * 40
    assert max(layer["ram_bytes"] for layer in layers) < arena_of(file) < image + result


def random_network(seed):
    """Windows of any size, stride and padding, with branches that join again."""
    g, draw = Builder(), np.random.default_rng(seed).integers
    channels = int(draw(2, 7))
    x = g.input("x", [1, channels, int(draw(41, 70)), int(draw(30, 50))])
    for k in range(int(draw(2, 6))):
        size, wide = int(draw(1, 5)), int(draw(2, 24))
        pads = [int(pad) for pad in draw(0, size, 4)]
        window = {"pads": pads, "strides": [int(draw(1, 3)) if k < 3 else 1, 1]}
        kind = draw(5)
        if kind == 0:
            x = g.MaxPool(x, kernel_shape=[size, size], **window)
        elif kind == 1:
            x = g.Add(x, g.Conv(x, rand(channels, 1, 3, 3, seed=k), group=channels, pads=[1] * 4))
        elif kind == 2:
            x, channels = g.Concat(g.Tanh(x), x, axis=1), 2 * channels
        else:
            x, channels = g.Conv(x, rand(wide, channels, size, size, seed=k) / 4, **window), wide
    return g.model(g.Conv(g.Conv(x, rand(64, channels, 1, 1)), rand(3, 64, 2, 2), strides=[2, 2]))


@pytest.mark.parametrize("seed", range(6))
def test_random_networks_give_the_same_in_strips(seed):
    case = random_network(seed)
    fitted(case, FLAGS, least_arena(case, *FLAGS))
