"""What the self-check says of sound conversions, also of those that invite a false alarm."""

import json

import numpy as np
import pytest

from harness import Builder, check, convert, model, rand, refused
from harness.decoders import Decoder

RELU = model("(float[N,3] x) => (y) { y = Relu(x) }")


@pytest.fixture
def verdict_of(tmp_path):
    def convert_it(case, *flags):
        file = convert(case, *flags, "--report", tmp_path / "report.json")
        result = json.loads((tmp_path / "report.json").read_text())["result"]["self_check"]
        assert f"self-check: {result['verdict']}" in file.stdout
        return result

    return convert_it


def test_it_is_on_by_default_and_changes_no_byte(verdict_of):
    result = verdict_of(RELU)
    assert result["verdict"] == "passed" and result["reason"] is None
    assert result["checked_operators"] == result["operators"] > 0
    assert verdict_of(RELU, "--no-self-check")["verdict"] == "skipped"
    assert convert(RELU).data == convert(RELU, "--no-self-check").data


def test_it_runs_the_samples_too(verdict_of, tmp_path):
    case = model("(float[1,64] x) => (y) { y = MatMul(x, w) }", w=rand(64, 8))
    np.save(tmp_path / "samples.npy", rand(8, 64))
    without = verdict_of(case, "--quantize", "dynamic")
    given = verdict_of(case, "--quantize", "dynamic", "--calibration", tmp_path / "samples.npy")
    assert given["runs"] == without["runs"] + 2


def test_of_a_large_model_it_checks_the_start(verdict_of):
    g = Builder()
    x = g.Relu(g.Conv(g.input("x", [1, 1, 256, 256]), rand(8, 1, 1, 1)))
    y = g.Conv(g.Tanh(x), rand(512, 8, 15, 15))
    result = verdict_of(g.model(y), "--io-layout", "channels-last")
    assert (result["verdict"], result["checked_operators"], result["operators"]) == ("partly", 3, 4)
    assert "too large" in result["reason"]


def test_a_harmless_difference_before_the_unchecked_part_is_no_fault(verdict_of):
    case = model(
        """(float[4,8] x, bool[8] m) => (y) { s = Where(m, x, low)  z = mine.Op(s)
            p = Softmax(s)  y = Add(p, z) }""",
        low=-np.inf,
    )
    case.proto.graph.value_info.add(name="z").type.CopyFrom(case.proto.graph.input[0].type)
    assert verdict_of(case, "--allow-custom", "--allow-float16")["verdict"] == "partly"


def test_an_endless_loop_ends_with_the_budget(verdict_of):
    case = model(
        """(float[256,256] x, bool c) => (y) { n = Not(c)  always = Or(c, n)
            y = Loop(, always, x) <body = step(int64 i, bool go, float[256,256] a) =>
                (bool on, float[256,256] b) { on = Identity(go)  b = Add(a, x) }> }"""
    )
    assert "too large" in verdict_of(case)["reason"]


def test_a_long_loop_ends_with_the_budget_even_if_its_nodes_cannot_run(verdict_of):
    chain = " ".join(f"t{i + 1} = Tanh(t{i})" for i in range(20000))
    case = model(
        f"""(float[2048,2048] x) => (y) {{
            y = Loop(n, , x) <body = step(int64 i, bool go, float[2048,2048] a) =>
                (bool on, float[2048,2048] t20000) {{
                    on = Identity(go)  t0 = MatMul(a, a)  {chain} }}> }}""",
        n=10**6,
    )
    assert "too large" in verdict_of(case)["reason"]


def test_a_huge_input_is_not_made(verdict_of):
    result = verdict_of(model("(float[30000,30000] x) => (y) { y = Relu(x) }"))
    assert result["verdict"] == "skipped" and "too large" in result["reason"]


def test_it_stops_at_a_custom_operator(verdict_of):
    g = Builder()
    x = g.Tanh(g.input("x", [4]))
    case = g.model(g.Neg(x))
    case.proto.graph.node[1].domain = "mine"
    case.proto.opset_import.add(domain="mine", version=1)
    case.proto.graph.output[0].type.CopyFrom(case.proto.graph.input[0].type)
    result = verdict_of(case, "--allow-custom")
    assert result["verdict"] == "partly" and "custom" in result["reason"]


