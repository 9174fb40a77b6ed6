"""A refusal names --integer-only if that avoids it, and only then."""

import numpy as np
import pytest

from harness import convert, model, rand, refused
from harness.micro import int8_flags

ADVICE = "; --integer-only"


def assert_advised(case, *flags):
    assert refused(case, *flags, match=rf"{ADVICE} [a-z ]+ \[").count(ADVICE) == 1
    convert(case, *flags, "--integer-only")


@pytest.mark.parametrize(
    ("op", "side"),
    [("Sin", "--input-type"), ("Sin", "--output-type"), ("Softplus", "--output-type")],
)
def test_an_edge_that_calibration_leaves_float(op, side, tmp_path):
    case = model(f"(float[4,16] x) => (y) {{ y = {op}(x) }}")
    assert_advised(case, *int8_flags(case, tmp_path), side, "int8")


def test_an_edge_that_a_quantized_model_leaves_float():
    text = """(float[4,16] x) => (y) { q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
      y = MatMul(d, w) }"""
    assert_advised(model(text, s=1 / 127, z=np.int8(0), w=rand(16, 4)), "--output-type", "int8")


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        ("y = Sin(x)", ("--keep-float", "Sin")),
        ("a = Constant<value_int=1>()  t = CumSum(x, a)  y = Sin(t)", ()),
        ("a = Constant<value_int=1>()  y = CumSum(x, a)", ("--integer-only",)),
    ],
)
def test_other_refusals_do_not_name_it(body, flags, tmp_path):
    case = model(f"(float[4,16] x) => (y) {{ {body} }}")
    flags += (*int8_flags(case, tmp_path), "--output-type", "int8")
    assert ADVICE not in refused(case, *flags, match="stays float")


def test_a_float_model_has_no_scales_with_it_either():
    case = model("(float[4,16] x) => (y) { y = Relu(x) }")
    assert ADVICE not in refused(case, "--output-type", "int8", match="Quantize the model")
