"""Folding and merging as nodes are emitted, and the limits on that work."""

import pytest

from harness import check, convert, model, rand, refused


def test_dead_nodes_twins_and_shape_arithmetic_vanish():
    case = model(
        """(float[2,3,4] x) => (y) {
          unused = Exp(x)  a = Tanh(x)  b = Tanh(x)  c = Identity(b)  d = Add(a, c)
          s = Shape(d)  n = Gather(s, first)  t = Concat<axis=0>(n, rest)  y = Reshape(d, t) }""",
        first=[0],
        rest=[-1],
    )
    assert check(case).ops == {"TANH": 1, "ADD": 1, "RESHAPE": 1}


@pytest.mark.parametrize(
    "large",
    [
        "Expand(row, size)",
        "Tile(row, times)",
        "ConstantOfShape<value=float[1]{2}>(size)",
        "Mul(row, column)",
    ],
)
def test_folding_never_inflates(large):
    text = f"(float[500,500] x) => (y) {{ k = {large} y = Concat<axis=0>(x, k) }}"
    case = model(text, row=rand(1, 500), column=rand(500, 1), size=[500, 500], times=[500, 1])
    assert len(check(case).data) < 8000


def test_a_huge_constant_is_never_written_out():
    text = "(float[1] x) => (y) { k = ConstantOfShape(size)  y = Concat<axis=0>(k, x, x) }"
    case = model(text, size=[400_000_000])
    assert len(convert(case).data) < 2000
    refused(case, "--target", "micro", match="Limits::folded_bytes")


def test_a_huge_constant_is_never_scanned():
    text = "(float[1,40000] x) => (y) { w = Expand(row, size)  y = MatMul(x, w) }"
    case = model(text, row=rand(40000), size=[40000, 40000])
    refused(case, "--quantize", "dynamic", match="quantizing a constant .*Limits::folded_bytes")