def test_it_says_when_no_input_suits_the_model(verdict_of):
    case = model("(float[7,11] x, int64[2] s) => (y) { t = Add(s, k)  y = Reshape(x, t) }", k=100)
    assert "no defined result" in verdict_of(case)["reason"]


UNTRIED = {
    "NaN throughout": model("(float[8] x) => (y) { s = Sub(x, k)  y = Log(s) }", k=1000.0),
    "a selection that stays empty": model(
        "(float[8] x) => (y) { p = Greater(x, k)  s = Compress(x, p)  y = Tanh(s) }", k=1000.0
    ),
    "a branch that is not taken": model(
        """(float[1] x) => (y) { c = Greater(x, k)
            y = If(c) <then_branch = yes() => (float[1] a) { a = Tanh(x) },
                       else_branch = no() => (float[1] b) { b = Abs(x) }> }""",
        k=1000.0,
    ),
}


@pytest.mark.parametrize("name", UNTRIED)
def test_an_operator_that_computed_nothing_is_not_counted(name, verdict_of):
    result = verdict_of(UNTRIED[name])
    assert result["verdict"] == "partly" and result["checked_operators"] < result["operators"]


def test_a_decoder_of_open_sizes_is_checked_in_full(verdict_of):
    assert verdict_of(Decoder().build())["verdict"] == "passed"


def test_scores_beyond_half_precision_count_only_on_samples(verdict_of, tmp_path):
    case = model(
        "(float[8,8] x) => (y) { s = Mul(x, k)  t = Sub(s, low)  m = Add(t, mask)  y = Softmax(m) }",
        k=1e5,
        low=3e5,
        mask=np.triu(np.full((8, 8), -1e9, np.float32), 1),
    )
    verdict_of(case, "--allow-float16")
    np.save(tmp_path / "samples.npy", rand(4, 8, 8))
    samples = ["--quantize", "float16", "--calibration", tmp_path / "samples.npy"]
    refused(case, "--allow-float16", *samples, match="too large for half precision")
    check(case, "--target", "gpu", *samples)  # Its floor follows the peak, so float32 is right.


SENSITIVE = {
    "a cancellation": model(
        "(float[64,16] x) => (y) { a = Add(x, big)  m = MatMul(a, w)  y = Sub(m, back) }",
        big=1000.5,
        w=rand(16, 4),
        back=1000.5 * rand(16, 4).sum(0),
    ),
    "a chaotic sine": model(
        "(float[64,16] x) => (y) { m = MatMul(x, w)  s = Mul(m, k)  y = Sin(s) }",
        w=rand(16, 16),
        k=12345.6,
    ),
    "ties among many": model(
        "(float[4096,8] x) => (y) { m = MatMul(x, w)  y = ArgMax<axis=1>(m) }",
        w=np.repeat(rand(8, 1), 64, 1) + 1e-3 * rand(8, 64),
    ),
    "a logarithm of negative numbers": model(
        "(float[16] x) => (y) { l = Log(x)  m = Max(l, k)  y = Mul(m, k) }", k=0.5
    ),
    "a division of integers": model("(int32[32] a, int32[32] b) => (y) { y = Div(a, b) }"),
    "a product over an empty axis": model(
        "(float[3,N] x, float[N,2] w, bool[N] keep) => (y) { a = Compress<axis=1>(x, keep)"
        "  b = Compress<axis=0>(w, keep)  y = MatMul(a, b) }"
    ),
    "a resize of nothing": model(
        "(float[1,2,3,4] x, bool[3] keep) => (y) { a = Compress<axis=2>(x, keep)"
        "  y = Resize(a, , s) }",
        s=[1.0, 1.0, 2.0, 3.0],
    ),
    "a resize of nothing to a given size": model(
        "(float[1,2,3,4] x, bool[3] keep) => (y) { a = Compress<axis=2>(x, keep)"
        '  y = Resize<mode="linear">(a, , , s) }',
        s=[1, 2, 5, 5],
    ),
    "a pool over no channels": model(
        "(float[1,2,4,4] x, bool[2] keep) => (y) { a = Compress<axis=1>(x, keep)"
        "  y = MaxPool<kernel_shape=[2,2]>(a) }"
    ),
    "the largest int64 beside a size": model(
        "(float[N] x) => (y) { n = Shape(x)  y = Concat<axis=0>(n, k) }", k=[2**63 - 1]
    ),
    "the tail of a spelt-out GELU": model(
        "(float[4,8] x) => (y) { s = Sub(x, six)  h = Div(s, root)  e = Erf(h)  p = Add(e, one)"
        "  m = Mul(s, p)  y = Mul(m, half) }",
        six=6.0,
        root=2**0.5,
        one=1.0,
        half=0.5,
    ),
    "a threshold that few values pass": model(
        "(float[9,4] x) => (y) { m = ReduceMax<keepdims=0>(x, axis)  p = Greater(m, k)"
        "  rows = Compress<axis=0>(x, p)  y = Tanh(rows) }",
        axis=[1],
        k=50.0,
    ),
    "a pool over a length that zeros make 0": model(
        "(float[1,2,4,8] x) => (y) { m = ReduceMax<keepdims=0>(x, axes)  p = Greater(m, k)"
        "  a = Compress<axis=3>(x, p)  y = AveragePool<kernel_shape=[1,3], strides=[1,2],"
        ' auto_pad="SAME_LOWER">(a) }',
        axes=[0, 1, 2],
        k=0.5,
    ),
    "random numbers": model("(float[16] x) => (y) { r = RandomNormalLike(x)  y = Add(x, r) }"),
    "sizes that follow from the data": model(
        "(float[N,4] x) => (y, u) { p = Greater(x, k)  y = NonZero(p)  u = Unique(x) }", k=0.5
    ),
}


