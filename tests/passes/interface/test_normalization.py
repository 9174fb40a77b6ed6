"""--fold-normalization changes only the inputs that are images."""

from harness import check, convert, model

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
