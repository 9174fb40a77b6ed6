"""What ONNX's backend tests leave out."""

import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers

from harness import Builder, check, convert, live, model, rand, refused, run_litert, single

MS = "com.microsoft."


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->il", [(9, 2), (2, 9), (9, 1)]),
        ("...ii,...j->j...i", [(2, 3, 3), (1, 4)]),
        ("iji,Bk", [(3, 2, 3), (2, 2)]),
        ("a, b -> ab", [(3,), (4,)]),
        ("ab,ab,ab->", [(2, 3), (1, 3), (2, 1)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [rand(*shape, seed=k) for k, shape in enumerate(shapes)]
    case = single("Einsum", *map(live, operands), equation=equation)
    check(case, expected=[np.einsum(equation, *operands)])


def test_attention_by_einsum_costs_no_more_than_by_matmul():
    head = "(float[2,7,3,5] q, float[2,7,3,5] k) => (y)"
    einsum = check(model(head + '{ y = Einsum<equation="bqhd,bkhd->bhqk">(q, k) }'))
    assert einsum.ops == {"TRANSPOSE": 2, "BATCH_MATMUL": 1}


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample_in_three_dimensions(mode, padding, corners):
    grid = live(rand(2, 3, 2, 4, 3, low=-2.4, high=2.4))
    check(
        single(
            "GridSample",
            rand(2, 3, 4, 5, 6),
            grid,
            mode=mode,
            padding_mode=padding,
            align_corners=corners,
        )
    )


def test_a_wrong_grid_is_refused():
    refused(
        single("GridSample", rand(1, 2, 4, 4), rand(1, 3, 3, 3)), match="GridSample.*the grid must"
    )


@pytest.mark.parametrize(
    ("op_type", "low", "high"),
    [
        ("Erf", -5, 5),
        ("Sinh", -80, 80),
        ("Cosh", -80, 80),
        ("Asinh", -1e30, 1e30),
        ("Acosh", 1, 1e30),
        ("Atanh", -0.999, 0.999),
        ("Asin", -1, 1),
        ("Acos", -1, 1),
        ("Atan", -1e9, 1e9),
        ("Tan", -1.5, 1.5),
    ],
)
def test_functions_keep_float_accuracy_near_zero_and_far_out(op_type, low, high):
    near = np.geomspace(1e-6, 0.9, 40) + max(low, 0)
    x = np.float32([*np.linspace(low, high, 400), *near])
    check(single(op_type, x), rtol=5e-6, atol=0 if op_type != "Acosh" else 1e-6)


@pytest.mark.parametrize("op_type", ["Asinh", "Acosh", "Atanh"])
def test_inverse_hyperbolic_functions_pass_infinity_and_nan_on(op_type):
    check(single(op_type, np.float32([np.inf, -np.inf, np.nan, 1, -1, 0])))


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
)
@pytest.mark.parametrize(
    ("op_type", "function"),
    [
        ("Add", np.add),
        ("Mul", np.multiply),
        ("BitwiseAnd", np.bitwise_and),
        ("BitwiseOr", np.bitwise_or),
    ],
)
def test_integers_are_exact_over_their_whole_range(dtype, op_type, function):
    limits = np.iinfo(dtype)
    a, b = (rand(40, dtype=dtype, low=limits.min, high=limits.max, seed=k) for k in range(2))
    if op_type in ("Add", "Mul") and a.itemsize > 2:  # The kernels' overflow is undefined.
        a, b = a >> (a.itemsize * 4 + 1), b >> (a.itemsize * 4 + 1)
    file = check(single(op_type, a, live(b)), expected=[function(a, b)])
    assert not file.warnings


def test_narrowing_takes_no_constant_that_does_not_fit():
    case = single("Add", np.float64([1]), np.float64([1e300]))
    refused(case, "--allow-narrowing", match="Add_0.*does not fit into float32")


@pytest.mark.parametrize("op_type", ["Add", "Less", "Pow"])
def test_broadcasting_beyond_the_kernels_ranks(op_type):
    check(
        single(op_type, rand(2, 1, 2, 1, 2, 1, 2, 3, low=0.5), live(rand(1, 2, 1, 2, 1, 2, 1, 3)))
    )


def test_movement_beyond_the_kernels_ranks():
    x = rand(*[2] * 8)
    check(single("Transpose", x, perm=[7, 5, 3, 1, 6, 4, 2, 0]))
    check(single("Pad", x, [1, 0] * 8))
    check(single("ReduceSum", x, [0, 2, 4, 7]))


def test_the_last_of_two_scattered_updates_wins():
    check(single("ScatterND", rand(4, 2), live([[1], [-3], [0]]), rand(3, 2)))


@pytest.mark.parametrize("length", [12, 64])
def test_fourier_transforms(length):
    file = check(single("STFT", rand(2, 200, 1), np.int64(20), rand(length)), atol=1e-4)
    assert file.ops["RFFT2D"] == (length == 64)
    check(single("DFT", rand(2, length, 2), inverse=1), atol=1e-4)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(activation, parameters):
    extra = {"activation_params": parameters} if parameters else {}
    check(
        single(
            MS + "FusedConv",
            rand(1, 3, 6, 6),
            rand(4, 3, 3, 3),
            rand(4),
            activation=activation,
            **extra,
        )
    )


TOKENS, MASK = rand(2, 5, 8), np.int32([[1, 1, 1, 0, 0], [1] * 5])
IDS = rand(2, 5, dtype=np.int32, low=0, high=6)
FUSED = [
    ("Gelu", [TOKENS], {}),
    ("BiasGelu", [TOKENS, rand(8)], {}),
    ("FastGelu", [TOKENS, rand(8)], {}),
    ("QuickGelu", [TOKENS], {"alpha": 1.5}),
    ("FusedMatMul", [TOKENS, live(rand(2, 3, 8))], {"transB": 1, "alpha": 0.5}),
    (
        "FusedGemm",
        [rand(3, 8), rand(8, 4), rand(4)],
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
    ),
    (
        "SkipLayerNormalization",
        [TOKENS, live(rand(2, 5, 8, seed=1)), rand(8), rand(8, seed=1), rand(8, seed=2)],
        {},
    ),
    (
        "SkipSimplifiedLayerNormalization",
        [TOKENS, live(rand(2, 5, 8, seed=1)), rand(8)],
        {"epsilon": 1e-5},
    ),
    (
        "EmbedLayerNormalization",
        [IDS, live(MASK), rand(7, 8), rand(9, 8), rand(2, 8), rand(8), rand(8, seed=1), live(MASK)],
        {"outputs": 2},
    ),
    ("Attention", [TOKENS, rand(8, 24), rand(24), live(MASK)], {"num_heads": 2}),
    (
        "Attention",
        [TOKENS, rand(8, 24), rand(24), live(np.int32([3, 5]))],
        {"num_heads": 4, "unidirectional": 1},
    ),
    (
        "MultiHeadAttention",
        [TOKENS, live(rand(2, 5, 8, seed=1)), live(rand(2, 5, 8, seed=2)), rand(24), live(MASK)],
        {"num_heads": 2},
    ),
    (
        "MatMulNBits",
        [rand(3, 40), rand(6, 3, 8, dtype=np.uint8), rand(18), rand(12, dtype=np.uint8)],
        {"K": 40, "N": 6, "bits": 4, "block_size": 16},
    ),
]


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"), FUSED, ids=[row[0] for row in FUSED]
)
def test_onnx_runtimes_fused_operators(op_type, operands, attributes):
    check(single(MS + op_type, *operands, **attributes), atol=1e-4)


