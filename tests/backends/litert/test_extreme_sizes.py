"""Sizes of 0, and arithmetic on sizes that passes 32 bits."""

import numpy as np
import pytest

from harness import Builder, check, convert, model, rand, run_litert

# The shape with the size that is 0, the nodes, and their constants.
FRAGILE = {
    "conv": ("n,3,6,6", "t = Conv(x, w)  y = Conv<group=3>(t, d)", {"w": rand(3, 3, 3, 3), "d": rand(3, 1, 2, 2)}),
    "conv_transpose": ("n,3,6,6", "y = ConvTranspose(x, w)", {"w": rand(3, 2, 3, 3)}),
    "max_pool": ("n,3,6,6", "y = MaxPool<kernel_shape=[2,2]>(x)", {}),
    "average_pool": ("n,3,6,6", "y = AveragePool<kernel_shape=[2,2]>(x)", {}),
    "resize": ("n,3,6,6", 'y = Resize<mode="linear">(x,, s)', {"s": [1, 1, 2, 2.0]}),
    "resize_no_rows": ("2,3,n,6", 'y = Resize<mode="linear">(x,, s)', {"s": [1, 1, 2, 2.0]}),
    "resize_no_columns": ("2,3,6,n", 'y = Resize<mode="linear">(x,, s)', {"s": [1, 1, 2, 1.0]}),
    "resize_no_channels": ("2,n,6,6", 'y = Resize<mode="linear">(x,, s)', {"s": [1, 1, 2, 2.0]}),
    "repeat_no_rows": ("2,3,n,6", "y = Resize(x,, s)", {"s": [1, 1, 2, 3.0]}),
    "dense": ("2,n,6", "y = MatMul(x, w)", {"w": rand(6, 4)}),
    "no_rows": ("2,n,6", "t = Transpose<perm=[0,2,1]>(x)  y = MatMul(x, t)", {}),
    "no_depth": ("2,n,6", "t = Transpose<perm=[0,2,1]>(x)  y = MatMul(t, x)", {}),
    "softmax": ("6,n", "y = Softmax(x)", {}),
    "log_softmax": ("6,n", "y = LogSoftmax(x)", {}),
    "sum": ("n,6", "y = ReduceSum(x, axes)", {"axes": [0]}),
    "reflect": ("n,6", 'y = Pad<mode="reflect">(x, p)', {"p": [0, 2, 0, 2]}),
    "flip": ("n,6", "y = Slice(x, back, far, axes, back)", {"back": [-1], "far": [-99], "axes": [1]}),
    "slice": ("n,6", "y = Slice(x, a, b)", {"a": [1], "b": [3]}),
    "pad": ("n,6", "y = Pad(x, p, k)", {"p": [1, 0, 0, 1], "k": 2.0}),
    "lstm": ("n,1,6", "y = LSTM<hidden_size=2>(x, w, r)", {"w": rand(1, 8, 6), "r": rand(1, 8, 2)}),
}  # fmt: skip
WITH_WEIGHTS = {"conv", "conv_transpose", "dense", "lstm"}


@pytest.mark.parametrize("name", FRAGILE)
def test_a_selection_may_keep_nothing(name):
    shape, body, constants = FRAGILE[name]
    text = f"""(float[{shape.replace("n", "3")}] all, bool[3] keep) => (y) {{
      x = Compress<axis={shape.split(",").index("n")}>(all, keep)  {body} }}"""
    inputs = [{"keep": np.array(keep, bool)} for keep in ([0, 0, 0], [1, 0, 1])]
    check(model(text, **constants), inputs=inputs)


@pytest.mark.parametrize("name", FRAGILE)
def test_an_open_size_may_be_zero(name):
    shape, body, constants = FRAGILE[name]
    case = model(f"(float[{shape}] x) => (y) {{ {body} }}", **constants)
    check(case, *["--allow-empty-batch"] * (name in WITH_WEIGHTS), dims={"n": [0, 2]})
    check(case, "--target", "micro", "--dim", "n=0", dims={"n": 0})


def test_an_open_batch_costs_no_guard():
    text = "(float[n,3,6,6] x) => (y) { t = Conv(x, w)  y = MaxPool<kernel_shape=[2,2]>(t) }"
    file = check(model(text, w=rand(2, 3, 3, 3)), "--io-layout", "channels-last")
    assert (file.ops, file.size_checks) == (
        {"CONV_2D": 1, "MAX_POOL_2D": 1},
        ["SHAPE", "FLOOR_DIV"],
    )


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ("n,3,4,4", "y = Conv(x, w)"),
        ("n,3,h,4", "y = Conv(x, w)"),
        ("n,3,4,4", "t = MatMul(x, m)  y = MaxPool<kernel_shape=[2,2]>(t)"),
        ("2,n,4", "t = MatMul(x, m)  y = Softmax<axis=1>(t)"),
        ("n,4", "t = MatMul(x, m)  y = ReduceSum(t)"),
        ("n,4", "t = MatMul(x, m)  s = Shape(t)  y = ConstantOfShape(s)"),
    ],
)
def test_a_call_without_work_fails_unless_it_is_allowed(shape, body):
    case = model(f"(float[{shape}] x) => (y) {{ {body} }}", w=rand(2, 3, 2, 2), m=rand(4, 4))
    file = check(case, dims={"n": [1, 3]})
    for xnnpack in (False, True):
        with pytest.raises(RuntimeError):
            run_litert(file, case.feed(dims={"n": 0}), xnnpack)
    check(case, "--allow-empty-batch", dims={"n": [0, 2]})


