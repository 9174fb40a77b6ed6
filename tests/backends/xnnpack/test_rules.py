"""A hit and near misses for each rule of backends/xnnpack/."""

import numpy as np
import pytest

from harness import check, convert, model, rand, reference, run_litert
from harness.rules import LAST, POOL, Rule, rule_tests

f32, i8 = np.float32, np.int8
DEAL = """r = Reshape(x, parts)  a = Slice(r, at0, at1, at4)  b = Slice(r, at1, at2, at4)
    y = Max(a, b)"""
SHUFFLE = """c = Conv(x, point)  e = Abs(c)  r = Reshape(e, pairs)
    t = Transpose<perm=[0,2,1,3,4]>(r)  u = Reshape(t, whole)  """
HALVES = "a = Slice(m, at0, half, at1)  b = Slice(m, half, all, at1)  "
CHAIN = "a = Conv(x, widen)  b = Relu(a)  c = Conv<group=96, pads=[1,1,1,1]>(b, each)  "
DOUBLED = 'u = Resize<mode="linear">(x, , twice)  '
ATTEND = "a = Add(x, mask)  p = Softmax(a)  n = IsNaN(p)  q = Where(n, zero, p)  "
AVERAGE = "d = DequantizeLinear(x, s, z)  p = AveragePool<{}>(d)  y = QuantizeLinear(p, s, z)"


def layers(count, zero_points="none"):
    """So many products of x with one matrix of 8-bit weights."""
    products = "  ".join(f"a{k} = Add(x, y{k})  y{k + 1} = MatMul(a{k}, m)" for k in range(count))
    return f"""m = DequantizeLinear(steps, scales, {zero_points})  y0 = Abs(x)  {products}
        y = Identity(y{count})"""