def test_an_output_that_is_not_built_matters_only_if_it_is_read():
    g = Builder()
    x = g.operand(live(TOKENS))
    y, mean = g.node(MS + "SkipSimplifiedLayerNormalization", x, x, rand(8), outputs=2)
    check(g.model(y))
    refused(g.model(y, g.Relu(mean)), match="an output that its operator does not give")


def test_grouped_convolutions_can_be_split():
    case = single("Conv", rand(1, 6, 5, 5), rand(9, 2, 3, 3), rand(9), group=3)
    assert (check(case).ops["CONV_2D"], check(case, "--no-group-conv").ops["CONV_2D"]) == (1, 3)


def test_random_operators_keep_their_distribution():
    text = "(float[20000] x) => (y, z) { y = RandomNormalLike<mean=3.0, scale=2.0>(x) z = RandomUniformLike<low=1.0, high=5.0>(x) }"
    file = convert(model(text))
    file.assert_warns("random_numbers")
    y, z = run_litert(file, {"x": rand(20000)}).values()
    np.testing.assert_allclose([y.mean(), y.std(), z.min(), z.max()], [3, 2, 1, 5], atol=0.1)


def test_all_unsupported_nodes_are_named_at_once():
    g = Builder()
    x = g.node("com.example.Second", g.Relu(g.NoSuchOp(g.input("x", [2]), name="one")), name="two")
    message = refused(g.model(g.Elu(x, beta=2.0, name="three")), match="'one' .NoSuchOp")
    assert "'two'" in message and "'three' (Elu): the attribute 'beta'" in message
    assert "Relu" not in message