@pytest.mark.parametrize("stride", [1, 2])
def test_a_window_over_a_length_of_zero_fails_as_in_onnx_runtime(stride):
    text = f"""(float[1,3,n] x) => (y) {{ t = Conv<pads=[1,1], strides=[{stride}]>(x, w)
      y = Softmax(t) }}"""
    case = model(text, w=rand(3, 3, 3))
    file = check(case, dims={"n": [1, 4]})
    with pytest.raises(RuntimeError):
        run_litert(file, case.feed(dims={"n": 0}), xnnpack=False)


@pytest.mark.parametrize(
    ("body", "least"),
    [
        ("y = Conv(x, w)", 5),
        ("y = MaxPool<kernel_shape=[5]>(x)", 5),
        ("y = AveragePool<kernel_shape=[2], strides=[2]>(x)", 2),
        ("t = Conv<strides=[3]>(x, w)  y = Conv<dilations=[40], pads=[1,0]>(t, w)", 482),
    ],
)
def test_a_length_shorter_than_the_windows_fails(body, least):
    case = model(f"(float[b,3,n] x) => (y) {{ {body} }}", w=rand(3, 3, 5))
    file = check(case, dims={"b": [1, 2], "n": [least, least + 7]})
    for xnnpack in (False, True):
        with pytest.raises(RuntimeError):
            run_litert(file, case.feed(dims={"b": 1, "n": least - 1}), xnnpack)


def test_an_open_sum_of_integer_products_is_exact_or_fails():
    file = convert(model("(uint8[1,k] a, uint8[k,1] b) => (y) { y = MatMulInteger(a, b) }"))

    def run(terms):
        feed = {"a": np.full((1, terms), 15, np.uint8), "b": np.full((terms, 1), 3, np.uint8)}
        return run_litert(file, feed, xnnpack=True)["y"]

    assert run(349525) == 349525 * 45
    with pytest.raises(RuntimeError):
        run(349526)


@pytest.mark.parametrize("history", ["past", 2])
def test_a_window_may_start_on_nothing_new(history):
    text = f"""(float[1,3,{history}] state, float[1,3,n] x) => (y) {{
      t = Concat<axis=2>(state, x)  y = Conv(t, w) }}"""
    check(model(text, w=rand(3, 3, 2)), dims={"past": [2, 2], "n": [0, 2]})


@pytest.mark.parametrize("mode", ["none", "dynamic", "float16"])
def test_dense_layers_take_an_empty_batch_as_they_are(mode):
    case = model("(float[n,64] x) => (y) { t = MatMul(x, w)  y = Relu(t) }", w=rand(64, 64))
    flags = ["--quantize", mode] * (mode != "none")
    assert check(case, *flags, dims={"n": 0}).size_checks == []


@pytest.mark.parametrize("tokens", [1, "t"])
def test_a_cache_may_be_empty_although_it_passes_through_weights(tokens):
    text = f"""(float[{tokens},4] x, float[past,4] cache) => (y, z) {{ q = MatMul(x, w)
      all = Concat<axis=0>(cache, q)  k = MatMul(all, w)  y = Softmax<axis=0>(k)
      z = ReduceSum(cache) }}"""
    check(model(text, w=rand(4, 4)), dims={"t": 2, "past": [0, 3]})


def test_a_size_that_holds_a_window_needs_no_guard():
    text = "(float[1,2,n] x) => (y, z) { y = Softmax(x)  z = MaxPool<kernel_shape=[2]>(x) }"
    assert "PAD" not in check(model(text), dims={"n": [2, 5]}).ops


def test_nor_does_a_product_of_such_sizes():
    text = """(float[2,2,2,h,w] x) => (y, z) { y = Einsum<equation="...i,...i->...">(x, x)
      z = MaxPool<kernel_shape=[2,2,2]>(x) }"""
    check(model(text), dims={"h": [2, 3], "w": 4})


def test_attention_on_a_cache_that_may_be_empty():
    text = """(float[1,t,4] x, float[1,4,past] keys) => (y) {
      q = MatMul(x, w)  s = MatMul(q, keys)  p = Softmax(s)  y = Concat<axis=2>(p, q) }"""
    check(model(text, w=rand(4, 4)), dims={"t": 2, "past": [0, 3]})


