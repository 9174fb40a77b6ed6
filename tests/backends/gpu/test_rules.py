"""Each cure of the GPU has a name, and a fault that is left without its cure is refused."""

import re

import numpy as np
import pytest

from harness import model, rand
from harness.command import attempt
from harness.compare import check
from harness.cures import Cure, cure_test, on_int8

pytestmark = pytest.mark.full
i32 = np.int32


def of(inputs, body, is_needed=True, checking=None, **constants):
    return Cure(f"({inputs}) => (y) {{ {body} }}", constants, is_needed, checking=checking or {})


X, PAIR, IMAGE = "float[3,6] x", "float[3,6] x, float[3,6] v", "float[1,3,6,6] x"
RULES = {
    "gpu_segments": of(
        "float[5,2] x, float[3,2] v",
        'y = ScatterND<reduction="add">(x, at, v)',
        at=[[0], [3], [0]],
    ),
    "gpu_update_slice": of("float[5,2] x, float[1,2] v", "y = ScatterND(x, at, v)", at=[[2]]),
    "gpu_long_arg_max": of("float[2,100] x", "y = ArgMax<axis=1>(x)"),
    "gpu_grouped_pointwise": on_int8("1,8,4,4", "b = Conv<group=2>(a, k)", (8, 4, 1, 1)),
    "gpu_half_constants": of(
        "float[1,2,8,8] x",
        "k = Cast<to=1>(h)  y = Add(x, k)",
        h=rand(2, 2, 8, 8).astype(np.float16),
    ),
    "gpu_computed_bias": of(f"{IMAGE}, float[2] b", "y = Conv(x, w, b)", w=rand(2, 3, 3, 3)),
    "gpu_remainder": of(PAIR, "y = Mod<fmod=1>(x, v)"),
    "gpu_zero_times_huge": of(X, "m = Relu(x)  y = Mul(m, huge)", huge=-1e9),
    "gpu_input_mask": of(PAIR, "t = Tanh(x)  a = Add(t, v)  y = Softmax(a)"),
    "gpu_strided_pointwise": on_int8("1,8,4,4", "b = Conv<strides=[2,2]>(a, k)", (8, 8, 1, 1)),
    "gpu_transposed_padding": of(
        IMAGE, "y = ConvTranspose<strides=[2,2], pads=[0,0,1,1]>(x, w)", w=rand(3, 2, 3, 3)
    ),
    "gpu_depth_multiplier": of(IMAGE, "y = Conv<group=3>(x, w)", w=rand(6, 1, 1, 1)),
    "gpu_split": of(X, "a, b = Split<axis=1, num_outputs=2>(x)  y = Sub(a, b)"),
    "gpu_slopes": of(X, "y = PRelu(x, slopes)", slopes=rand(3, 1)),
    "gpu_normalization": of(X, "y = LogSoftmax(x)", is_needed=False),
    "gpu_steep_leak": of(X, "y = LeakyRelu<alpha=2.0>(x)"),
    "gpu_quantized_cast": of(
        X, "q = QuantizeLinear(x, s, z)  y = Cast<to=1>(q)", s=np.float32(1 / 64), z=np.int8(0)
    ),
    "gpu_bitcast": Cure(
        "(float[3,6] x) => (y) { b = BitCast<to=6>(x)  y = Neg(b) }",
        {"opset": 26},
        checking={"expected": lambda feed: [-feed["x"].view(i32)]},
    ),
    "gpu_finite_scores": of(X, "y = Softmax(x)"),
    "gpu_search_in_fours": of(X, "y = ArgMax<axis=1>(x)"),
    "gpu_cumsum": of(X, "y = CumSum<reverse=1>(x, axis)", axis=1),
    "gpu_power": of(X, "y = Pow(x, seven)", seven=7.0),
    "gpu_moving_slice": of("float[N,3] x", "y = Gather(x, last)", last=-1),
    "gpu_constant_first": of(X, "y = Less(c, x)", c=rand(6)),
    "gpu_broadcasting_select": of("bool[6] m, " + PAIR, "y = Where(m, x, v)"),
    "gpu_reversed_channels": of(
        X, "y = Slice(x, last, end, one, last)", last=[-1], end=[-100], one=[1]
    ),
    "gpu_pad": of("int32[3,6] x", "y = Pad(x, widths)", widths=[0, 1, 0, 2]),
    "gpu_integer_constant": of("int32[3,6] x", "y = Add(x, c)", c=i32(2**24 + 1)),
    "gpu_root_of_squares": of(X, "y = ReduceL2(x, one)", one=[1]),
    "gpu_tiny_floor": of(X, "a = Abs(x)  b = Add(a, tiny)  y = Log(b)", tiny=1e-9),
    "gpu_broadcast": of("float[3,1] x", "y = Expand(x, shape)", is_needed=False, shape=[3, 100]),
    "gpu_four_axes": of(X, "y = Pad(x, widths)", widths=[1, 0, 2, 0]),
    "gpu_constant_broadcast": of("float[1,2,3,4] x", "y = Add(x, c)", c=rand(2, 2, 3, 4)),
    "gpu_merge_reshapes": of("float[1,1,1,2,5] x", "y = Cos(x)"),
    "gpu_pad_before_pool": of(
        IMAGE,
        "p = Pad(x, widths)  y = MaxPool<kernel_shape=[3,3]>(p)",
        widths=[0, 0, 1, 1, 0, 0, 1, 1],
    ),
    "gpu_shared_matrix": of("float[2,3,5,4] x, float[2,1,4,7] v", "y = MatMul(x, v)", False),
    "gpu_same_operands": of("float[2,4,4] x", "y = MatMul(x, x)"),
    "gpu_spare_lanes": of(X, "e = Exp(x)  y = MatMul(e, w)", w=rand(6, 2)),
    "gpu_open_slice": of("float[N,6] x", "y = Slice(x, one, three, one)", one=[1], three=[3]),
    "gpu_extreme_of_sum": of(PAIR, "a = Add(x, v)  y = ReduceMax(a, zero)", zero=[0]),
    "gpu_filled_pad": of("float[1,2,3,4] x", "y = Pad(x, pads, one)", pads=[0] * 7 + [4], one=1.0),
    "gpu_sum_of_pad": of(
        "float[1,2,3,4] x, float[1,1,1,8] v", "p = Pad(x, pads)  y = Add(p, v)", pads=[0] * 7 + [4]
    ),
    "gpu_leaving_tensor": Cure("(float[1,2,3,4] x) => (a, y) { a = Tanh(x)  y = Exp(a) }"),
}

