"""Each rewrite rule: with it and without, on inputs from zero to huge, and on near misses."""

import re
from dataclasses import dataclass, field

import numpy as np
import pytest

from harness import ROOT, check, model, rand, run

f32, i8 = np.float32, np.int8
LAST = ("--io-layout", "channels-last")
INTEGERS = ("--integer-only",)
IMAGE = "float[1,4,6,6] x"
CONSTANTS = {
    "zero": 0.0,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "six": 6.0,
    "tiny": 1e-35,
    "w": rand(4, 4, 3, 3),
    "w1": rand(8, 4, 1, 1),
    "gain": rand(4, 1, 1, low=0.5),
    "shift": rand(4, 1, 1),
    "plane": rand(1, 1, 6, 6),
    "border": [0, 0, 1, 1, 0, 0, 1, 1],
    "wide": [0, 0, 5, 5, 0, 0, 5, 5],
    "at0": [0],
    "at1": [1],
    "at2": [2],
    "at3": [3],
    "at4": [4],
    "at5": [5],
    "s": f32(0.02),
    "s2": f32(0.05),
    "z": i8(3),
    "wq": rand(4, 4, 1, 1, dtype=i8),
    "ws": f32(0.004),
    "z0": i8(0),
}
IN, OUT = "d = DequantizeLinear(x, s, z)", "y = QuantizeLinear(t, s2, z)"
BYTES = "int8[1,4,6,6] x"
TABLE = rand(160, 8)
NORMALIZED = """ k = DequantizeLinear(wq, ws, z0)  c = Conv(d, k)
    q = QuantizeLinear(c, s2, {0})  r = DequantizeLinear(q, s2, {0})
    m = Mul(r, gain)  t = Add(m, shift) """
DYNAMIC = """q, qs, qz = DynamicQuantizeLinear(x)  p = MatMulInteger(q, m, qz)  f = Cast<to=1>(p)
    k = Mul({}, ws)  y = Mul(f, k)"""
DEAL = """r = Reshape(x, parts)  a = Slice(r, at0, at1, at4)  b = Slice(r, at1, at2, at4)
    y = Max(a, b)"""


PHASES = "".join(
    f"{n} = Slice(x, p{k // 2}{k % 2}, ends, axes, steps)  " for k, n in enumerate("abcd")
)
SHUFFLE = """c = Conv(x, point)  e = Abs(c)  r = Reshape(e, pairs)
    t = Transpose<perm=[0,2,1,3,4]>(r)  u = Reshape(t, whole)  """
POOL = "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>"
HALVES = "a = Slice(m, at0, half, at1)  b = Slice(m, half, all, at1)  "
BLOCK = "a = Add(x, places)  b = LayerNormalization(a, g)  c = MatMul(b, m)  t = Add(a, c)  "


@dataclass
class Rule:
    """The bodies of a graph from `x` to `y`: one that the rule changes, and some that it must not."""

    hit: str
    misses: list
    inputs: str = IMAGE
    flags: tuple = ()
    constants: dict = field(default_factory=dict)
    takes_infinity: bool = False
    tolerance: dict = field(default_factory=dict)

    def case(self, body):
        used = {
            name: value
            for name, value in (CONSTANTS | self.constants).items()
            if re.search(rf"\b{name}\b", body)
        }
        return model(f"({self.inputs}) => (y) {{ {body} }}", **used)

    def check(self, body, *flags):
        case = self.case(body)
        noise = case.feed()
        if noise["x"].dtype != f32:
            ends = [{"x": np.full_like(noise["x"], end)} for end in (-128, 0, 127)]
            return check(case, *self.flags, *flags, inputs=[noise, *ends], **self.tolerance)
        for scale in (0, 1e-20, 1, 10, 1e12):
            feed = {name: f32(scale) * value for name, value in noise.items()}
            tolerance = {"atol": self.tolerance.get("atol", 1e-5) * max(scale, 1)}
            file = check(case, *self.flags, *flags, inputs=feed, **tolerance)
        if self.takes_infinity:
            x = np.where(abs(noise["x"]) > 0.8, np.copysign(f32(np.inf), noise["x"]), noise["x"])
            check(case, *self.flags, *flags, inputs={"x": x})
        return file