def test_a_size_that_has_met_weights_is_still_compared_with_zero():
    text = """(float[n,4] x) => (y, z) { y = MatMul(x, w)  s = Shape<end=1>(y)
      z = Equal(s, zero) }"""
    check(model(text, w=rand(4, 4), zero=[0]), dims={"n": [0, 1]})


def test_an_empty_axis_wins_in_a_broadcast():
    text = "(float[a] x, float[b] z) => (y) { s = Add(x, z)  y = Shape(s) }"
    check(model(text), dims={"a": [0, 1, 1], "b": [1, 0, 4]})


@pytest.mark.parametrize(
    "body",
    [
        "m = Mul(n, rate)  y = Div(m, other)",
        "m = Mul(n, n)  y = Mod(m, other)",
        "m = Mul(n, n)  y = Max(m, other)",
        "m = Mul(n, n)  y = Greater(m, other)",
        "f = Cast<to=1>(n)  g = Mul(f, f)  y = Sub(g, f)",
        "f = Cast<to=1>(n)  g = Mul(f, f)  h = Mul(g, g)  y = Mul(h, f)",
        "c = Greater(n, other)  y = Where(c, largest, n)",
        "y = Concat<axis=0>(n, largest)",
    ],
)
def test_arithmetic_on_a_size_does_not_wrap(body):
    text = f"(float[n] x) => (y) {{ n = Shape(x)  {body} }}"
    case = model(text, rate=[16000], other=[44101], largest=[2**63 - 1])
    assert check(case, dims={"n": [3, 220500]}).warnings == []


@pytest.mark.parametrize(
    ("body", "right"),
    [
        ("y = Mul(n, three)", 3 * 2**30),
        ("y = Add(n, n)", 2**31),
        ("m = Mul(n, three)  y = Div(m, seven)", 3 * 2**30 // 7),
        ("m = Mul(n, three)  y = Max(m, seven)", 3 * 2**30),
    ],
)
def test_nor_does_it_on_an_axis_of_a_billion(body, right):
    text = f"(float[n,0] x) => (y) {{ n = Shape<end=1>(x)  {body} }}"
    file = convert(model(text, three=[3], seven=[7]))
    assert run_litert(file, {"x": np.zeros((2**30, 0), np.float32)}, xnnpack=False)["y"] == right


def test_small_arithmetic_on_a_size_stays_in_int32():
    text = """(float[n] x) => (y) { n = Shape(x)  m = Add(n, one)  h = Div(m, two)
      y = Slice(x, zero, h) }"""
    assert "CAST" not in check(model(text, zero=[0], one=[1], two=[2]), dims={"n": [0, 5]}).ops


@pytest.mark.parametrize("target", ["litert", "edgetpu"])
def test_the_largest_int64_as_a_computed_end(target):
    text = """(float[n] x) => (y) { n = Shape(x)  c = Greater(n, four)
      end = Where(c, largest, four)  y = Slice(x, zero, end) }"""
    case = model(text, four=[4], zero=[0], largest=[2**63 - 1])
    assert "sized_by_data" not in check(case, "--target", target, dims={"n": [2, 9]}).stderr


def test_arg_max_with_open_height_and_width():
    check(model("(float[1,3,h,w] x) => (y) { y = ArgMax<axis=1>(x) }"), dims={"h": [2, 5], "w": 3})


def test_a_slice_between_transposes_that_is_empty_at_every_size():
    text = """(float[a,4,b,4] x) => (y) { t = Transpose<perm=[2,1,3,0]>(x)
      s = Slice(t, first, last, axis)  u = Transpose<perm=[2,0,3,1]>(s)  y = Relu(u) }"""
    check(model(text, first=[-1], last=[-2], axis=[3]), dims={"a": [1, 4], "b": 8})


def test_a_dimension_named_in_chinese_is_shared_like_any_other():
    def data(name):
        text = "(float[n,2] a, float[n,2] b) => (y) { s = Add(a, b)  y = Shape(s) }"
        proto = model(text).proto
        for info in proto.graph.input:
            info.type.tensor_type.shape.dim[0].dim_param = name
        return convert(proto).data

    assert data("批次") == data("batch")


@pytest.mark.parametrize(
    ("pool", "scale", "blocks"),
    [
        ({"kernel_shape": [2, 2], "strides": [2, 2]}, 2, 100),
        ({"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}, 2, 100),
        ({"kernel_shape": [2, 2], "strides": [2, 2]}, 3, 300),
        ({"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}, 3, 100),
    ],
)
def test_many_blocks_of_pooling_and_resizing_at_an_open_size(pool, scale, blocks):
    g = Builder()
    x = g.input("x", [1, 2, "H", "W"])
    for _ in range(blocks):
        x = g.Resize(g.MaxPool(x, **pool), None, np.float32([1, 1, scale, scale]))
    # Of what a block enlarges, only the smallest sizes stay small.
    dims = {"H": [3, 9], "W": [3, 14]} if scale == 2 else {"H": 3, "W": 3}
    check(g.model(x), dims=dims, growth=2 if scale == 2 else 1)
