"""A hit and near misses for each rule of passes/simplify/."""

import numpy as np
import pytest

from harness import check, model, rand
from harness.rules import Rule, rule_tests

f32, i8 = np.float32, np.int8
TABLE = rand(160, 8)
DYNAMIC = """q, qs, qz = DynamicQuantizeLinear(x)  p = MatMulInteger(q, m, qz)  f = Cast<to=1>(p)
    k = Mul({}, ws)  y = Mul(f, k)"""
PHASES = "".join(
    f"{n} = Slice(x, p{k // 2}{k % 2}, ends, axes, steps)  " for k, n in enumerate("abcd")
)
BLOCK = "a = Add(x, places)  b = LayerNormalization(a, g)  c = MatMul(b, m)  t = Add(a, c)  "

RULES = {
    "keep_last_round": Rule(
        "a = Abs(x)  b = Concat<axis=0>(x, x, a)  c = Reshape(b, rows)  y = Slice(c, at2, at3, at0)",
        [
            "a = Abs(x)  b = Concat<axis=0>(x, x, a)  c = Reshape(b, rows)  y = Slice(c, at1, at2, at0)",
            "a = Abs(x)  b = Concat<axis=1>(x, x, a)  c = Reshape(b, rows)  y = Slice(c, at2, at3, at0)",
        ],
        constants={"rows": [3, 144]},
    ),
    "fold_strided_stem": Rule(
        PHASES + "j = Concat<axis=1>(a, d, b, c)  y = Conv<pads=[1,1,1,1]>(j, stem)",
        [PHASES + "j = Concat<axis=1>(a, d, b, a)  y = Conv<pads=[1,1,1,1]>(j, stem)"],
        constants={"stem": rand(5, 16, 3, 3), "ends": [6, 6], "axes": [2, 3], "steps": [2, 2]}
        | {f"p{r}{c}": [r, c] for r in (0, 1) for c in (0, 1)},
    ),
    "only_needed_rows": Rule(
        BLOCK + "y = Gather<axis=1>(t, at3)",
        [
            BLOCK + "u = Gather<axis=1>(t, at3)  y = Add(t, u)",
            "t = Softmax<axis=1>(x)  y = Gather<axis=1>(t, at3)",
        ],
        inputs="float[2,16,6] x",
        constants={"m": rand(6, 6), "places": rand(16, 6), "g": rand(6)},
        tolerance={"atol": 1e-4},
    ),
    "fold_repeated_heads": Rule(
        "a = Slice(x, at0, at2, at1)  b = Gather<axis=1>(a, pairs)  y = MatMul(x, b)",
        [
            "a = Slice(x, at0, at2, at1)  b = Gather<axis=1>(a, uneven)  y = MatMul(x, b)",
            "a = Slice(x, at0, at3, at3)  b = Concat<axis=3>(a, a)  y = MatMul(x, b)",
        ],
        constants={"pairs": [0, 0, 1, 1], "uneven": [0, 0, 0, 1]},
        tolerance={"atol": 1e-5, "rtol": 1e-3},
    ),
    "scale_queries_only": Rule(
        "a = Mul(x, half)  b = Mul(x, quarter)  y = MatMul(a, b)",
        [
            "a = Mul(x, tiny)  b = Mul(x, tiny)  y = MatMul(a, b)",
            "a = Mul(x, half)  b = Mul(x, plane)  y = MatMul(a, b)",
        ],
        constants={"half": 0.5, "quarter": 0.25},
    ),
    "skip_half_rounding": Rule(
        "a = Tanh(x)  b = Cast<to=10>(a)  y = Mul(b, h)",
        [
            "a = Tanh(x)  b = Cast<to=10>(a)  c = Flatten(b)  y = Cast<to=1>(c)",
            "a = Tanh(x)  b = Cast<to=10>(a)  c = Cast<to=1>(b)  y = Sub(a, c)",
            "a = Tanh(x)  b = Cast<to=10>(a)  c = Concat<axis=0>(b, b)  y = Cast<to=1>(c)",
        ],
        constants={"h": np.float16(3)},
    ),
    "tie_embeddings": Rule(
        "a = Gather(table, x)  b = Mul(a, gains)  y = MatMul(b, head)",
        ["a = Gather(table, x)  b = Mul(a, gains)  y = MatMul(b, other)"],
        inputs="int32[3] x",
        constants={
            "table": TABLE,
            "gains": rand(8),
            "head": TABLE.T,
            "other": np.where(np.arange(160).reshape(160, 1) == 77, 0, TABLE).T,
        },
    ),
    "slice_of_join": Rule(
        "a = Relu(x)  b = Concat<axis=1>(x, a)  y = Slice(b, at4, at5, at1)",
        ["a = Relu(x)  b = Concat<axis=1>(x, a)  y = Slice(b, at3, at5, at1)"],
        takes_infinity=True,
    ),
    "postpone_broadcast": Rule(
        "a = Expand(x, many)  y = Tanh(a)",
        ["a = Expand(x, many)  y = Softmax<axis=0>(a)"],
        constants={"many": [70, 4, 6, 6]},
    ),
    "gather_runs": Rule(
        "y = Gather<axis=2>(x, runs)",
        ["y = Gather<axis=2>(x, scattered)"],
        constants={"runs": [3, 4, 5, 0, 1], "scattered": [5, 3, 1, 4, 2, 0]},
        takes_infinity=True,
    ),
    "join_with_zeros": Rule(
        "y = Concat<axis=1>(zeros, x)",
        ["y = Concat<axis=1>(almost, x)", "y = Concat<axis=1>(x, zeros, x)"],
        constants={
            "zeros": np.zeros((1, 1, 6, 6), f32),
            "almost": np.full((1, 1, 6, 6), 1e-30, f32),
        },
        takes_infinity=True,
    ),
    "product_with_itself": Rule("y = Mul(x, x)", ["a = Neg(x)  y = Mul(x, a)"]),
    "dynamic_product": Rule(
        DYNAMIC.format("qs"),
        [DYNAMIC.format("tiny")],
        inputs="float[3,64] x",
        constants={"m": rand(64, 32, dtype=i8)},
        tolerance={"atol": 0.03},  # The hybrid kernel rounds its input to other steps.
    ),
    "gate_of_mish": Rule("a = Softplus(x)  y = Tanh(a)", ["a = Softplus(x)  y = Sigmoid(a)"]),
    "rectifier": Rule(
        "a = Max(x, zero)  y = Min(a, six)",
        ["a = Max(x, tiny)  y = Min(a, six)", "y = Min(x, zero)"],
        takes_infinity=True,
    ),
    "spelt_activation": Rule(
        "a = Add(x, three)  b = Clip(a, zero, six)  c = Mul(x, b)  y = Div(c, six)",
        [
            "a = Add(x, nearly)  b = Clip(a, zero, six)  c = Mul(x, b)  y = Div(c, six)",
            "a = Add(x, three)  b = Relu(a)  c = Mul(x, b)  y = Div(c, six)",
        ],
        constants={"nearly": 3.001},
    ),
    "l2_norm": Rule(
        "n = ReduceL2(x, at3)  f = Max(n, own)  y = Div(x, f)",
        ["n = ReduceL2(x, at3)  f = Max(n, other)  y = Div(x, f)"],
        constants={"own": 1e-6, "other": 1e-12},
    ),
    "mean_of_sum": Rule(
        "t = ReduceSum<keepdims=0>(x, at2)  y = Div(t, six)",
        ["t = ReduceSum(x, at2)  y = Div(t, three)", "t = ReduceSum(x, at2)  y = Mul(t, six)"],
    ),
}

test_hit, test_near_miss = rule_tests(RULES)


@pytest.mark.parametrize("ending", ["g = Sigmoid(f)  z = Slice(g, at5, at6, at1)", "z = Abs(f)"])
def test_needed_rows_that_the_graph_has_already(ending):
    text = f"""(float[1,128,4] x) => (y, z) {{
      a = Slice(x, at0, at16, at1)  b = Tanh(a)  y = Slice(b, at0, at1, at1)
      e = Tanh(x)  f = Slice(e, at0, at16, at1)  {ending} }}"""
    check(model(text, **{f"at{k}": [k] for k in (0, 1, 5, 6, 16)}))
