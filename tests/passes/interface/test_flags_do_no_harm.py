"""Flags that change a model change only what they are for."""

import numpy as np
import pytest

from harness import check, convert, model, rand, reference

FOLD = ["--mean", "0", "--std", "255", "--fold-normalization"]


def normalized_inputs(file):
    return [line.split()[1][:-1] for line in file.stdout.splitlines() if "raw pixels" in line]


def test_normalization_is_for_the_images_alone():
    text = """(float[1,3,4,4] image, float[1,2] size, float[1,3,4,4] h) => (y, z, g) {
      y = Neg(image)  z = Neg(size)  g = Neg(h) }"""
    file = check(
        model(text),
        *FOLD,
        "--state=h=g",
        expected=lambda x: [-x["image"] / 255, -x["size"], -x["h"]],
    )
    assert normalized_inputs(file) == ["image"]


def test_the_only_input_beside_a_state_need_not_be_an_image():
    case = model("(float[1,8] x, float[1,2] h) => (y, g) { y = Neg(x)  g = Neg(h) }")
    file = check(case, *FOLD, "--state=h=g", expected=lambda x: [-x["x"] / 255, -x["h"]])
    assert normalized_inputs(file) == ["x"]


def test_normalization_that_finds_no_image_says_so():
    case = model("(float[2] a, float[2] b) => (y) { y = Add(a, b) }")
    convert(case, *FOLD).assert_warns("none is normalized.*option_ignored")


@pytest.mark.parametrize(
    ("body", "k", "x"),
    [
        ("t = Sub(x, k)  y = MatMul(t, w)", [100.0, 30, 45, 9], rand(8, 4) / 8 + [100, 30, 45, 9]),
        ("t = Mul(x, k)  y = MatMul(t, w)", [1e-7, 1, 1, 1], rand(8, 4) * [1e7, 1, 1, 1]),
        ("t = MatMul(x, w)  y = Mul(t, k)", 1e-7, rand(8, 4)),
        ("t = Mul(w, k)  y = MatMul(x, t)", 1e-7, rand(8, 4)),
    ],
)
def test_float16_rounds_only_weights_that_it_can_hold(body, k, x):
    case = model(f"(float[8,4] x) => (y) {{ {body} }}", k=k, w=rand(4, 512))
    inputs = {"x": np.float32(x)}
    largest = np.abs(reference(case, inputs)["y"]).max()
    check(case, "--quantize", "float16", inputs=inputs, rtol=0, atol=1e-3 * largest)
