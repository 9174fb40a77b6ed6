"""The order of nodes keeps memory low, and nothing is overwritten too early."""

import re

from harness import check, model, rand

MICRO = ("--target", "micro")


def test_litert_does_not_overwrite_a_tensor_that_is_still_needed():
    case = model(
        """(float[4,6] x) => (y) {
          a = Sin(x)  b = Add(a, k)  c = Reshape(b, shape)  d = Mul(c, row)
          e = ReduceSum(d)  y = Add(e, b) }""",
        k=1.0,
        shape=[3, 8],
        row=rand(8),
    )
    check(case)


def test_operators_are_ordered_for_a_low_peak(tmp_path):
    # Depth first, `wide` would stay alive beside `other`.
    text = """(float[1,10] x) => (y, z) { wide = MatMul(x, up)  a = ReduceMax(wide)
      other = MatMul(x, up2)  b = ReduceMax(other)  y = Add(a, b)  z = ReduceMin(wide) }"""
    check(
        model(text, up=rand(10, 1000), up2=rand(10, 1000, seed=1)),
        *MICRO,
        "--emit-c",
        tmp_path / "m.cc",
    )
    assert (
        4000
        < int(re.search(r"kLeastArenaSize = (\d+)", (tmp_path / "m.h").read_text())[1])
        <= 4000 + 7 * 16
    )
