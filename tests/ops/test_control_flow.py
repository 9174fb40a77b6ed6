"""If, Loop and Scan."""

import numpy as np
import pytest

from harness import check, model, rand, refused, run_litert


@pytest.mark.parametrize("count", ['""', "many"])
def test_a_loop_that_only_its_body_ends(count):
    text = f"""(float x) => (y) {{ y = Loop({count}, "", x) <body = step (int64 i, bool go, float s)
      => (bool more, float next) {{ next = Add(s, s)  more = Less(next, limit) }}> }}"""
    check(model(text, limit=100.0, many=50), inputs={"x": 1.5}, expected=[np.float32(192)])


SQUEEZE = """(float[N,4,T] x) => (y) {{
    shape = Shape<start=2>(x)  is_one = Equal(shape, one)
    s = If<then_branch = a () => (u) {{ u = Squeeze(x, two) }}, else_branch = b () => (v) {{ v = Identity(x) }}>(is_one)
    r = Relu(s)  y = {} }}"""


def test_an_if_around_a_squeeze_takes_the_branch_that_fits():
    case = model(SQUEEZE.format("Gemm(r, w)"), one=[1], two=[2], w=rand(4, 3))
    assert "IF" not in check(case, dims={"N": [1, 3], "T": 1}).ops
    refused(model(SQUEEZE.format("Abs(r)"), one=[1], two=[2]), match="--dim T=")


def test_nested_short_loops_do_not_multiply():
    body = "v0 = Sin(s0)"
    for depth in range(8):
        outer = "x" if depth == 7 else f"s{depth + 1}"
        body = f"""v{depth + 1} = Loop<body = b{depth} (int64 i{depth}, bool c{depth}, float[2] s{depth})
            => (bool d{depth}, float[2] v{depth}) {{ d{depth} = Identity(c{depth})  {body} }}>(n, , {outer})"""
    file = check(model(f"(float[2] x) => (v8) {{ {body} }}", n=4))
    assert file.ops["SIN"] <= 64


@pytest.mark.parametrize("flags", [[], ["--runtime-version", "2.14"], ["--target", "micro"]])
@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("r = Identity(pair)", "s = Neg(b)"),
        ("h = Cast<to=6>(pair)  r = Greater(h, zero)", "h = Cast<to=6>(b)  s = Greater(h, zero)"),
        ("n = Shape(a)  r = Cast<to=6>(n)", "n = Slice(b, first, second)  s = Cast<to=6>(n)"),
        ("r = Identity(table)", "s = Expand(table, pair)"),
    ],
)
def test_a_branch_gives_a_constant_or_a_size(yes, no, flags):
    length = 3 if "micro" in flags else "N"
    text = f"""(float[{length}] a, int64[2] b, bool c) => (y, z, again) {{ y, z, again = If(c) <
        then_branch = yes () => (p, r, r2) {{ p = Neg(a)  {yes}  r2 = Identity(r) }},
        else_branch = no () => (q, s, s2) {{ q = Abs(a)  {no}  s2 = Identity(s) }}> }}"""
    constants = {"pair": [1, 2], "zero": np.int32(0), "first": [0], "second": [1]}
    case = model(text, table=rand(50, 2), **constants)
    check(case, *flags, inputs=[{"a": rand(3), "c": flag} for flag in (True, False)])


def test_an_if_on_a_known_shape_disappears():
    text = """(float[2,3] x) => (y) { n = Size(x)  c = Equal(n, six)
      y = If(c) <then_branch = a () => (t) { t = Abs(x) }, else_branch = b () => (e) { e = Unknown(x) }> }"""
    assert check(model(text, six=6), expected=lambda feed: [abs(feed["x"])]).ops == {"ABS": 1}


def test_nested_control_flow_with_captures_and_scan_outputs():
    text = """(float[1,2,4,4] x, int64 n) => (y, all) {
      y, all = Loop(n, true, x) <body = step (int64 i, bool c, float[1,2,4,4] v) => (bool c2, float[] v2, float[] out) {
        c2 = Less(i, three)  odd = Mod(i, two)  is_odd = Cast<to=9>(odd)
        v2 = If(is_odd) <then_branch = a () => (float[] t) { u = Conv(v, w)  r = Relu(u)  t = Conv(r, w) },
                         else_branch = b () => (float[] e) { e = Add(v, x) }>
        out = ReduceMax(v2, axes) }> }"""
    case = model(text, true=True, three=3, two=2, axes=[2, 3], w=rand(2, 2, 1, 1))
    file = check(case, inputs=[{"n": n} for n in (1, 2, 9)])
    assert (file.ops["WHILE"], file.ops["IF"], file.ops["TRANSPOSE"]) == (1, 1, 2)
    none = run_litert(file, case.feed({"n": 0}))
    np.testing.assert_array_equal(none["y"], case.feed()["x"])
    assert none["all"].shape == (0, 1, 2, 1, 1)


def test_a_variable_and_a_sequence_grow_in_a_loop():
    text = """(float[1,3] x, int64 n) => (y, z) { none = SequenceEmpty()
      y, rows = Loop(n, , empty, none) <body = step (int64 i, bool c, float[?,3] v, seq(float[1,3]) s) => (bool c2, float[?,3] v2, seq(float[1,3]) s2) {
        c2 = Identity(c)  f = Cast<to=1>(i)  row = Add(x, f)
        v2 = Concat<axis=0>(v, row)  s2 = SequenceInsert(s, row) }>
      z = ConcatFromSequence<axis=1>(rows) }"""
    check(model(text, empty=np.zeros((0, 3), "f4")), inputs=[{"n": n} for n in (1, 4)])
