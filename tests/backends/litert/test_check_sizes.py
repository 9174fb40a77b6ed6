"""A call fails where the sizes of its inputs contradict each other."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from harness import Builder, check, convert, model, rand, refused, run_litert


def test_the_stated_sizes_allocate_where_no_power_of_two_would():
    file = convert(model("(float[2,N] x) => (y) { y = Reshape(x, thirds) }", thirds=[2, 3, -1]))
    interpreter = Interpreter(model_content=file.data)
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert interpreter.get_input_details()[0]["shape"][1] == 3


def test_a_computed_shape_does_not_hide_a_wrong_number_of_elements():
    text = "(float[3,5] x, int64[2] s) => (y) { t = Reshape(x, s)  y = Reshape(t, four) }"
    refused(model(text, four=[4]), match="Reshape.*cannot reshape")


def test_no_open_size_makes_rows_of_four_hold_fifteen_elements():
    text = """(float[3,5] x, float[N,4] like) => (y) { s = Shape(like)  y = Reshape(x, s) }"""
    refused(model(text), match="Reshape.*cannot reshape")


MEAN = (
    "s = Shape<end=1>(b)  n = Cast<to=1>(s)  q = ReduceSum(b, axis)  m = Div(q, n)  y = Sub(a, m)"
)
TWO_LENGTHS = model(f"(float[count,4] a, float[count,4] b) => (y) {{ {MEAN} }}", axis=[0])


def fails(file, inputs, match):
    for xnnpack in (False, True):
        with pytest.raises(RuntimeError, match=match):
            run_litert(file, inputs, xnnpack)


@pytest.mark.parametrize(
    "nodes",
    [
        MEAN,
        "s = Shape(b)  y = Expand(a, s)",
        "t = Add(a, b)  y = Size(t)",
        "t = Concat<axis=0>(a, b)  s = Shape<end=1>(a)  y = Slice(t, axis, s)",
    ],
)
def test_a_call_fails_where_sizes_of_one_name_differ(nodes):
    case = model(f"(float[count,4] a, float[count,4] b) => (y) {{ {nodes} }}", axis=[0])
    file = check(case, dims={"count": [1, 3]})
    for first, second in [(1, 3), (3, 1)]:
        fails(file, {"a": rand(first, 4), "b": rand(second, 4)}, "GATHER")


def test_every_name_is_checked_on_every_input_and_in_either_layout():
    text = """(float[n,3,h,4] a, int64[h,n] b, bool[n] c) => (y, z, s) {
      y = Conv(a, w)  z = Neg(b)  s = Shape(c) }"""
    case = model(text, w=rand(2, 3, 1, 1))
    file = check(case, "--io-layout", "channels-last", dims={"n": [1, 2], "h": [5, 3]})
    feed = case.feed(dims={"n": 2, "h": 5})
    for other in ({"b": feed["b"][:4]}, {"b": feed["b"][:, :1]}, {"c": feed["c"][:1]}):
        fails(file, feed | other, "GATHER")


@pytest.mark.parametrize("layout", ["channels-first", "channels-last"])
def test_a_branch_checks_only_the_inputs_that_it_reads(layout):
    """As in a merged decoder, whose first call has an empty past."""
    text = """(float[1,2,n] x, float[1,2,n] past, bool has_past) => (y) { y = If(has_past)
      <then_branch = a () => (float[] t) { s = Shape(past)  t = ConstantOfShape(s) },
       else_branch = b () => (float[] e) { c = Conv(x, w)  e = Softmax(c) }> }"""
    case = model(text, w=rand(2, 2, 1))
    prompt = {"x": rand(1, 2, 3), "past": rand(1, 2, 0), "has_past": np.array(False)}
    step = prompt | {"past": rand(1, 2, 3), "has_past": np.array(True)}
    file = check(case, "--io-layout", layout, inputs=[prompt, step])
    fails(file, step | {"past": rand(1, 2, 4)}, "GATHER")
    fails(file, prompt | {"x": rand(1, 2, 0)}, None)


@pytest.mark.parametrize("inputs", ["float[n] idle, float[n] x", "float[n] x, float[n] idle"])
def test_an_input_that_nothing_reads_may_have_any_size(inputs):
    case = model(f"({inputs}) => (y) {{ y = Shape(x) }}")
    check(case, inputs={"idle": rand(1), "x": rand(3)}, expected=[[3]])


def test_a_size_is_not_read_off_an_input_that_is_cut_away():
    text = "(float[2,n] a, float[2,n] b) => (y, z) { y = Abs(a)  z = Softmax(b) }"
    file = convert(model(text), "--outputs", "z")
    assert list(file.inputs) == ["b"]
    np.testing.assert_allclose(run_litert(file, {"b": np.ones((2, 4), "f4")})["z"], 0.25)


@pytest.mark.parametrize(
    "flags",
    [
        ("--shape", "a:6,4", "--shape", "b:3,4"),
        ("--dim", "count=6", "--shape", "b:3,4"),
        ("--batch", 3, "--shape", "a:6,4"),
        ("--dim", "count=-1"),
    ],
)
def test_sizes_of_one_name_may_be_told_apart(flags):
    check(TWO_LENGTHS, *flags, inputs={"a": rand(6, 4), "b": rand(3, 4)})


def test_a_name_that_is_pinned_to_two_sizes_pins_no_third():
    case = model("(float[n] a, float[n] b, float[n] c) => (y) { y = Concat<axis=0>(a, b, c) }")
    assert convert(case, "--shape", "a:2").shape("c") == [2]
    assert convert(case, "--shape", "a:2", "--shape", "b:3").shape("c") == [-1]


@pytest.mark.parametrize("join", ["Concat", "Sum"])
@pytest.mark.parametrize("factors", [(1, 1, 2), (1, 2, 4), (2, 3), (4, 3, 1, 2)], ids=str)
def test_the_stated_sizes_fit_a_pyramid(join, factors):
    g = Builder()
    levels, dims = [], {}
    for k, factor in enumerate(factors):
        x = g.input(f"x{k}", [1, 2, f"h{k}", f"w{k}"])
        levels.append(g.Resize(x, None, np.float32([1, 1, factor, factor])))
        dims |= {f"h{k}": 12 // factor, f"w{k}": 24 // factor}
    file = check(
        g.model(g.Concat(*levels, axis=1) if join == "Concat" else g.Sum(*levels)), dims=dims
    )
    assert all(0 not in x.shape for x in file.inputs.values())


def test_the_stated_sizes_stay_small_where_only_huge_images_or_empty_ones_fit():
    g = Builder()
    images = [
        g.Resize(g.input(f"x{k}", [1, 2, f"h{k}", f"w{k}"]), None, np.float32([1, 1, k, k]))
        for k in (31, 37)
    ]
    file = convert(g.model(g.Concat(*images, axis=1)))
    assert all(0 in x.shape for x in file.inputs.values())


def test_the_stated_sizes_fit_a_join_of_an_enlarged_image_and_another_input():
    text = """(float[N,4,h,w] a, float[N,3,H,W] b) => (y) {
      u = Resize(a, , twice)  j = Concat<axis=1>(u, b)  y = Conv(j, k) }"""
    case = model(text, twice=np.float32([1, 1, 2, 2]), k=rand(5, 7, 1, 1))
    check(case, dims={"h": 2, "w": 3, "H": 4, "W": 6})
