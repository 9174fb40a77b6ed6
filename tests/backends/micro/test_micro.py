"""A known arena, strips, integer recurrent networks and firmware sources."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from harness import (
    ROOT,
    Builder,
    TfliteFile,
    check,
    convert,
    live,
    model,
    rand,
    reference,
    refused,
    run,
    run_litert,
    run_micro,
    single,
)
from harness.cmsis import wrong_forms

MICRO = ("--target", "micro")
EDGES = ("--input-type", "int8", "--output-type", "int8")
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
ALLOCATES = """import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_bytes(sys.stdin.buffer.read(), arena_size=int(sys.argv[1]))"""


def arena_of(file):
    return int(re.search(r"or (\d+) with 64-bit", file.stdout)[1])


def allocates(file, size):
    """In a process of its own, since too small an arena may abort."""
    command = [sys.executable, "-c", ALLOCATES, str(size)]
    return subprocess.run(command, input=file.data, capture_output=True).returncode == 0


@pytest.fixture
def int8(tmp_path):
    def flags(case, low=-1):
        shape = case.feed()["x"].shape
        np.save(tmp_path / "x.npy", rand(24, *shape, low=low))
        return ("--quantize", "int8", "--calibration", tmp_path / "x.npy")

    return flags


def sqnr(actual, case, feed):
    (actual,), (expected,) = actual.values(), reference(case, feed).values()
    return 10 * np.log10(np.sum(expected**2) / (np.sum((actual - expected) ** 2) + 1e-20))


def bottlenecks(size=64, pool="MaxPool"):
    g = Builder()
    x = g.Relu(g.Conv(g.input("x", [1, 3, size, size + 6]), rand(24, 3, 3, 3) / 3, pads=[1] * 4))
    y = g.Conv(x, rand(24, 1, 3, 3) / 3, group=24, pads=[2] * 4, dilations=[2, 2])
    x = g.Concat(g.Add(x, g.Mul(y, rand(24, 1, 1))), g.Sigmoid(y), axis=1)
    x = g.node(
        pool,
        x,
        kernel_shape=[3, 3],
        strides=[2, 2],
        auto_pad="SAME_UPPER" if pool == "MaxPool" else "VALID",
    )
    x = g.Conv(x, rand(8, 48, 5, 3) / 12, strides=[3, 2], pads=[2, 1, 2, 1])
    return g.model(g.Gemm(g.Flatten(g.GlobalAveragePool(x)), rand(8, 5)))


def recurrent(kind="LSTM", steps=49, size=64, batch=1, last=True, **attributes):
    g, gates = Builder(), {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * size
    sides = 2 if attributes.get("direction") == "bidirectional" else 1
    weights = rand(sides, gates, 10) / 3, rand(sides, gates, size) / 8, rand(sides, 2 * gates) / 4
    y = g.node(kind, g.input("x", [steps, batch, 10]), *weights, hidden_size=size, **attributes)
    return g.model(g.Gather(g.Reshape(y, [steps, -1]), -1) if last else y)


def products():
    text = """(float[1,4,40,16] x) => (y) { t = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, t)
      p = Softmax(s)  o = MatMul(p, x)  u = ConvTranspose<strides=[2,2]>(o, w)  y = ReduceMean(u, axes) }"""
    return model(text, w=rand(4, 6, 2, 2), axes=[1])


@pytest.mark.parametrize("is_int8", [False, True])
@pytest.mark.parametrize(
    ("case", "flags"),
    [
        (single("Relu", rand(3)), ()),
        (bottlenecks(), ()),
        (products(), ()),
        (recurrent(), ()),
        (recurrent("GRU", steps=8), ()),
        (recurrent(), ("--fused-lstm",)),
        (recurrent(steps=3, size=300), ("--strip",)),
    ],
    ids=["tiny", "images", "products", "loop", "unrolled", "fused", "wide"],
)
def test_the_arena_is_enough_and_not_much_more(case, flags, is_int8, int8):
    file = convert(case, *MICRO, *flags, *int8(case) * is_int8)
    assert "OfflineMemoryAllocation" in file.metadata
    assert allocates(file, arena_of(file))
    assert not allocates(file, max(int((arena_of(file) - 1024) / 1.1), 16))
    feed = case.feed()
    assert sqnr(run_micro(file, feed, arena_of(file)), case, feed) > (15 if is_int8 else 90)


def test_reshapes_and_elementwise_operators_need_no_memory_of_their_own():
    text = "(float[100,100] x) => (y) { a = Tanh(x)  b = Reshape(a, s)  y = Add(b, k) }"
    assert arena_of(check(model(text, s=[10, 1000], k=rand(1000)), *MICRO)) < 42_000


def test_nothing_is_written_over_what_is_still_needed():
    text = """(float[6,6] x) => (y, b, c) { a = Tanh(x)  b = Reshape(a, s)  c = Neg(a)
      d = Sigmoid(c)  e = Transpose(d)  y = Sub(e, a) }"""
    check(model(text, s=[36]), *MICRO)


def test_a_state_input_lies_apart_from_the_outputs():
    text = "(float[9] x, float[9] h) => (y, next) { a = Add(x, h)  y = Tanh(a)  next = Neg(a) }"
    file = convert(model(text), *MICRO, "--state", "h=next")
    offsets = np.frombuffer(file.metadata["OfflineMemoryAllocation"], "i4")[3:]
    graph = file.model.subgraphs[0]
    assert len({offsets[k] for k in [graph.inputs[1], *graph.outputs]}) == 3


@pytest.mark.parametrize("is_int8", [False, True])
@pytest.mark.parametrize(("size", "pool"), [(64, "MaxPool"), (61, "MaxPool"), (67, "AveragePool")])
def test_strips_give_the_same_results_in_less_memory(size, pool, is_int8, int8, tmp_path):
    case = bottlenecks(size, pool)
    flags = [*MICRO, "--io-layout", "channels-last"]
    if is_int8:
        convert(case, *flags, *int8(case), "--save-calibration", tmp_path / "saved.json")
        flags += ["--quantize", "int8", "--calibration", tmp_path / "saved.json"]
    whole, feed = convert(case, *flags), case.feed()
    message = refused(case, *flags, "--max-arena", 1000, match="least that was reached")
    least = int(re.search(r"reached is (\d+)", message)[1])
    assert least < 0.6 * arena_of(whole)
    for most in (least, (least + arena_of(whole)) // 2):
        file = convert(case, *flags, "--max-arena", most)
        assert arena_of(file) <= most
        np.testing.assert_equal(run_micro(file, feed, most), run_micro(whole, feed))
    assert convert(case, *flags, "--max-arena", arena_of(whole)).data == whole.data


def test_flags_for_microcontrollers_need_their_target():
    refused(DIGITS, "--max-arena", 9999, match="needs --target micro")
    refused(DIGITS, "--strip", match="needs --target micro")


def test_a_stripped_file_is_smaller_and_gives_the_same(int8):
    case = bottlenecks(16)
    whole, file = (convert(case, *MICRO, *int8(case), *flags) for flags in ([], ["--strip"]))
    assert len(file.data) < 0.92 * len(whole.data) and "LiteRT will not load" in file.stdout
    assert not any(tensor.name for tensor in file.model.subgraphs[0].tensors)
    np.testing.assert_equal(*([*run_micro(one, case.feed()).values()] for one in (file, whole)))


def test_every_tensor_has_a_name_of_its_own():
    case = recurrent()
    case.proto.graph.input[0].name = case.proto.graph.node[0].input[0] = "#1"
    names = [t.name for graph in check(case).model.subgraphs for t in graph.tensors]
    assert all(names) and len(set(names)) == len(names)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("steps", [6, 49])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_networks_are_integer_throughout(kind, steps, last, int8):
    case = recurrent(kind, steps, last=last)
    file, feed = convert(case, *MICRO, *int8(case), "--integer-only"), case.feed()
    assert file.float_ops == {"MAXIMUM": 1, "MINIMUM": 1, "DEQUANTIZE": 1}  # Around the edges.
    assert min(sqnr(runtime(file, feed), case, feed) for runtime in (run_micro, run_litert)) > 22
    assert last == (not file.ops.keys() & {"DYNAMIC_UPDATE_SLICE", "CONCATENATION"})
    matrices = {
        (id(graph), op.inputs[1]) for name, op, graph in file.operators if name == "CONV_2D"
    }
    assert 1 <= len(matrices) <= 3


@pytest.mark.parametrize("position", [-1, -2, 0])
@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_only_the_last_step_goes_without_the_sequence(position, direction):
    g = Builder()
    y = g.RNN(
        g.input("x", [12, 2, 3]), rand(1, 4, 3), rand(1, 4, 4), hidden_size=4, direction=direction
    )
    file = check(g.model(g.Gather(g.Squeeze(y, [1]), position)))
    assert ("DYNAMIC_UPDATE_SLICE" in file.ops) != ((position, direction) == (-1, "forward"))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_the_fused_lstm(direction, int8):
    case = recurrent(steps=20, size=16, batch=2, last=False, direction=direction)
    file = check(case, *MICRO, "--fused-lstm")
    file.assert_warns("reset the interpreter")
    file, feed = convert(case, *MICRO, "--fused-lstm", *int8(case), "--integer-only"), case.feed()
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in file.ops and "WHILE" not in file.ops
    reported = float(re.search(r"SQNR ([0-9.]+)", file.stdout)[1])
    for runtime in (run_micro, run_litert):
        assert sqnr(runtime(file, feed), case, feed) > max(reported - 4, 28)


def test_an_lstm_that_the_builtin_cannot_do_stays_a_loop():
    check(recurrent(steps=12, clip=0.5), *MICRO, "--fused-lstm").assert_warns(
        "not fused: .* a clip"
    )
    weights = rand(12, 1, 3), rand(1, 8, 3), rand(1, 8, 2)
    started = single("LSTM", *weights, None, None, live(rand(1, 1, 2)), hidden_size=2)
    check(started, *MICRO, "--fused-lstm").assert_warns("does not start at zero")
    check(single("LSTM", *weights, hidden_size=2, outputs=3), *MICRO, "--fused-lstm")


@pytest.mark.parametrize(
    "body",
    [
        "y = Sqrt(x)",
        "y = Log(x)",
        "y = Exp(x)",
        "y = Sin(x)",
        "y = Reciprocal(x)",
        "t = Sqrt(x)  u = Sigmoid(x)  y = Div(t, u)",
        "y = LogSoftmax(x)",
    ],
)
def test_functions_that_micro_lacks_on_integers_become_tables(body, int8):
    case, feed = model(f"(float[4,16] x) => (y) {{ {body} }}"), {"x": rand(4, 16, low=0.2)}
    file = convert(case, *MICRO, *int8(case, low=0.2), "--integer-only")
    assert file.float_ops == {"RELU6": 1, "DEQUANTIZE": 1}  # Around the edges.
    assert min(sqnr(runtime(file, feed), case, feed) for runtime in (run_micro, run_litert)) > 33


@pytest.mark.parametrize("side", ["--input-type", "--output-type"])
def test_an_edge_that_stays_float_names_the_cause(side, int8):
    case = model("(float[4,16] x) => (y) { t = Sin(x)  y = Transpose(t) }")
    refused(case, *int8(case), side, "int8", match="SIN stays float: TFLite has no integer kernel")


def compiled_by_vela(file, folder):
    (folder / "m.tflite").write_bytes(file.data)
    command = [sys.executable, "-m", "ethosu.vela", "m.tflite"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "output" / "m_vela.tflite"


@pytest.mark.parametrize("flags", [(), ("--strip",)])
def test_from_a_fused_lstm_through_vela_to_firmware(flags, int8, tmp_path):
    case, source = recurrent(), tmp_path / "net.cc"
    file = convert(
        case, "--target", "ethos-u", "--fused-lstm", *int8(case), *EDGES, *flags, "--emit-c", source
    )
    file.assert_warns("with Vela, and give Vela's file to --emit-c")
    assert "Reset()" in source.with_suffix(".h").read_text()
    compiled = compiled_by_vela(file, tmp_path)
    assert TfliteFile(compiled.read_bytes()).ops == {"CUSTOM": 1}
    run(compiled, "--emit-c", source, check=True)
    (tmp_path / "main.cc").write_text("""
      #include <cstdio>
      #include "net.h"
      using namespace model_net;
      struct Resolver { int AddEthosU() { return 0; } } resolver;
      int main() {
        std::fwrite(kData, 1, kSize, stdout);
        return !AddOperators(resolver) || kInput0Shape[0] != 49 || kInput0Scale <= 0 || kLeastArenaSize < 490;
      }""")
    section = '-DONNX2LITE_MODEL_ATTRIBUTE=__attribute__((section(".npu_model")))'
    subprocess.run(["g++", section, "main.cc", "net.cc"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"]) == compiled.read_bytes()
    assert b".npu_model" in (tmp_path / "a.out").read_bytes()


@pytest.mark.parametrize(
    "case",
    [
        single("ConvTranspose", rand(1, 4, 6, 6), rand(4, 3, 2, 2), strides=[2, 2]),
        single("ConvTranspose", rand(1, 4, 6, 6), rand(4, 3, 3, 3), strides=[3, 3]),
        single("Conv", rand(2, 4, 6, 6), rand(8, 1, 3, 3), group=4),
        single("MaxPool", rand(1, 4, 16, 16), kernel_shape=[4, 4], strides=[4, 4]),
        single("AveragePool", rand(1, 4, 16, 16), kernel_shape=[9, 9], pads=[4] * 4),
        single("Resize", rand(1, 4, 6, 6), None, [1.0, 1, 2, 2], mode="linear"),
        single("Resize", rand(1, 4, 6, 6), None, [1.0, 1, 3, 3], mode="linear"),
        single("ReduceMean", rand(499, 4, 8), [1, 2]),
        single("GlobalAveragePool", rand(3, 8, 4, 4)),
        recurrent("RNN", steps=12, size=8),
    ],
    ids=lambda case: case.proto.graph.node[0].op_type,
)
def test_the_warnings_agree_with_vela(case, int8, tmp_path):
    file = convert(case, "--target", "ethos-u", *int8(case), *EDGES)
    left = TfliteFile(compiled_by_vela(file, tmp_path).read_bytes()).ops.keys() - {"CUSTOM"}
    assert bool(left) == any("runs on the CPU" in warning for warning in file.warnings), left


def test_only_what_vela_leaves_to_micro_is_rewritten_for_it(int8, tmp_path):
    dense = single("MatMul", rand(2, 3, 8), rand(8, 6))
    assert convert(dense, "--target", "ethos-u", *int8(dense), *EDGES).ops == {"FULLY_CONNECTED": 1}
    row = single("Conv", rand(1, 4, 40), rand(4, 4, 9), strides=[4], pads=[2, 3])
    file = convert(row, "--target", "ethos-u", *int8(row), *EDGES)
    compiled = TfliteFile(compiled_by_vela(file, tmp_path).read_bytes())
    assert "CONV_2D" in compiled.ops and not wrong_forms(compiled)


def test_the_header_and_the_report_have_the_arena(tmp_path):
    file = convert(DIGITS, *MICRO, "--emit-c", tmp_path / "m.cc", "--report", tmp_path / "r.json")
    sizes = json.loads((tmp_path / "r.json").read_text())["result"]["arena_bytes"]
    assert sizes["on_32_bits"] < sizes["on_64_bits"] == arena_of(file)
    line = "kArenaSize = sizeof(void*) > 4 ? {on_64_bits} : {on_32_bits};".format(**sizes)
    assert line in (tmp_path / "m.h").read_text()


def test_a_damaged_tflite_file_is_refused(tmp_path):
    data, generator = convert(DIGITS).data, np.random.default_rng(0)
    for round in range(60):
        damaged = np.frombuffer(data, "u1")[: 1200 if round == 0 else None].copy()
        damaged[generator.integers(8, 1200, 6)] = generator.integers(0, 256, 6)
        (tmp_path / "m.tflite").write_bytes(damaged)
        status = run(tmp_path / "m.tflite", "--emit-c", tmp_path / "m.cc").returncode
        assert status == 1 or (status == 0 and round > 0)


@pytest.mark.parametrize(
    ("op", "most", "scale", "zero"),
    [("Softmax", 511, 1 / 256, -128), ("LogSoftmax", 4095, 1 / 16, 127)],
)
def test_a_softmax_of_many_equal_scores(op, most, scale, zero):
    def case(length):
        text = f"""(float[1,{length}] x) => (y) {{ q = QuantizeLinear(x, t, z)
        a = DequantizeLinear(q, t, z)  p = {op}(a)  r = QuantizeLinear(p, s, z)
        y = DequantizeLinear(r, s, z) }}"""
        return model(text, s=scale, t=0.05, z=np.int8(zero))

    def checked(length):
        scores = {"x": np.full((1, length), (-zero) * scale, np.float32)}
        return check(case(length), *MICRO, inputs=scores, atol=1.01 * scale)

    assert checked(most).ops["DEQUANTIZE"] == 1
    assert checked(most + 1).ops["DEQUANTIZE"] == 2


@pytest.mark.parametrize(
    ("op", "scale", "zero", "on_integers", "in_float"),
    [
        ("Sigmoid", 1 / 256, -128, [2, 3.99], [4, 5, 8, 100]),
        ("Tanh", 1 / 128, 0, [2, 3.99], [8, 100]),
        ("LogSoftmax", 1 / 16, 127, [0.06, 0.065, 0.24, 0.26, 1], [1 / 16, 1 / 8, 0.126, 1 / 4]),
    ],
)
def test_kernels_that_cut_off_their_input(op, scale, zero, on_integers, in_float):
    text = f"""(int8[256,2] x) => (y) {{
    a = DequantizeLinear(x, t)  p = {op}(a)  y = QuantizeLinear(p, s, z) }}"""
    pairs = np.stack([np.arange(-128, 128), np.full(256, 127)], axis=1).astype(np.int8)
    for input_scale in on_integers + in_float:
        case = model(text, t=float(input_scale), s=scale, z=np.int8(zero))
        file = check(case, *MICRO, inputs={"x": pairs}, steps=1)
        assert bool(file.float_ops) == (input_scale in in_float), input_scale