def test_custom_operators_carry_their_attributes():
    attributes = {"count": -3, "gain": 0.5, "mode": "wide open", "sizes": [1, 2], "gains": [0.25]}
    case = single("com.example.Warp", rand(2, 3), **attributes)
    refused(case, "--allow-custom", match="needs the type and shape")
    case.proto.graph.output[0].type.CopyFrom(case.proto.graph.input[0].type)
    file = convert(case, "--allow-custom")
    file.assert_warns("custom_operator")
    assert file.model.operatorCodes[0].customCode == b"Warp"
    assert flexbuffers.Loads(bytes(file.operators[0][1].customOptions)) == attributes


def test_no_name_makes_an_operator_custom():
    case = single("Relu", rand(2))
    case.proto.graph.node[0].op_type = "*"
    case.proto.graph.output[0].type.CopyFrom(case.proto.graph.input[0].type)
    refused(case, match="unsupported_operator")


def test_a_custom_operator_with_an_empty_result_is_a_constant():
    case = single("com.example.Warp", rand(0, 3))
    case.proto.graph.output[0].type.CopyFrom(case.proto.graph.input[0].type)
    assert "CUSTOM" not in check(case, "--allow-custom", expected=[rand(0, 3)]).ops


def test_boxes_that_are_no_floats_are_refused():
    case = single("NonMaxSuppression", rand(1, 6, 4, dtype=bool), rand(1, 2, 6), [3])
    refused(case, match=r"input 0 must be float32 \[invalid_model\]")


def test_a_newer_opset_needs_its_flag():
    case = single("Relu", rand(3))
    case.proto.opset_import[0].version = 99
    refused(case, match="is newer than .* --allow-newer-opset")
    file = check(case, "--allow-newer-opset", expected=lambda feed: [np.maximum(feed["x"], 0)])
    file.assert_warns("newer_opset")


def test_local_functions_are_inlined_with_their_attributes():
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "own": 1]>
        main (float[5] x) => (float[5] y) { t = own.Twice<slope=0.5>(x)  y = own.Leak(t) }
        <domain: "own", opset_import: ["": 21]>
        Leak <slope: float = 0.125> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
        <domain: "own", opset_import: ["": 21, "own": 1]>
        Twice <slope> (a) => (b) { t = own.Leak<slope: float = @slope>(a)  b = Add(t, t) }""")
    check(proto, expected=lambda feed: [np.where(feed["x"] < 0, 0.125, 2).astype("f4") * feed["x"]])


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        *(
            (f"Reduce{kind}", [axes], {})
            for kind in ("Sum", "Prod", "Max", "Min", "Mean")
            for axes in ([0, 3], [1], [2, 3])
        ),
        ("ArgMax", [], {"axis": 2}),
        ("ArgMin", [], {"axis": 0}),
        ("CumSum", [2], {"exclusive": 1}),
        ("CumSum", [0], {"reverse": 1}),
    ],
)
def test_a_reduction_of_a_constant_is_folded(op_type, operands, attributes, dtype):
    g = Builder()
    folded = g.node(op_type, rand(2, 1, 3, 2, dtype=dtype), *operands, **attributes)
    file = check(g.model(g.Max(g.input("x", []), g.Cast(folded, to=1))))
    assert set(file.ops) - {"RESHAPE"} == {"MAXIMUM"}
