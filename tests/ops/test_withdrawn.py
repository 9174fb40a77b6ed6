"""Operators that ONNX has withdrawn."""

from harness import check, rand, single


def test_withdrawn_operators():
    x = rand(1, 3, 6, 7)
    check(single("ImageScaler", x, opset=8, scale=0.5, bias=[1.0, 2, 3]))
    check(single("Crop", x, opset=8, border=[1, 2, 3, 0]))
    check(single("Crop", x, opset=8, border=[1, 2, 0, 0], scale=[3, 4]))
