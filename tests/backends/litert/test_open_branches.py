"""LiteRT prepares bodies that do not run, at sizes that they are not meant for."""

import numpy as np
import pytest

from harness import check, model, rand, run_litert
from harness.sizes import check_early


def branching(condition, then, otherwise, inputs="float[1,2,n] x, bool flag"):
    text = f"""({inputs}) => (y) {{ s = Shape<start=-1>(x)  {condition}
      y = If(c) <then_branch = a () => (float[?,?,?] p) {{ {then} }},
                 else_branch = b () => (float[?,?,?] q) {{ {otherwise} }}> }}"""
    constants = {"w": rand(2, 2, 4), "three": [3], "last": [2], "table": rand(4)}
    return model(text, zero=0, one=1, **constants)


def test_branches_that_fit_every_size_stay_early():
    case = branching("c = Identity(flag)", "p = Softmax(x)", "t = Mul(x, x)  q = Add(t, x)")
    check_early(case, inputs=[{"flag": flag, "x": rand(1, 2, 5)} for flag in (True, False)])


@pytest.mark.parametrize(
    ("condition", "then"),
    [
        ("c = Greater(s, three)", "p = Conv(x, w)"),
        ("c = Greater(s, three)", "p = MaxPool<kernel_shape=[4]>(x)"),
        ("c = Greater(s, three)", "p, i = TopK(x, three)"),
        ("f = Shape(table)  c = Equal(s, f)", "p = Add(x, table)"),
        ("c = Less(s, three)", "t = Gather(table, s)  p = Add(x, t)"),
        (
            "c = Greater(s, three)",
            "e = Add(s, s)  t = Slice(x, three, e, last)  u = ArgMax<axis=2>(t)  v = Cast<to=1>(u)"
            "  p = Add(x, v)",
        ),
        (
            "f = Shape(table)  c = Equal(s, f)",
            "n = Squeeze(s)  r = Range(zero, n, one)  t = Gather(table, r)  p = Add(x, t)",
        ),
    ],
)
def test_a_branch_that_is_not_taken_need_not_fit(condition, then):
    check(branching(condition, then, "q = Neg(x)", "float[1,2,n] x"), dims={"n": [1, 2, 4, 5]})


def test_nor_need_there_be_room_for_it():
    then = "t = Transpose<perm=[0,2,1]>(x)  u = MatMul(t, x)  p = MatMul(x, u)"
    case = branching("c = Less(s, three)", then, "q = Neg(x)", "float[1,2,n] x")
    assert "UNIQUE" in check(case, dims={"n": [2, 70000]}).ops


def test_nor_need_the_body_of_a_loop_that_does_not_run():
    text = """(float[3,n] x, int64 rounds) => (y) { y = Loop(rounds, , x) <body = b
      (int64 i, bool go, float[3,?] v) => (bool on, float[3,?] u) {
        on = Identity(go)  u = Add(v, row) }> }"""
    inputs = [{"x": rand(3, 4), "rounds": 2}, {"x": rand(3, 5), "rounds": 0}]
    check(model(text, row=rand(4)), inputs=inputs)


def test_a_position_outside_its_axis_fails_in_a_branch_that_runs():
    case = branching(
        "c = Identity(flag)",
        "p = Gather<axis=2>(x, three)",
        "q = Neg(x)",
        "float[b,2,n] x, bool flag",
    )
    file = check(case, inputs=[{"x": rand(2, 2, n), "flag": n > 3} for n in (2, 4)])
    with pytest.raises(RuntimeError):
        run_litert(file, {"x": rand(2, 2, 2), "flag": np.array(True)})


def only_if(condition, nodes, shape="1,2,n"):
    """The sum of the `o` that the nodes give where n meets the condition, and else 0."""
    axis = shape.split(",").index("n")
    text = f"""(float[{shape}] x) => (y) {{ s = Shape<start={axis}, end={axis + 1}>(x)  {condition}
      y = If(c) <then_branch = a () => (float p) {{ {nodes}  p = ReduceSum<keepdims=0>(o) }},
                 else_branch = b () => (float q) {{ q = Identity(nothing) }}> }}"""
    weights = {"w": rand(2, 2, 3), "wide": rand(2, 2, 4), "u": rand(1, 12, 2), "r": rand(1, 12, 3)}
    return model(text, zero=[0], one=[1], four=[4], last=[2], nothing=0.0, **weights)


LAYERS = {
    "same": "o = Conv<pads=[1,1]>(t, w)",
    "causal": "o = Conv<pads=[2,0]>(t, w)",
    "pool": "o = MaxPool<kernel_shape=[3], pads=[1,1]>(t)",
    "transposed": "o = ConvTranspose<strides=[2]>(t, wide)",
    "recurrent": "v = Transpose<perm=[2,0,1]>(t)  o = LSTM<hidden_size=3>(v, u, r)",
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("shape", ["1,2,n", "n,2,5"])
def test_a_model_that_asks_for_an_empty_input_takes_one(layer, shape):
    case = only_if("c = Greater(s, zero)", f"t = Identity(x)  {LAYERS[layer]}", shape)
    check(case, dims={"n": [4, 0, 1]}, atol=1e-4)


def test_the_gpu_gets_no_guards():
    case = only_if("c = Greater(s, zero)", f"t = Identity(x)  {LAYERS['same']}", "n,2,5")
    check(case, "--target", "gpu", dims={"n": [1, 4]}, atol=1e-4)


def test_another_question_brings_no_guards():
    nodes = f"t = Identity(x)  {LAYERS['same']}"
    file = check_early(only_if("c = Greater(s, four)", nodes, "n,2,5"), dims={"n": [1, 6]})
    assert "PAD" not in file.ops


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_that_is_not_reached_may_have_nothing_to_read(layer):
    case = only_if("c = Greater(s, one)", f"t = Slice(x, one, four, last)  {LAYERS[layer]}")
    check(case, dims={"n": [4, 1, 2]}, atol=1e-4)


def test_a_divisor_may_be_0_in_a_branch_that_is_not_taken():
    nodes = """d = Sub(s, one)  k = Div(four, d)  t = Slice(x, zero, k, last)
      o = ConvTranspose<strides=[4]>(t, w)"""
    check(only_if("c = Greater(s, one)", nodes), dims={"n": [4, 1, 2]}, atol=1e-4)