@pytest.mark.parametrize("name", SENSITIVE)
@pytest.mark.parametrize("mode", ["none", "float16", "dynamic", "int4"])
def test_no_false_alarm(name, mode, verdict_of):
    flags = [] if mode == "none" else ["--quantize", mode]
    assert verdict_of(SENSITIVE[name], *flags)["verdict"] == "passed"


def test_a_sample_that_leaves_nothing_to_resize_is_refused(tmp_path):
    case = model(
        """(float[1,2,4,4] x, int64[1] n) => (y) { c = Conv(x, w)  a = Slice(c, start, n, axis)
            y = Resize<mode="linear">(a, , , s) }""",
        w=rand(2, 2, 1, 1),
        start=[0],
        axis=[2],
        s=[1, 2, 5, 5],
    )
    np.savez(tmp_path / "samples.npz", x=rand(2, 1, 2, 4, 4), n=[[4], [0]])
    flags = ["--quantize", "int8", "--calibration", tmp_path / "samples.npz"]
    refused(case, *flags, match="does not suit the node 'y'")


def test_inputs_far_outside_the_calibrated_ranges_raise_no_alarm(verdict_of, tmp_path):
    case = model(
        "(float[1,16] x) => (y) { m = MatMul(x, w)  e = Elu(m)  y = MatMul(e, w) }", w=rand(16, 16)
    )
    np.save(tmp_path / "samples.npy", rand(32, 16, low=0.1, high=0.2))
    flags = ["--quantize", "int8", "--calibration", tmp_path / "samples.npy"]
    assert verdict_of(case, *flags, "--target", "micro", "--integer-only")["verdict"] == "passed"


@pytest.mark.parametrize("last", ["y = Mish(c)", "d = Mish(c)  e = Exp(b)  y = Div(d, e)"])
@pytest.mark.parametrize("lowest", [-1, 0.5])
def test_a_relu_that_a_measured_range_replaces_raises_no_alarm(lowest, last, verdict_of, tmp_path):
    text = f"(float[4,3] x) => (y) {{ a = MatMul(x, w)  b = Gelu(a)  c = Relu(b)  {last} }}"
    np.save(tmp_path / "samples.npy", rand(8, 4, 3, low=lowest))
    flags = ["--quantize", "int8", "--calibration", tmp_path / "samples.npy"]
    assert verdict_of(model(text, w=rand(3, 3, low=0)), *flags)["verdict"] == "passed"


def test_a_clip_like_the_one_before_micros_quantize_raises_no_alarm(verdict_of, tmp_path):
    text = """(float[1,8,5,5] x) => (y) {
        a = Clip(x, zero, six)  b = Sin(a)  c = Conv(b, w)  y = Mul(c, x) }"""
    case = model(text, zero=0.0, six=6.0, w=rand(8, 8, 1, 1))
    np.savez(tmp_path / "samples.npz", x=rand(8, 1, 8, 5, 5, low=0.1))
    flags = ["--quantize", "int8", "--calibration", tmp_path / "samples.npz", "--target", "micro"]
    assert verdict_of(case, *flags)["verdict"] == "passed"
