"""Shapes that LiteRT has once the inputs are resized, and the outputs for which it has none."""

import contextlib

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from harness import Builder, check, convert, live, model, rand, reference, run_litert, single
from harness.runtimes import run_resized
from harness.sizes import RESIZABLE, check_early, lengths_by_formulas, resizable_case

LATE = r"\[sized_by_data\]"


def prepared_shapes(file, **shapes):
    """Of the outputs, before any call."""
    interpreter = Interpreter(model_content=file.data)
    for slot in interpreter.get_input_details():
        if slot["name"] in shapes:
            interpreter.resize_tensor_input(slot["index"], shapes[slot["name"]], strict=True)
    interpreter.allocate_tensors()
    return [slot["shape"].tolist() for slot in interpreter.get_output_details()]


@pytest.mark.parametrize("seed", range(40))
def test_any_formula_is_right_before_the_call(seed):
    case, lengths = lengths_by_formulas(seed)
    file = convert(case)
    # Only a remainder by an open size has a product that may pass int32.
    constants = {tensor.name for tensor in case.proto.graph.initializer}
    divisors = {node.input[1] for node in case.proto.graph.node if node.op_type == "Mod"}
    assert not file.warnings or divisors - constants
    sizes = [(a, b) for a in (0, 1, 2, 5, 13) for b in (0, 1, 6)] + [(100003, 70001)]
    for a, b in sizes:
        right = [[0, length] for length in lengths(a, b)]
        feed = {"a": np.zeros((0, a), np.float32), "b": np.zeros((0, b), np.float32)}
        assert [list(y.shape) for y in run_litert(file, feed).values()] == right
        if not file.warnings:
            assert prepared_shapes(file, a=[0, a], b=[0, b]) == right


def length_from(nodes, shape="0,n", **constants):
    """The nodes make `length` from the input's sizes `s`."""
    text = f"""(float[{shape}] x) => (y) {{ s = Shape<start=1>(x)  {nodes}
      t = Concat<axis=0>(zero, length)  y = Reshape<allowzero=1>(x, t) }}"""
    return convert(model(text, zero=[0], **{name: [n] for name, n in constants.items()}))


