"""A hit and near misses for each rule of passes/quantize/."""

import numpy as np

from harness.rules import LAST, Rule, rule_tests

f32, i8 = np.float32, np.int8
INTEGERS = ("--integer-only",)
IN, OUT = "d = DequantizeLinear(x, s, z)", "y = QuantizeLinear(t, s2, z)"
BYTES = "int8[1,4,6,6] x"
NORMALIZED = """ k = DequantizeLinear(wq, ws, z0)  c = Conv(d, k)
    q = QuantizeLinear(c, s2, {0})  r = DequantizeLinear(q, s2, {0})
    m = Mul(r, gain)  t = Add(m, shift) """

RULES = {
    "carry_labels": Rule(
        "a = Transpose<perm=[0,1,3,2]>(x)  d = DequantizeLinear(a, s, z)  t = Abs(d) " + OUT,
        ["a = Add(x, x)  d = DequantizeLinear(a, s, z)  t = Abs(d) " + OUT],
        inputs=BYTES,
        tolerance={"steps": 1},
    ),
    "shorten_conversions": Rule(
        f"{IN}  y = QuantizeLinear(d, s, z)",
        [
            f"{IN}  q = QuantizeLinear(d, s2, z)  t = DequantizeLinear(q, s2, z)  y = QuantizeLinear(t, s3, z)"
        ],
        inputs=BYTES,
        constants={"s3": f32(0.07)},
        miss_keeps={"QUANTIZE": 2},  # It is at work wherever integers enter, but keeps roundings.
        tolerance={"steps": 2},  # One for each operator.
    ),
    "integer_spelling": Rule(
        f"{IN}  t = Neg(d)  {OUT}",
        [f"{IN}  t = Abs(d)  {OUT}"],
        inputs=BYTES,
        flags=INTEGERS,
        tolerance={"steps": 1},
    ),
    "fold_across_rounding": Rule(
        IN + NORMALIZED.format("z") + OUT,
        [IN + NORMALIZED.format("lowest") + OUT],
        inputs=BYTES,
        flags=INTEGERS + LAST,
        constants={"lowest": i8(-128)},
        tolerance={"steps": 2},  # One for each operator.
    ),
    "integer_kernel": Rule(
        f"{IN}  t = Abs(d)  {OUT}",
        [f"{IN}  t = Sin(d)  {OUT}"],
        inputs=BYTES,
        tolerance={"steps": 1},
    ),
}

test_hit, test_near_miss = rule_tests(RULES)
