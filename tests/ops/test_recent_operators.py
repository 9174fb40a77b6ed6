"""Operators from opset 26 on at their edges and at open sizes, against ONNX's own evaluator."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from harness import Builder, check, convert, live, model, rand, refused, run_litert, single

f32 = np.float32


def check_new(op_type, *operands, tolerance=None, **attributes):
    case = single(op_type, *operands, opset=29, **attributes)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(case.proto).run(None, case.feed())
    return check(case, expected=expected, **tolerance or {})


@pytest.mark.parametrize("op_type", ["Log1p", "Expm1"])
def test_relative_accuracy_near_zero_and_far_from_it(op_type):
    sizes = np.logspace(-30, 1.9, 300)
    x = f32([*sizes, *-sizes[sizes < 1], 0, -1, 0.5, -0.5, np.inf])
    check_new(op_type, x, tolerance={"rtol": 5e-6, "atol": 0})


@pytest.mark.parametrize("length", [1, 5, 300])
@pytest.mark.parametrize("is_open", [False, True])
def test_running_products_and_sums(length, is_open):
    x = rand(3, length, low=0.9, high=1.1)
    shape = [3, "T"] if is_open else None
    check_new("CumProd", live(x, shape), np.int64(1), reverse=1, exclusive=1)
    x[0, :2], x[1], x[2, -1] = -np.inf, x[1] * 1e4, np.inf
    check_new("LogCumSumExp", live(x, shape), axis=1)


def test_a_running_product_overflows_only_where_a_prefix_does():
    check_new("CumProd", f32([1e-30, 1e30, 1e30, 1e-30]), np.int64(0), tolerance={"atol": 0})


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_shifts_by_every_count(dtype, direction):
    info = np.iinfo(dtype)
    x = np.array([info.min, info.max, info.max // 3, info.min // 7, 1], dtype)[:, None]
    counts = np.array([*range(66), info.max, info.min], dtype)
    check_new("BitShift", x, live(counts), direction=direction)


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (32, 1), (3, 5), (256, 3), (7, 22)])
def test_packing_and_unpacking(radix, group, word):
    codes = rand(3, 50, dtype=np.uint8, high=radix - 1)
    check_new("Pack", live(codes, [3, "N"]), radix=radix, group_size=group, output_type=word)
    g = Builder(29)
    packed = g.Pack(live(codes), radix=radix, group_size=group, output_type=word)
    check(g.model(g.Unpack(packed, 50, radix=radix, group_size=group)), expected=[codes])


BLOCKS = {
    "q4_0": 18,
    "q4_1": 20,
    "q5_0": 22,
    "q5_1": 24,
    "q8_0": 34,
    "q8_1": 36,
    "iq4_nl": 18,
    "mxfp4": 17,
}
SUPERBLOCKS = {
    "q2_k": 84,
    "q3_k": 110,
    "q4_k": 144,
    "q5_k": 176,
    "q6_k": 210,
    "q8_k": 292,
    "iq4_xs": 136,
}
SCALES_AT = {"q2_k": [80, 82], "q3_k": [108], "q6_k": [208], "mxfp4": [], "q8_k": [2]}


@pytest.mark.parametrize("name", BLOCKS | SUPERBLOCKS)
def test_gguf_blocks(name):
    data = rand(6, (BLOCKS | SUPERBLOCKS)[name], dtype=np.uint8)
    for first in SCALES_AT.get(name, [0, 2]):
        data[:, first + 1] &= 0b10111111  # Finite scales.
    if name == "mxfp4":
        data[:, 0] = [100, 120, 127, 128, 130, 200]
    shape = [2, 3 * (32 if name in BLOCKS else 256)]
    check_new("DequantizePacked", data.ravel(), format=f"gguf:{name}", shape=shape)


def test_a_format_with_a_codebook_is_refused():
    case = single(
        "DequantizePacked", rand(50, dtype=np.uint8), opset=29, format="gguf:iq1_s", shape=[256]
    )
    refused(case, match=r"'gguf:iq1_s' is not supported \[unsupported\]")


@pytest.mark.parametrize("tokens", [1, 6])
def test_grouped_products_with_few_and_many_choices(tokens):
    groups = live(rand(tokens, 2, dtype=np.int64, low=0, high=3))
    check_new("GroupedMatMul", rand(tokens, 5), rand(4, 5, 3), groups, rand(4, 3))


def test_the_mean_of_large_integers_does_not_overflow():
    data, updates = np.int32([2**31 - 1, -(2**31), -3]), np.int32([2**31 - 2, -(2**31) + 1, 0, -1])
    check_new("ScatterElements", data, [0, 1, 2, 2], live(updates), reduction="mean")


def test_linear_attention_at_an_open_length():
    q, k, v, decay, rate = (live(rand(2, 20, n, seed=n) / 2, [2, "T", n]) for n in (12, 6, 8, 2, 1))
    check_new(
        "LinearAttention", q, k, v, None, decay, rate, outputs=3, q_num_heads=4, kv_num_heads=2
    )


@pytest.mark.parametrize("length", [7, 16, 20, 64])
def test_the_one_sided_inverse_transform(length):
    half = rand(2, 9, 2)
    expected = np.fft.irfft(half[..., 0] + 1j * half[..., 1], length)[..., None].astype(f32)
    check(single("DFT", half, length, opset=17, axis=1, inverse=1, onesided=1), expected=[expected])


def test_multinomial_draws_by_the_probabilities():
    logits = f32([[0, np.log(3), -1e4], [-np.inf, -np.inf, 5]])
    file = convert(single("Multinomial", logits, sample_size=4000, seed=1.0))
    (drawn,) = run_litert(file, {"x": logits}).values()
    assert drawn.dtype == np.int32 and set(drawn[0]) == {0, 1} and set(drawn[1]) == {2}
    assert abs(drawn[0].mean() - 0.75) < 0.03


def test_withdrawn_operators():
    x = rand(1, 3, 6, 7)
    check(single("ImageScaler", x, opset=8, scale=0.5, bias=[1.0, 2, 3]))
    check(single("Crop", x, opset=8, border=[1, 2, 3, 0]))
    check(single("Crop", x, opset=8, border=[1, 2, 0, 0], scale=[3, 4]))


PIECES = """(float[T,4] x, int64[T] counts) => (y) {{
    shape = Shape(counts)  rounds = Squeeze(shape)  none = SequenceEmpty()
    pieces = Loop<body = b (int64[1] k, bool go, seq(float[]) before) => (bool on, seq(float[]) after) {{
        on = Identity(go)  row = Gather(x, k)  count = Gather(counts, k)
        size = Concat<axis=0>(count, four)  piece = Expand(row, size)  after = SequenceInsert(before, piece)
    }}>(rounds, yes, none)
    y = {} }}"""


def test_pieces_of_unequal_length_are_joined():
    x, counts = rand(5, 4), np.int64([2, 0, 3, 1, 4])
    case = model(PIECES.format("ConcatFromSequence<axis=0>(pieces)"), four=[4], yes=True)
    check(case, inputs={"x": x, "counts": counts}, expected=[np.repeat(x, counts, 0)])
    case = model(PIECES.format("SequenceAt(pieces, first)"), four=[4], yes=True, first=0)
    refused(case, match=r"can only be joined.*\[unsupported\]")


SQUEEZE = """(float[N,4,T] x) => (y) {{
    shape = Shape<start=2>(x)  is_one = Equal(shape, one)
    s = If<then_branch = a () => (u) {{ u = Squeeze(x, two) }}, else_branch = b () => (v) {{ v = Identity(x) }}>(is_one)
    r = Relu(s)  y = {} }}"""


def test_an_if_around_a_squeeze_takes_the_branch_that_fits():
    case = model(SQUEEZE.format("Gemm(r, w)"), one=[1], two=[2], w=rand(4, 3))
    assert "IF" not in check(case, dims={"N": [1, 3], "T": 1}).ops
    refused(model(SQUEEZE.format("Abs(r)"), one=[1], two=[2]), match="--dim T=")


def test_nodes_that_are_refused_for_one_reason_share_a_message(tmp_path):
    g = Builder()
    x = g.input("x", [2])
    case = g.model(*(g.Unheard(x, name=f"n{k}") for k in range(30)), g.Unseen(x, name="other"))
    lines = refused(case, "--report", tmp_path / "r.json", match="Unheard").splitlines()
    assert len(lines) == 2 and "node 'other' (Unseen)" in lines[1]
    assert "node 'n0' (Unheard)" in lines[0] and "(and 29 more: 'n1', 'n2', 'n3', ...)" in lines[0]
    assert (tmp_path / "r.json").read_text().count("node 'n29'") == 1