@pytest.mark.parametrize(
    ("nodes", "right"),
    [
        ("m = Mul(s, up)  length = Div(m, down)", lambda n: n * 441 // 160),
        ("m = Add(s, up)  length = Mod(m, down)", lambda n: (n + 441) % 160),
        ("m = Add(s, s)  length = Div(m, down)", lambda n: 2 * n // 160),
        ("m = Sub(s, down)  length = Max(m, up)", lambda n: max(n - 160, 441)),
    ],
)
def test_huge_sizes_are_exact_and_cost_no_memory(nodes, right):
    file = length_from(nodes, up=441, down=160)
    for n in (3, 220501, 2**24 + 1, 500_000_003):
        assert prepared_shapes(file, x=[0, n]) == [[0, right(n)]]
        assert run_litert(file, {"x": np.zeros((0, n), np.float32)})["y"].shape == (0, right(n))


def test_a_square_that_passes_int32_is_left_to_the_call():
    file = length_from("m = Mul(s, s)  length = Div(m, k)", k=1000)
    file.assert_warns(rf"'y' only during the call.*--shape.*{LATE}")
    assert run_litert(file, {"x": np.zeros((0, 70001), np.float32)})["y"].shape == (0, 4900140)


def test_a_product_that_passes_int32_after_all_fails_the_call():
    nodes = "h = Slice(s, zero, one)  w = Slice(s, one, k)  m = Mul(h, w)  length = Div(m, k)"
    file = length_from(nodes, "0,h,w", one=1, k=1000)
    assert prepared_shapes(file, x=[0, 40000, 50000]) == [[0, 2_000_000]]
    with pytest.raises(RuntimeError):
        run_litert(file, {"x": np.zeros((0, 65536, 65537), np.float32)})


@pytest.mark.parametrize(
    ("first", "last"), [(0, 3), (1, 99), (2, -1), (-2, 99), (-3, -1), (0, -2), (3, 3), (-1, 1)]
)
@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_a_slice_of_an_open_tensor(first, last, axis, dtype):
    case = single("Slice", live(rand(2, 5, 4, dtype=dtype), ["b", "n", 4]), [first], [last], [axis])
    inputs = [{case.inputs[0].name: rand(2, n, 4, dtype=dtype)} for n in (0, 1, 2, 5)]
    check_early(case, inputs=inputs)


@pytest.mark.parametrize(("position", "least"), [(3, 4), (-3, 3)])
@pytest.mark.parametrize("rest", ["b", "2"])
def test_a_position_outside_an_open_axis_fails(position, least, rest):
    case = model(f"(float[n,{rest}] x) => (y) {{ y = Gather(x, k) }}", k=position)
    file = check_early(case, dims={"n": [least, 9]})
    for xnnpack in (False, True):
        with pytest.raises(RuntimeError):
            run_litert(file, case.feed(dims={"n": least - 1}), xnnpack)


@pytest.mark.parametrize("position", [3, -4])
def test_so_does_one_outside_a_sum_of_sizes(position):
    text = "(float[n,b] x, float[m,b] z) => (y) { t = Concat<axis=0>(x, z)  y = Gather(t, k) }"
    case = model(text, k=[position])
    file = check_early(case, dims={"n": [0, 3], "m": [4, 1]})
    for xnnpack in (False, True):
        with pytest.raises(RuntimeError):
            run_litert(file, case.feed(dims={"n": 2, "m": 1}), xnnpack)


def test_a_slice_of_an_empty_batch_is_right_or_fails():
    text = "(float[n,4] x) => (y) { t = MatMul(x, w)  y = Slice(t, one, three, one) }"
    case = model(text, w=rand(4, 4), one=[1], three=[3])
    file, feed = check_early(case), case.feed(dims={"n": 0})
    assert run_litert(file, feed, xnnpack=False)["y"].shape == (0, 2)
    with contextlib.suppress(RuntimeError):
        assert run_litert(file, feed)["y"].shape == (0, 2)


def test_the_gpu_takes_no_computed_size():
    case = model("(float[n,8] x) => (y) { y = Gather<axis=1>(x, one) }", one=[1])
    file = check(case, "--target", "gpu")
    assert "SHAPE" not in file.ops and "sized_by_data" not in file.stderr


@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_a_pinned_scatter_fills_the_callers_buffer(reduction):
    text = f"""(int64[3] i, float[3] u) => (y) {{
      y = ScatterElements<reduction="{reduction}">(k, i, u) }}"""
    case = model(text, k=np.full(6, reduction == "mul", np.float32))
    feed = case.feed({"i": [0, 3, 1]})
    np.testing.assert_allclose(
        run_resized(convert(case), [feed])[0]["y"], reference(case, feed)["y"]
    )


def test_a_slice_that_is_always_empty_may_be_reshaped():
    text = """(float[a,b,4] x) => (y) { t = Slice(x, two, two, two)  y = Unsqueeze(t, two) }"""
    check_early(model(text, two=[2]), dims={"a": [1, 3], "b": 2})


@pytest.mark.parametrize("other", [-2, 3, -(2**63)])
@pytest.mark.parametrize("choice", ["far, other", "other, far"])
def test_a_slice_may_choose_to_go_to_the_end(choice, other):
    text = f"""(float[n] x) => (y) {{ s = Shape(x)  c = Greater(s, four)
      end = Where(c, {choice})  y = Slice(x, one, end) }}"""
    case = model(text, one=[1], four=[4], far=[2**63 - 1], other=[other])
    check(case, "--runtime-version", "2.14", dims={"n": [0, 4, 9]})


def test_slices_between_layers_stay_in_xnnpack():
    text = """(float[b,n,8] x) => (y) { t = MatMul(x, w)  left = Slice(t, zero, four, last)
      right = Slice(t, four, far, last)  y = Mul(left, right) }"""
    case = model(text, w=rand(8, 8), zero=[0], four=[4], far=[99], last=[2])
    file = check_early(case, dims={"b": [1, 2], "n": [3, 1]})
    assert set(file.ops) <= {"FULLY_CONNECTED", "STRIDED_SLICE", "SPLIT", "MUL"}


def test_the_last_tokens_of_a_bias_need_no_guard():
    text = """(float[n,8] x) => (y) { t = MatMul(x, w)  s = Shape<end=1>(x)  first = Neg(s)
      u = Slice(t, first, far)  v = Add(t, u)  y = MatMul(v, w) }"""
    case = model(text, w=rand(8, 8), far=[2**63 - 1])
    assert check_early(case, dims={"n": [1, 3]}).ops == {"FULLY_CONNECTED": 2, "ADD": 1}
    check_early(case, "--allow-empty-batch", dims={"n": [0, 3]})


def test_a_residual_does_not_grow_the_formula_of_its_size():
    def operators(layers):
        g = Builder()
        x = y = g.input("x", ["a", 4])
        y = g.Add(y, g.input("z", ["b", 4]))
        for _ in range(layers):
            y = g.Softmax(g.Add(x, y), axis=0)
        return check_early(g.model(y), dims={"a": [1, 3, 0], "b": [3, 1, 1]}).ops["SHAPE"]

    assert operators(2) == operators(6)


@pytest.mark.parametrize("flags", [[], ["--allow-empty-batch"]])
@pytest.mark.parametrize("name", RESIZABLE)
def test_no_operator_brings_back_a_late_shape(name, flags):
    check_early(resizable_case(name), *flags, dims={"b": [1, 3], "n": [11, 4], "h": [4, 7], "w": 6})


def test_a_network_deeper_than_its_formulas():
    g = Builder()
    y = g.input("x", [1, 2, "n"])
    for _ in range(130):
        y = g.Slice(g.Pad(y, [0, 0, 1, 0, 0, 1]), [2], [400], [2])
    check_early(g.model(y), dims={"n": [3, 500]})


@pytest.mark.parametrize(
    ("nodes", "length"),
    [
        ('y = Pad<mode="reflect">(x, pads)', 4),
        ("a, t, c = Split<num_outputs=3>(x)  u = Concat<axis=0>(t, t)  y = Add(u, u)", 6),
        ("t = Reshape(x, rows)  y = Add(t, pair)", 140002),
        ("t = Reshape(x, column)  y = Concat<axis=1>(t, nothing)", 0),
    ],
)
def test_the_declared_size_is_one_that_the_model_takes(nodes, length):
    constants = {"pads": [1, 0], "rows": [70001, -1], "pair": rand(2), "column": [-1, 1]}
    case = model(f"(float[n] x) => (y) {{ {nodes} }}", nothing=rand(0, 2), **constants)
    file = check(case, dims={"n": length})
    reference(case, case.feed(dims={"n": file.inputs["x"].shape[0]}))


def test_the_declared_sizes_fit_a_body_that_always_runs():
    text = """(float[n] x, float h) => (y) { y = Loop(ten, , h) <body = b
      (int64 j, bool go, float v) => (bool on, float w) { on = Identity(go)  a = Mul(x, v)
        e, i = TopK(a, three)  f = ReduceSum<keepdims=0>(e)  w = Max(v, f) }> }"""
    check_early(model(text, ten=10, three=[3]), dims={"n": [3, 4]})


BOXES = "float[1,9,4] boxes, float[1,2,9] scores"
SUPPRESS = "y = NonMaxSuppression(boxes, scores, three)"


@pytest.mark.parametrize(
    ("inputs", "nodes", "remedy", "declared"),
    [
        ("float[3,4] x", "y = NonZero(x)", "--outputs", [2, 12]),
        ("float[5,2] x, bool[5] keep", "y = Compress<axis=0>(x, keep)", "--outputs", [5, 2]),
        ("float[6] x", "y = Unique(x)", "--outputs", [6]),
        (BOXES, SUPPRESS, "--fixed-nms", [6, 3]),
        ("float[8] x, int64[1] k", "y = Slice(x, zero, k)", "--value k:", [8]),
        (
            "float[4] x, bool flag",
            """y = If(flag) <then_branch = a () => (float[?] p) { p = Concat<axis=0>(x, x) },
                             else_branch = b () => (float[?] q) { q = Neg(x) }>""",
            "--value flag:",
            [8],
        ),
    ],
)
def test_a_late_output_is_named_and_has_room_for_its_bound(inputs, nodes, remedy, declared):
    case = model(f"({inputs}) => (y) {{ {nodes} }}", three=[3], zero=[0])
    file = check(case)
    file.assert_warns(f"output 'y' only during the call.*{remedy}.*{LATE}")
    assert file.outputs["y"].shape.tolist() == declared
    feed = case.feed()
    right = reference(case, feed)["y"].ravel()
    np.testing.assert_allclose(run_resized(file, [feed])[0]["y"].ravel()[: right.size], right)


def test_each_remedy_ends_the_warning():
    suppressing = model(f"({BOXES}) => (y) {{ {SUPPRESS} }}", three=[3])
    assert "sized_by_data" not in convert(suppressing, "--fixed-nms", 4).stderr
    cut = model("(float[n] x, int64[1] k) => (y) { y = Slice(x, zero, k) }", zero=[0])
    assert convert(cut, "--value", "k:3").warnings == []
    found = model("(float[n] x) => (y) { t = Relu(x)  y = NonZero(t) }")
    assert convert(found, "--outputs", "t").warnings == []


def test_an_open_output_waits_for_a_late_node_that_it_does_not_read():
    text = "(float[n] x) => (count, y) { t = NonZero(x)  count = Size(t)  y = Relu(x) }"
    file = check(model(text), dims={"n": [1, 5]})
    assert len(file.warnings) == 1
    file.assert_warns(r"\(NonZero\).*the output 'y' only")


@pytest.mark.parametrize("last", ["y = ReduceSum(t)", "y = TopK(t, two)", "y = Resize(t, , , two)"])
def test_a_fixed_output_of_late_nodes_needs_no_warning(last):
    text = f"(float[6] x, bool[6] keep) => (y) {{ t = Compress(x, keep)  {last} }}"
    text = text.replace("y = TopK", "y, i = TopK")
    check_early(model(text, two=[2]), inputs={"keep": np.array([1, 0, 1, 1, 0, 1], bool)})


def test_wide_keys_of_an_encoder_are_not_copied():
    text = """(float[1,t,256] x, float[1,256,e] keys, float[1,e,256] values) => (y) {
      q = MatMul(x, w)  s = MatMul(q, keys)  p = Softmax(s)  y = MatMul(p, values) }"""
    case = model(text, w=rand(256, 256) / 64)
    file = check_early(case, dims={"t": 1, "e": [1, 7]})
    assert "PAD" not in file.ops
    with pytest.raises(RuntimeError):
        run_litert(file, case.feed(dims={"t": 1, "e": 0}), xnnpack=False)
    check_early(case, "--allow-empty-batch", dims={"t": 1, "e": [0, 7]})


@pytest.mark.parametrize("length", [7, 70001])
def test_the_declared_sizes_fit_each_other(length):
    text = """(float[past] cache, float[n] x, float[all] mask, float[m] z) => (y) {
      t = Concat<axis=0>(cache, x)  u = Concat<axis=0>(t, z)  s = Shape(mask)
      v = Reshape(t, s)  y = Add(u, k) }"""
    text = text.replace("(y)", "(y, v)")
    dims = {"past": 2, "n": 3, "all": 5, "m": length - 5}
    file = check_early(model(text, k=rand(length)), dims=dims)
    cache, x, mask, z = (tensor.shape[0] for tensor in file.inputs.values())
    assert (cache + x, cache + x + z) == (mask, length)


def test_a_position_outside_a_remainder_fails():
    text = """(float[n,2] x) => (y) { s = Shape<end=1>(x)  r = Mod(s, four)  t = Slice(x, zero, r)
      u = Sin(t)  y = Gather(u, one) }"""
    case = model(text, four=[4], zero=[0], one=1)
    file = check(case, dims={"n": [2, 7]})
    for length in (1, 4, 5):
        with pytest.raises(RuntimeError):
            run_litert(file, case.feed(dims={"n": length}))


def test_an_empty_axis_has_no_largest_element():
    case = model("(float[n] x, float[m] z) => (y, i) { k = Shape(z)  y, i = TopK(x, k) }")
    file = check_early(case, dims={"n": [4, 4, 0], "m": [2, 0, 0]})
    with pytest.raises(RuntimeError):
        run_litert(file, case.feed(dims={"n": 0, "m": 1}))


@pytest.mark.parametrize("end", [0, -(2**63) + 1])
def test_an_empty_axis_may_be_sliced_backwards_from_anywhere(end):
    text = "(float[n] x) => (y) { y = Slice(x, start, end, zero, back) }"
    check(model(text, start=[-(2**63) + 1], end=[end], zero=[0], back=[-1]), dims={"n": [5, 0, 1]})