RULES = {
    "merge_views": Rule(
        "a = Flatten(x)  b = Concat<axis=0>(a, a)  d = Slice(b, at0, at1, at0)  c = Reshape(d, same)  y = Mul(x, c)",
        ["a = Flatten(x)  b = Abs(a)  c = Reshape(b, same)  y = Mul(x, c)"],
        constants={"same": [1, 4, 6, 6]},
    ),
    "keep_last_round": Rule(
        "a = Abs(x)  b = Concat<axis=0>(x, x, a)  c = Reshape(b, rows)  y = Slice(c, at2, at3, at0)",
        [
            "a = Abs(x)  b = Concat<axis=0>(x, x, a)  c = Reshape(b, rows)  y = Slice(c, at1, at2, at0)",
            "a = Abs(x)  b = Concat<axis=1>(x, x, a)  c = Reshape(b, rows)  y = Slice(c, at2, at3, at0)",
        ],
        constants={"rows": [3, 144]},
    ),
    "upsample_by_joining": Rule(
        "y = Resize(x, , whole)",
        ["y = Resize(x, , broken)"],
        constants={"whole": f32([1, 1, 8, 3]), "broken": f32([1, 1, 2, 1.5])},
        takes_infinity=True,
    ),
    "pad_by_joining": Rule(
        "y = Pad(x, border, two)",
        ["y = Pad(x, border)", "y = Pad(x, vast, two)"],
        constants={"vast": [0, 0, 20, 20, 0, 0, 20, 20]},
        takes_infinity=True,
    ),
    "split_large_depthwise": Rule(
        "a = Conv<group=8, pads=[3,3,3,3]>(x, seven, bias)  b = Relu(a)  y = Conv<group=8, pads=[8,4,8,4], dilations=[2,1]>(b, nine)",
        [
            "y = Conv<group=8, pads=[2,2,2,2]>(x, five)",
            "y = Conv<group=8, pads=[3,3,3,3], strides=[2,2]>(x, seven)",
        ],
        inputs="float[1,8,9,10] x",
        constants={
            "five": rand(8, 1, 5, 5),
            "seven": rand(8, 1, 7, 7),
            "nine": rand(8, 1, 9, 9) / 9,
            "bias": rand(8),
        },
    ),
    "fold_columns": Rule(
        "y = Conv<strides=[1,2], pads=[1,3,0,2]>(x, even)",
        ["y = Conv<strides=[2,2]>(x, odd)", "y = Conv(x, even)"],
        inputs="float[2,3,33,35] x",
        constants={"even": rand(5, 3, 2, 4), "odd": rand(5, 3, 3, 3)},
    ),
    "fold_strided_stem": Rule(
        PHASES + "j = Concat<axis=1>(a, d, b, c)  y = Conv<pads=[1,1,1,1]>(j, stem)",
        [PHASES + "j = Concat<axis=1>(a, d, b, a)  y = Conv<pads=[1,1,1,1]>(j, stem)"],
        constants={"stem": rand(5, 16, 3, 3), "ends": [6, 6], "axes": [2, 3], "steps": [2, 2]}
        | {f"p{r}{c}": [r, c] for r in (0, 1) for c in (0, 1)},
    ),
    "fold_shuffles": Rule(
        SHUFFLE + "p = Conv<group=4>(u, each)  y = Conv(p, w)",
        [
            SHUFFLE + "p = Conv<group=4>(u, each)  y = Abs(p)",
            SHUFFLE + "p = Conv<group=4>(u, each)  y = Conv<group=2>(p, halves)",
            SHUFFLE + "p = Conv<pads=[1,1,1,1]>(u, w)  y = Max(p, u)",
        ],
        flags=LAST,
        constants={"pairs": [1, 2, 2, 6, 6], "whole": [1, 4, 6, 6]}
        | {"point": rand(4, 4, 1, 1), "each": rand(4, 1, 3, 3), "halves": rand(4, 2, 3, 3)},
    ),
    "merge_summed_layers": Rule(
        "a = Conv<pads=[1,1,1,1]>(x, w)  b = Conv(x, point)  c = Add(b, x)  y = Add(c, a)",
        [
            "a = Conv<pads=[1,1,1,1]>(x, w)  b = Relu(a)  y = Add(b, x)",
            "a = Conv<pads=[1,1,1,1]>(x, w)  b = Abs(x)  y = Add(a, b)",
            "a = Conv<pads=[1,1,1,1]>(x, w)  b = Add(a, x)  y = Max(a, b)",
            "a = Conv<pads=[0,0,2,2]>(x, w)  b = Conv<pads=[2,2,0,0]>(x, other)  y = Add(a, b)",
        ],
        flags=LAST,
        constants={"point": rand(4, 4, 1, 1), "other": rand(4, 4, 3, 3)},
    ),
    "merge_thin_heads": Rule(
        "a = Conv(x, box)  b = Conv(x, score)  c = Abs(b)  y = Mul(a, c)",
        [
            "a = Conv(x, box)  b = Conv(x, score)  c = Relu(b)  y = Max(a, c)",
            "a = Conv(x, eight)  b = Conv(x, score)  y = Max(a, b)",
        ],
        inputs="float[1,64,3,3] x",
        constants={"box": rand(4, 64, 1, 1) / 8, "score": rand(1, 64, 1, 1) / 8}
        | {"eight": rand(8, 64, 1, 1) / 8},
    ),
    "split_layer": Rule(
        f"c = Conv(x, many)  g = Sigmoid(c)  m = Mul(c, g)  {HALVES} y = Max(a, b)",
        [
            f"m = Conv(x, many)  {HALVES} k = Max(a, b)  y = Concat<axis=1>(k, m)",
            f"c = Conv(x, many)  g = Sigmoid(c)  m = Mul(c, g)  {HALVES} y = Concat<axis=1>(b, g, a)",
        ],
        flags=LAST,
        constants={"many": rand(32, 4, 1, 1), "half": [16], "all": [32]},
    ),
    "pool_without_pad": Rule(
        f"c = Conv<pads=[1,1,1,1]>(x, w)  a = Relu(c)  y = {POOL}(a)",
        [
            "c = Conv<pads=[1,1,1,1]>(x, w)  a = Pad(c, border)  y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(a)",
            f"a = Relu(x)  y = {POOL}(a)",
        ],
        inputs="float[1,4,32,34] x",
        flags=LAST,
    ),
    "lengthen_rows": Rule(
        "m = ReduceMax(x, at1)  y = Mul(x, m)",
        ["m = ReduceMax(x, at0)  y = Mul(x, m)"],
        inputs="float[1024,3] x",
    ),
    "thin_result_by_depthwise": Rule(
        "c = Conv<pads=[2,1,2,1], dilations=[2,1]>(x, single, bias)  y = Relu(c)",
        ["y = Conv(x, pair)"],
        inputs="float[2,8,34,34] x",
        constants={"single": rand(1, 8, 3, 3), "pair": rand(2, 8, 3, 3), "bias": rand(1)},
    ),
    "split_depth_multiplier": Rule(
        "c = Conv<group=16, pads=[1,1,1,1], strides=[2,1]>(x, thrice, bias)  y = Relu(c)",
        ["y = Conv<group=16>(x, once)"],
        inputs="float[2,16,32,18] x",
        constants={"thrice": rand(48, 1, 3, 3), "once": rand(16, 1, 3, 3), "bias": rand(48)},
    ),
    "drop_idle_floor": Rule(
        "a = Abs(x)  b = ReduceMean(a, at1)  y = Max(b, zero)",
        [
            "a = Abs(x)  b = ReduceMean(a, at1)  y = Max(b, tiny)",
            "a = Abs(x)  c = Min(a, x)  b = ReduceMean(c, at1)  y = Max(b, zero)",
        ],
        takes_infinity=True,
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
    "search_layouts": Rule(
        "a = Concat<axis=2>(x, x, x)  y = Conv(a, w)",
        ["y = Tanh(x)"],
    ),
    "affine_into_producer": Rule(
        "a = Conv(x, w)  b = Mul(a, gain)  y = Add(b, shift)",
        [
            "a = Conv(x, w)  y = Mul(a, tiny)",
            "a = Conv(x, w)  b = Relu(a)  y = Add(b, shift)",
            "a = Conv(x, w)  b = Mul(a, gain)  y = Max(a, b)",
            "a = Conv<pads=[1,1,1,1]>(x, w)  y = Mul(a, plane)",
        ],
        flags=LAST,
    ),
    "mean_of_sum": Rule(
        "t = ReduceSum<keepdims=0>(x, at2)  y = Div(t, six)",
        ["t = ReduceSum(x, at2)  y = Div(t, three)", "t = ReduceSum(x, at2)  y = Mul(t, six)"],
    ),
    "merge_factors": Rule(
        "a = Mul(x, two)  y = Mul(a, three)",
        [
            "a = Mul(x, small)  y = Mul(a, small)",
            "a = Mul(x, two)  b = Mul(a, three)  y = Max(a, b)",
        ],
        constants={"small": 1e-20},
    ),
    "merge_pads": Rule(
        "a = Pad(x, border)  y = Pad(a, wide)",
        [
            "a = Pad(x, border, one)  y = Pad(a, wide)",
            'a = Pad<mode="reflect">(x, border)  y = Pad(a, wide)',
        ],
        takes_infinity=True,
    ),
    "same_padding": Rule(
        "a = Pad(x, border)  y = Conv(a, w)",
        [
            "a = Pad(x, border)  y = Conv<strides=[2,2]>(a, w)",
            "a = Pad(x, border, one)  y = Conv(a, w)",
        ],
        flags=LAST,
    ),
    "affine_into_consumer": Rule(
        "a = Add(x, shift)  y = Conv(a, w)",
        ["a = Add(x, shift)  y = Conv<pads=[1,1,1,1]>(a, w)", "a = Mul(x, plane)  y = Conv(a, w)"],
        flags=LAST,
    ),
    "affine_as_depthwise": Rule(
        "a = Mul(x, last)  y = Add(a, last)",
        ["a = Mul(x, plane)  y = Add(a, last)"],
        constants={"last": rand(6)},
    ),
    "fuse_activation": Rule(
        "a = Conv(x, w)  y = Clip(a, zero, six)",
        ["a = Conv(x, w)  b = Relu(a)  y = Sub(b, a)", "a = Tanh(x)  y = Relu(a)"],
        flags=LAST,
    ),
    "zeros_for_max_pool": Rule(
        f"a = Relu(x)  y = {POOL}(a)",
        [
            f"a = LeakyRelu(x)  y = {POOL}(a)",
            "a = Relu(x)  p = Pad(a, wide, low)  y = MaxPool<kernel_shape=[5,5]>(p)",
            "a = Relu(x)  p = Pad(a, channel, low)  y = MaxPool<kernel_shape=[2,2]>(p)",
            "a = Relu(x)  p = Pad(a, border, low)  y = MaxPool<kernel_shape=[2,2], pads=[0,0,1,1]>(p)",
        ],
        flags=LAST,
        constants={"low": -np.inf, "channel": [0, 1, 0, 0, 0, 0, 0, 0]},
    ),
    "depth_to_space": Rule(
        'a = Conv(x, w1)  y = DepthToSpace<blocksize=2, mode="CRD">(a)',
        ["a = Conv(x, w1)  y = SpaceToDepth<blocksize=2>(a)"],
        flags=LAST,
    ),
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
    "merge_slices": Rule(
        "a = Slice(x, at0, at2, at1)  b = Slice(x, at2, at4, at1)  y = Max(a, b)",
        [
            "a = Slice(x, at0, at2, at1)  b = Slice(x, at1, at3, at1)  y = Max(a, b)",
            "a = Slice(x, at0, at2, at2)  b = Slice(x, at2, at4, at2)  y = Max(a, b)",
        ],
        takes_infinity=True,
    ),
    "broadcast_by_product": Rule(
        "y = Expand(x, few)",
        ["y = Expand(x, many)"],
        constants={"few": [3, 4, 6, 6], "many": [70, 4, 6, 6]},
        takes_infinity=True,
    ),
    "mirror_by_slices": Rule(
        'y = Pad<mode="reflect">(x, border)',
        ['y = Pad<mode="reflect">(x, wide)'],
        inputs="float[1,4,32,32] x",
        takes_infinity=True,
    ),
    "deal_by_transpose": Rule(
        DEAL,
        [DEAL.replace("parts", "halves")],
        constants={"parts": [1, 4, 6, 3, 2], "halves": [1, 4, 18, 1, 2]},
        takes_infinity=True,
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_the_rule_changes_the_file_and_not_the_result(name):
    rule = RULES[name]
    changed = rule.check(rule.hit)
    assert rule.check(rule.hit, "--disable-rule", name).data != changed.data


@pytest.mark.parametrize(
    ("name", "miss"), [(name, k) for name, rule in RULES.items() for k in range(len(rule.misses))]
)
def test_the_rule_leaves_a_near_miss_alone(name, miss):
    rule = RULES[name]
    body = rule.misses[miss]
    files = rule.check(body), rule.check(body, "--disable-rule", name)
    if name == "shorten_conversions":  # It is at work wherever integers enter, but keeps roundings.
        assert [file.ops["QUANTIZE"] for file in files] == [2, 2]
    else:
        assert files[0].data == files[1].data


def test_every_rule_is_listed_and_tested():
    source = "".join(path.read_text() for path in (ROOT / "include").rglob("*.hpp"))
    declared = re.findall(r'(?:Rule(?: k\w+)?\{|try_rule\(node, |Rule = )"(\w+)"', source)
    done = run("model.onnx", "--disable-rule", "fuse_activations")
    assert done.returncode == 2
    assert set(declared) == set(RULES)
    assert " ".join(sorted(RULES)) in done.stderr


def test_stopping_after_any_rewrite_gives_a_right_file():
    rule = Rule("a = Pad(x, border)  b = Conv(a, w)  c = Mul(b, gain)  y = Max(c, zero)", [])
    case, last_rules, sizes = rule.case(rule.hit), [], []
    for count in range(7):
        file = check(case, *LAST, "--stop-after", count)
        last_rules += re.findall(rf"rewrite {count} is the last: (\w+)", file.stderr)
        sizes.append(file.ops.total())
    assert last_rules == [
        "rectifier",
        "search_layouts",
        "same_padding",
        "affine_into_producer",
        "fuse_activation",
    ]
    assert sizes[-1] == 1 < sizes[0]


@pytest.mark.parametrize("reduction", ["ReduceMax", "ReduceSum"])
def test_a_floor_lifts_the_maximum_of_nothing(reduction):
    text = f"""(float[4] x) => (y) {{ s = Sigmoid(x)  k = Greater(s, half)
      c = Compress<axis=0>(s, k)  m = {reduction}(c)  y = Relu(m) }}"""
    file = check(model(text, half=0.5), inputs=[{"x": rand(4, high=-0.1)}, {"x": rand(4, low=0)}])
    assert ("RELU" in file.ops) == (reduction == "ReduceMax")


@pytest.mark.parametrize("zero_points", [[0, 128, 90], [0, 0, 1], [0, 0, 0]])
def test_a_floor_stays_unless_every_zero_point_is_the_lowest(zero_points):
    text = """(int64[3] x) => (y) { d = DequantizeLinear<axis=0>(table, s, z)
      g = Gather(d, x)  y = Relu(g) }"""
    table = np.tile(np.arange(0, 256, 16, np.uint8), (3, 1))
    case = model(text, table=table, s=[0.1, 0.2, 0.3], z=np.uint8(zero_points))
    check(case, inputs={"x": [0, 1, 2]})


@pytest.mark.parametrize("ending", ["g = Sigmoid(f)  z = Slice(g, at5, at6, at1)", "z = Abs(f)"])
def test_needed_rows_that_the_graph_has_already(ending):
    text = f"""(float[1,128,4] x) => (y, z) {{
      a = Slice(x, at0, at16, at1)  b = Tanh(a)  y = Slice(b, at0, at1, at1)
      e = Tanh(x)  f = Slice(e, at0, at16, at1)  {ending} }}"""
    check(model(text, **{f"at{k}": [k] for k in (0, 1, 5, 6, 16)}))


def test_a_max_pool_of_open_size_pads_with_zeros():
    text = """(float[1,2,h,w] x) => (y) { a = Relu(x)
      y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(a) }"""
    assert "PADV2" not in check(model(text), *LAST, dims={"h": [4, 7], "w": [6, 8]}).ops