RULES = {
    "widen_in_each_call": Rule(
        layers(9),
        [layers(8), layers(9, "some")],
        inputs="float[2,512] x",
        constants={"steps": rand(512, 512, dtype=i8), "scales": rand(512, low=0.5) / 4000}
        | {"none": np.zeros(512, i8), "some": rand(512, dtype=i8, low=-9, high=9)},
    ),
    "pool_by_depthwise": Rule(
        AVERAGE.format("kernel_shape=[3,2], strides=[2,1], pads=[1,0,1,1], count_include_pad=1"),
        [
            AVERAGE.format("kernel_shape=[3,3], pads=[1,1,1,1]"),
            AVERAGE.format("kernel_shape=[6,5]"),
        ],
        inputs="int8[2,5,7,6] x",
        tolerance={"steps": 1},
    ),
    "zero_rows_after_product": Rule(
        ATTEND + "y = MatMul(q, x)",
        [
            ATTEND + "y = MatMul(x, q)",
            ATTEND + "m = MatMul(q, x)  y = Add(m, q)",
            ATTEND.replace("zero", "one") + "y = MatMul(q, x)",
            ATTEND + "r = Reshape(q, longer)  v = Reshape(x, taller)  y = MatMul(r, v)",
            "p = Softmax(x)  f = Max(p, floor)  e = Equal(p, f)  n = Not(e)  q = Where(n, zero, p)  y = MatMul(q, x)",
        ],
        inputs="float[1,4,18,18] x",
        constants={"mask": np.where(np.tri(18, k=-1), 0, -np.inf).astype(f32)}
        | {"longer": [1, 4, 9, 36], "taller": [1, 4, 36, 9], "floor": rand(18, 18)},
    ),
    "unpacked_product": Rule(
        "y = MatMul(row, x)",
        [
            "y = MatMul(rows, x)",
            "v = Slice(x, at0, at4, at2)  y = MatMul(row, v)",
            "v = Slice(x, at0, at1, at0)  y = MatMul(row, v)",
            "t = Transpose<perm=[0,2,1]>(x)  y = MatMul(nine_rows, t)",
        ],
        inputs="float[2,130,64] x",
        constants={"row": rand(2, 1, 130), "rows": rand(2, 2, 130), "nine_rows": rand(2, 9, 64)},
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
            "y = Conv<group=8, strides=[3,3]>(x, seven)",
            "c = Conv<group=8, pads=[3,3,3,3]>(x, seven)  y = IsNaN(c)",
            "a = Slice(x, at0, at4, at1)  y = Conv<group=4, pads=[3,3,3,3]>(a, few)",
        ],
        inputs="float[1,8,9,10] x",
        constants={
            "five": rand(8, 1, 5, 5),
            "seven": rand(8, 1, 7, 7),
            "few": rand(4, 1, 7, 7),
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
    "pool_before_layer": Rule(
        "c = Conv(x, many, bias)  p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)  y = Relu(p)",
        [
            "c = Conv(x, many)  r = Relu(c)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(r)",
            "c = Conv(x, many)  y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)",
            "c = Conv(x, many)  y = AveragePool<kernel_shape=[2,2]>(c)",
            "c = Conv(x, many)  y = AveragePool<kernel_shape=[4,4], strides=[2,2]>(c)",
            "r = Slice(x, at0, at1, at2)  c = Conv(r, many)  y = AveragePool<kernel_shape=[1,2]>(c)",
            "c = Conv<strides=[2,2]>(x, many)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)",
            "c = Conv<pads=[0,0,1,1]>(x, pairs)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)",
            "c = Conv(x, many)  p = AveragePool<kernel_shape=[6,6]>(c)  y = Add(c, p)",
        ],
        flags=LAST,
        constants={"many": rand(24, 4, 1, 1), "bias": rand(24), "pairs": rand(24, 4, 2, 2)},
    ),
    "layer_before_resize": Rule(
        DOUBLED + "c = Conv(u, point, bias)  y = Relu(c)",
        [
            DOUBLED + "r = Abs(u)  y = Conv(r, point)",
            DOUBLED + "y = Conv<pads=[1,1,1,1]>(u, window)",
            DOUBLED + "y = Conv<strides=[2,2]>(u, point)",
            DOUBLED + "y = Conv<group=2>(u, halves)",
            DOUBLED.replace("twice", "half") + "y = Conv(u, point)",
            "u = Resize(x, , twice)  y = Conv<pads=[1,1,1,1]>(u, window)",
        ],
        inputs="float[1,64,4,6] x",
        flags=LAST,
        constants={"twice": f32([1, 1, 2, 2]), "half": f32([1, 1, 0.5, 0.5]), "bias": rand(8)}
        | {"point": rand(8, 64, 1, 1) / 8, "window": rand(8, 64, 3, 3) / 24}
        | {"halves": rand(8, 32, 1, 1) / 8},
    ),
    "merge_chained_layers": Rule(
        "a = Conv(x, w1, bias)  b = Conv(a, back)  y = Relu(b)",
        [
            "a = Conv(x, w1)  r = Relu(a)  y = Conv(r, back)",
            "a = Conv(x, narrow)  y = Conv(a, widen)",
            "a = Conv(x, halving, bias)  y = Conv(a, back)",
            "a = Conv(x, faint)  y = Conv(a, fainter)",
            "a = Conv(x, w1)  b = Conv(a, back)  y = Concat<axis=1>(a, b)",
            "a = Conv(x, w1, bias)  y = Conv<pads=[1,1,1,1]>(a, back)",
            "a = Conv(x, w1)  r = Reshape(a, regrouped)  y = Conv(r, back)",
        ],
        flags=LAST,
        constants={"back": rand(4, 8, 1, 1), "bias": rand(8), "regrouped": [2, 8, 3, 6]}
        | {"narrow": rand(1, 4, 1, 1), "widen": rand(4, 1, 1, 1)}
        | {"halving": np.eye(8, 4, dtype=f32)[..., None, None] / 2}
        | {"faint": rand(8, 4, 1, 1) * f32(1e-20), "fainter": rand(4, 8, 1, 1) * f32(1e-20)},
    ),
    "winograd": Rule(
        "c = Conv<pads=[1,1,1,1]>(x, learned, bias)  y = Relu(c)",
        [
            "y = Conv<pads=[1,1,1,1], strides=[2,2]>(x, learned)",
            "y = Conv<pads=[1,1,1,1]>(x, whole)",
            "y = Conv<pads=[1,1,1,1]>(x, thin)",
            "c = Conv<pads=[1,1,1,1]>(x, learned)  y = IsInf(c)",
        ],
        inputs="float[1,64,16,16] x",
        flags=("--winograd",),
        constants={"learned": rand(64, 64, 3, 3) / 24, "thin": rand(2, 64, 3, 3) / 24}
        | {"whole": f32(rand(64, 64, 3, 3) > 0.99), "bias": rand(64)},
    ),
    "cache_strips": Rule(
        CHAIN + "y = Conv(c, narrow)",
        [
            CHAIN
            + "d = Conv(c, narrow)  m = ReduceMax(b, at1)  n = ReduceMax(c, at1)  y = Sum(d, m, n)"
        ],
        inputs="float[1,4,128,128] x",
        flags=LAST,
        constants={"widen": rand(96, 4, 1, 1), "each": rand(96, 1, 3, 3) / 3}
        | {"narrow": rand(4, 96, 1, 1) / 10},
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

test_hit, test_near_miss = rule_tests(RULES)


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


@pytest.mark.parametrize("rows", [1, 3, 9, "rows"])
@pytest.mark.parametrize("length", [256, "length"])
def test_attention_over_a_cache_with_fully_masked_rows(rows, length):
    text = f"""(float[1,2,{rows},32] q, float[1,2,{length},32] k, float[1,2,{length},32] v,
        bool[{rows},{length}] visible) => (y) {{
      t = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, t)  mask = Where(visible, zero, lowest)
      m = Add(s, mask)  p = Softmax(m)  n = IsNaN(p)  w = Where(n, zero, p)  y = MatMul(w, v) }}"""
    count = 2 if rows == "rows" else rows
    feeds = []
    for size in (256, 1, 5) if length == "length" else (256,):
        data = {name: rand(1, 2, size, 32, seed=seed) for seed, name in enumerate("kv")}
        for hidden_row in (np.arange(count) == 0, np.zeros(count, bool)):
            visible = (rand(count, size) > -0.5) & ~hidden_row[:, None]
            feeds.append(data | {"q": rand(1, 2, count, 32), "visible": visible})
    file = check(model(text, zero=0.0, lowest=f32(-np.inf)), inputs=feeds)
    assert file.ops["BATCH_MATMUL"] == (0 if rows == 1 else 2)
    assert file.ops["SUM"] == (0 if rows == 3 else 2)
    assert file.ops["TRANSPOSE"] == (rows == 3)


@pytest.mark.parametrize("rows", [2, 10])
@pytest.mark.parametrize("values", ["Identity(v)", "Transpose<perm=[0,2,1]>(v)"])
def test_a_fully_masked_row_is_nan_where_the_values_are_not_finite(rows, values):
    text = f"""(float[2,{rows},6] x, float[{rows},6] mask, float[2,6,6] v) => (y) {{
      {ATTEND} t = {values}  y = MatMul(q, t) }}"""
    v, mask = rand(2, 6, 6).copy(), np.zeros((rows, 6), f32)
    v[0, 1, 0], v[0, 2, 3], v[1], mask[0] = np.inf, np.nan, 2e38, -np.inf
    case, feed = model(text, zero=0.0), {"x": rand(2, rows, 6), "mask": mask, "v": v}
    file, right = convert(case), reference(case, feed)["y"][:, 0]
    assert np.isnan(right).sum() == 2
    for xnnpack in (False, True):
        found = run_litert(file, feed, xnnpack=xnnpack)["y"][:, 0]
        # XNNPACK may clamp a NaN to -inf.
        np.testing.assert_array_equal(np.where(np.isfinite(found), found, np.nan), right)


@pytest.mark.parametrize(("keys", "is_moved"), [("own", True), ("with_past", False)])
def test_rows_after_a_past_of_the_caller_are_zeroed_in_the_weights(keys, is_moved):
    case = model(
        f"""(float[1,2,T,4] x, float[1,2,P,4] past, float[1,1,T,1] mask) => (y, with_past) {{
            own = Neg(x)  with_past = Concat<axis=2>(past, own)
            t = Transpose<perm=[0,1,3,2]>({keys})  s = MatMul(x, t)
            {ATTEND.replace("(x,", "(s,")} y = MatMul(q, {keys})
        }}""",
        zero=f32(0),
    )
    mask = f32([0, -np.inf, 1]).reshape(1, 1, 3, 1)
    file = check(case, dims={"T": [3], "P": [5]}, inputs={"mask": mask})
    assert ("SUM" in file.ops) == is_moved