test_cure = cure_test(RULES, "gpu")


def test_stopping_among_the_cures_names_one_and_writes_no_wrong_file():
    case, flags = (
        model(f"({X}) => (y) {{ a = LeakyRelu<alpha=2.0>(x)  y = Exp(a) }}"),
        ["--target", "gpu"],
    )
    outcomes = []
    for count in range(1, 4):
        process, data = attempt(case, [*flags, "--stop-after", count])
        outcomes += re.findall(r"is the last: (\w+)|its cure (\w+) is off", process.stderr)
        if data:
            check(case, *flags, "--stop-after", count)
    assert ("", "gpu_four_axes") in outcomes and ("gpu_steep_leak", "") in outcomes


def test_what_a_cure_emits_is_cured_too():
    case = model("(float[4] x) => (y) { p = Pow(x, e)  i = IsInf(p)  y = Where(i, e, p) }", e=-1.5)
    file = check(case, "--target", "gpu", inputs={"x": np.float32([0, 1, 4, 0])})
    _, op, graph = next(entry for entry in file.operators if entry[0] == "SELECT_V2")
    assert list(graph.tensors[op.inputs[1]].shape) == [1, 1, 1, 4], "an infinite scalar"


def test_a_large_factor_of_an_open_size_is_not_rounded():
    case = model("(float[N] x) => (y) { n = Shape(x)  y = Mul(n, k) }", k=[2**24 + 1])
    flags = ("--target", "gpu", "--allow-narrowing")
    assert check(case, *flags, dims={"N": 3}).ops["ADD"] == 2
