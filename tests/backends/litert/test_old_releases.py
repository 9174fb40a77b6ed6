"""`--runtime-version`, in the releases that it names."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import Builder, check, convert, live, model, rand, run_litert, single
from harness.random_graphs import check_seed
from harness.runtimes import OLD_RELEASES, run_old
from harness.sizes import RESIZABLE, lengths_by_formulas, resizable_case

pytestmark = pytest.mark.full
f32, i8 = np.float32, np.int8
IMAGE, TABLE = rand(1, 3, 6, 6), rand(5, 4)
FIVE_AXES = rand(2, 1, 3, 1, 4), live(rand(1, 2, 1, 3, 4))
ON_OLD_RELEASES = {
    "add": single("Add", *FIVE_AXES),
    "sub": single("Sub", *FIVE_AXES),
    "mul": single("Mul", *FIVE_AXES),
    "select": single("Where", rand(2, 1, 3, 1, 1) > 0, *map(live, rand(2, 1, 2, 1, 3, 4))),
    "product": single("MatMul", rand(2, 2, 2, 3, 4), live(rand(2, 2, 2, 4, 3))),
    "split": single("Split", np.int64([2**40, 1, -(2**50), 3]), num_outputs=2, outputs=2),
    "one_slope": single("PRelu", IMAGE, f32([0.3])),
    "gelu": single("Gelu", TABLE),
    "long_sequence": single("RNN", rand(12, 2, 3), rand(1, 4, 3), rand(1, 4, 4), hidden_size=4),
    "convolution": single("Conv", IMAGE, rand(6, 1, 3, 3), group=3),
    "stride_past_the_window": single(
        "Conv", IMAGE, rand(4, 3, 3, 1), strides=[2, 2], pads=[0, 0, 1, 0]
    ),
}


@pytest.mark.parametrize("release", OLD_RELEASES)
@pytest.mark.parametrize("name", ON_OLD_RELEASES)
def test_it_is_right_in_an_old_release(name, release):
    check(ON_OLD_RELEASES[name], "--runtime-version", release)


@pytest.mark.parametrize("release", OLD_RELEASES)
@pytest.mark.parametrize("bias", ["", ", b"])
def test_a_classifier_with_a_scale_for_each_class_stays_on_integers(release, bias):
    case = model(
        f"""(float[N,8] x) => (y) {{ q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        k = DequantizeLinear<axis=0>(w, ws)  c = Gemm<transB=1>(a, k{bias})
        r = QuantizeLinear(c, t, z)  y = DequantizeLinear(r, t, z) }}""",
        s=0.01,
        t=0.03,
        ws=rand(5, low=0.002, high=0.008),
        z=i8(0),
        w=rand(5, 8, dtype=i8),
        b=rand(5),
    )
    file = check(case, "--runtime-version", release, dims={"N": [1, 3]}, atol=0.031)
    assert file.ops["CONV_2D"] == 1 and "CONV_2D" not in file.float_ops


@pytest.mark.parametrize("release", OLD_RELEASES)
@pytest.mark.parametrize("step", ["ReduceSum(a, axes)", "Exp(a)"])
def test_an_integer_result_saturates(release, step):
    case = model(
        f"""(float[2,4] x) => (y) {{ q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        c = {step}  r = QuantizeLinear(c, t, z)  y = DequantizeLinear(r, t, z) }}""",
        s=0.03,
        t=0.01,
        z=i8(5),
        axes=[0],
    )
    x = f32([[3, -3, 0.5, 1], [3, -3, 0.2, 0]])
    check(case, "--runtime-version", release, inputs={"x": x}, atol=0.011)


@pytest.mark.parametrize("release", OLD_RELEASES)
def test_a_row_that_is_masked_out_is_found(release):
    case = model(
        "(float[2,2] x) => (y) { m = Add(x, mask)  p = Softmax(m)  y = IsNaN(p) }",
        mask=f32([[0, -np.inf], [-np.inf, -np.inf]]),
    )
    check(case, "--runtime-version", release, expected=[np.bool([[0, 0], [1, 1]])])


def test_one_slope_for_five_axes_is_right_in_an_old_release():
    check(single("PRelu", rand(2, 3, 2, 3, 4), f32([0.3])), "--runtime-version", "2.14")


@pytest.mark.parametrize("release", OLD_RELEASES)
def test_random_graphs(release):
    assert sum(check_seed(seed, ["--runtime-version", release]) for seed in range(30)) >= 20


@pytest.mark.parametrize("width", [2, "W"])
@pytest.mark.parametrize(
    "body", ["y = Conv<pads=[0,0,1,1]>(x, w)", "p = Pad(x, widths)  y = Conv(p, w)"]
)
def test_a_window_as_large_as_its_input_has_a_second_position(body, width):
    """These releases use several threads by default, which any release gets wrong under SAME."""
    constants = {"w": rand(3, 4, 2, 2), "widths": [0, 0, 0, 0, 0, 0, 1, 1]}
    case = model(f"(float[2,4,2,{width}] x) => (y) {{ {body} }}", **constants)
    check(case, "--runtime-version", "2.14", inputs={"x": rand(2, 4, 2, 2)})


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape(x)  y = ConstantOfShape(s)",
        "s = Shape(x)  t = Concat<axis=0>(nine, s)  y = Expand(x, t)",
    ],
)
def test_a_broadcast_to_nothing_writes_nothing(body):
    """LiteRT 2.19 shares this fault with 2.14."""
    case = model(f"(float[n,30,30] x) => (y) {{ {body} }}", nine=[9])
    check(case, "--runtime-version", "2.14", dims={"n": [0, 2]})


@pytest.mark.parametrize("release", OLD_RELEASES)
def test_a_selection_of_nothing_is_transposed(release):
    text = """(float[3,2,4,5] all, bool[3] keep) => (y) { x = Compress<axis=0>(all, keep)
      y = AveragePool<kernel_shape=[1,1], strides=[3,3]>(x) }"""
    inputs = [{"keep": np.array(keep, bool)} for keep in ([0, 0, 0], [1, 0, 1])]
    check(model(text), "--runtime-version", release, inputs=inputs)


@pytest.mark.parametrize("release", OLD_RELEASES)
def test_an_empty_batch_does_not_end_the_process(release):
    case = model("(float[n,3,4,4] x) => (y) { y = Conv(x, w) }", w=rand(2, 3, 2, 2))
    file = check(case, "--runtime-version", release)
    with pytest.raises(AssertionError, match="exit 1:.*Division by 0"):
        run_old(file, case.feed(dims={"n": 0}), release)
    check(case, "--runtime-version", release, "--allow-empty-batch", dims={"n": 0})


@pytest.mark.parametrize("release", OLD_RELEASES)
def test_sizes_of_one_name_are_checked(release):
    case = model("(float[n] a, float[n] b) => (y) { t = Add(a, b)  y = Shape(t) }")
    file = check(case, "--runtime-version", release)
    with pytest.raises(AssertionError, match="exit 1:.*GATHER"):
        run_old(file, {"a": rand(1), "b": rand(2)}, release)


@pytest.mark.parametrize("op_type", ["Add", "Less"])
def test_a_broadcast_that_lowers_the_rank_writes_nothing_either(op_type):
    text = f"(float[n,1,9,1,9,1] a, float[1,9,1,9,1,9] b) => (y) {{ y = {op_type}(a, b) }}"
    file = check(model(text), "--runtime-version", "2.14", dims={"n": [0, 2]})
    assert "BROADCAST_TO" in file.ops


@pytest.mark.parametrize("release", OLD_RELEASES)
@pytest.mark.parametrize("name", RESIZABLE)
def test_sizes_are_right_whether_or_not_a_release_has_them_early(name, release):
    dims = {"b": 3, "n": 11, "h": 7, "w": 6}
    check(resizable_case(name), "--runtime-version", release, dims=dims)


@pytest.mark.parametrize("release", OLD_RELEASES)
@pytest.mark.parametrize("seed", range(4))
def test_so_is_any_formula(seed, release):
    case, lengths = lengths_by_formulas(seed, count=12)
    file = convert(case, "--runtime-version", release)
    for a, b in [(0, 1), (13, 6)]:
        feed = {"a": np.zeros((0, a), f32), "b": np.zeros((0, b), f32)}
        for outputs in run_old(file, feed, release):
            assert [y.shape[1] for y in outputs.values()] == lengths(a, b)


@pytest.mark.parametrize("release", OLD_RELEASES)
def test_a_slice_that_a_float_cannot_count_fails_only_where_it_would_be_wrong(release):
    text = "(float[0,n] x) => (y) { y = Slice(x, one, far, one) }"
    strided = "(float[0,n] x) => (y) { y = Slice(x, one, far, one, two) }"
    for source, right in [(text, lambda n: n - 1), (strided, lambda n: n // 2)]:
        file = convert(model(source, one=[1], two=[2], far=[2**40]), "--runtime-version", release)
        longest, beyond = ({"x": np.zeros((0, n), f32)} for n in (2**24 - 1, 2**24 + 2))
        assert run_old(file, longest, release)[0]["y"].shape == (0, right(2**24 - 1))
        assert run_litert(file, beyond)["y"].shape == (0, right(2**24 + 2))
        with pytest.raises(AssertionError, match="exit 1:.*GATHER"):
            run_old(file, beyond, release)


@pytest.mark.parametrize("release", OLD_RELEASES)
def test_top_k_may_keep_nothing(release):
    text = "(float[2,n] x, float[k] z) => (y, i) { s = Shape(z)  y, i = TopK(x, s) }"
    check(model(text), "--runtime-version", release, dims={"n": [5, 0, 5], "k": [0, 0, 2]})


@pytest.mark.parametrize(
    ("up", "down", "far"), [(100, 3, 0), (44100, 16001, 0), (60, 7, 0), (1, 2**20, 2**30)]
)
def test_large_constants_do_not_make_an_ordinary_size_too_long(up, down, far):
    text = """(float[0,n] x) => (y) { s = Shape(x)  m = Mul(s, up)  t = Add(m, far)
      q = Div(t, down)  y = Reshape<allowzero=1>(x, q) }"""
    case = model(text, up=[up], down=[down], far=[0, far])
    check(case, "--runtime-version", "2.14", dims={"n": [5, 3_000_001]})


def test_an_old_release_takes_sizes_in_floats():
    """Its STRIDED_SLICE counts in a float, so no step of a formula may be large."""
    g = Builder()
    size = g.Cast(g.Shape(g.input("x", ["L"])), to=TensorProto.FLOAT)
    parts = [g.Mul(size, 0.7), g.Div(size, 1.1), g.Sqrt(size)]
    case = g.model(*(g.Slice("x", [0], g.Cast(part, to=TensorProto.INT64)) for part in parts))
    check(case, "--runtime-version", "2.14", dims={"L": [10, 441, 2**18]})
