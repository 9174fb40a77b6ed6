"""--signature: one model at several sizes in one file."""

import json

import numpy as np
import pytest

from harness import assert_close, convert, model, rand, reference, refused, run
from harness.runtimes import run_signatures

LAST = ["--io-layout", "channels-last"]
LENGTHS = {
    "short": {"B": 1, "length": 3},
    "long": {"B": 2, "length": 40},
    "one": {"B": 1, "length": 1},
}
SIDES = {"small": {"N": 1, "H": 4, "W": 6}, "large": {"N": 2, "H": 16, "W": 12}}
ENCODER = model(
    """(int32[B,length] ids, float[B,length] mask) => (y, same) {
        e = Gather(table, ids)  h = MatMul(e, w)  k = Transpose<perm=[0,2,1]>(h)  s = MatMul(h, k)
        m = Unsqueeze(mask, axis)  t = Add(s, m)  p = Softmax(t)  a = MatMul(p, h)
        f = MatMul(a, v)  y = Mul(f, gain)  same = Identity(mask) }""",
    table=rand(40, 128),
    w=rand(128, 256) / 16,
    v=rand(256, 256) / 8,
    gain=rand(256),
    axis=[1],
)
IMAGES = model(
    """(float[N,3,H,W] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, w)  n = BatchNormalization(a, scale, bias, bias, scale)
        r = Relu(n)  y = Conv<pads=[1,1,1,1]>(r, v) }""",
    w=rand(64, 3, 3, 3),
    v=rand(64, 64, 3, 3) / 8,
    scale=rand(64, low=0.1, high=2),
    bias=rand(64),
)
UNNAMED = model("(float[?,?] x, float[?] b) => (y) { y = Add(x, b) }")


def flags_for(sizes):
    pins = {name: ",".join(f"{k}={n}" for k, n in dims.items()) for name, dims in sizes.items()}
    return [f"--signature={name}:{text}" for name, text in pins.items()]


def feeds_for(case, sizes):
    return {name: case.feed(dims=dims) for name, dims in sizes.items()}


def assert_right(file, case, feeds, runtimes=("interpreter", "compiled"), **tolerance):
    for runtime in runtimes:
        for name, outputs in run_signatures(file, feeds, runtime).items():
            expected = reference(case, feeds[name])
            assert list(outputs) == list(expected)
            for output, values in outputs.items():
                assert_close(values, expected[output], label=f"{runtime} {name}", **tolerance)


def large_buffers(file):
    arrays = (buffer.data for buffer in file.model.buffers if buffer.data is not None)
    return sorted(bytes(array) for array in arrays if len(array) > 500)


@pytest.mark.parametrize("quantize", [None, "float16", "dynamic", "int4"])
@pytest.mark.parametrize(("case", "sizes"), [(ENCODER, LENGTHS), (IMAGES, SIDES)])
def test_each_is_what_a_file_of_its_own_would_be_and_all_share_the_weights(case, sizes, quantize):
    flags = [*LAST, *(["--quantize", quantize] if quantize else [])]
    file, feeds = convert(case, *flags, *flags_for(sizes)), feeds_for(case, sizes)
    assert list(file.signatures) == list(sizes) and not file.has_open_sizes
    assert "self-check: passed" in file.stdout + file.stderr
    if not quantize:
        assert_right(file, case, feeds, atol=1e-4)
    for name, outputs in run_signatures(file, feeds).items():
        alone = convert(case, *flags, *(f"--dim={k}={n}" for k, n in sizes[name].items()))
        (expected,) = run_signatures(alone, {"serving_default": feeds[name]}).values()
        assert_close(outputs["y"], expected["y"])
        assert large_buffers(file) == large_buffers(alone)


@pytest.mark.full
@pytest.mark.parametrize(("case", "sizes"), [(ENCODER, LENGTHS), (IMAGES, SIDES)])
def test_on_the_gpu(case, sizes):
    file = convert(case, "--target", "gpu", *LAST, *flags_for(sizes))
    assert_right(file, case, feeds_for(case, sizes), ["gpu"], atol=1e-4)


def test_sizes_that_it_leaves_out_come_from_the_flags_or_stay_open():
    file = convert(
        ENCODER, "--dim", "B=2", "--signature", "fixed:B=1,length=4", "--signature", "any"
    )
    assert [part.shape("ids") for part in file.signatures.values()] == [[1, 4], [2, -1]]
    feeds = feeds_for(ENCODER, {"fixed": {"B": 1, "length": 4}, "any": {"length": 7}})
    assert_right(file, ENCODER, feeds, atol=1e-4)
    with pytest.raises(RuntimeError, match="GATHER"):
        run_signatures(file, {"any": feeds["any"] | {"mask": rand(2, 1)}})


def test_shapes_and_the_batch_need_no_names():
    file = convert(UNNAMED, "--signature", "a:x=2x3,b=3", "--signature", "b:x=[4,5],b=[1]")
    feeds = {"a": {"x": rand(2, 3), "b": rand(3)}, "b": {"x": rand(4, 5), "b": rand(1)}}
    assert_right(file, UNNAMED, feeds)
    fixed = model("(float[1,4] x) => (y) { y = Relu(x) }")
    file = convert(fixed, "--signature", "one:batch=1", "--signature", "many:batch=8")
    assert [part.shape("y") for part in file.signatures.values()] == [[1, 4], [8, 4]]
    file = convert(fixed, "--shape=x:2,4", "--signature=one:batch=1", "--signature=many:batch=8")
    file.assert_warns("'many' and 'one' take the same shapes")


@pytest.mark.parametrize("step", [1, -1])
def test_all_have_the_same_channels_last(step):
    # Alone, an image of one pixel needs no transpose, and keeps its layout.
    sizes = dict([("pixel", {"N": 1, "H": 1, "W": 1}), ("large", SIDES["large"])][::step])
    file = convert(IMAGES, *LAST, *flags_for(sizes))
    assert_right(file, IMAGES, feeds_for(IMAGES, sizes), atol=1e-4)
    assert file.channels_last == {"x", "y"}


def test_loops_and_states():
    case = model(
        "(float[T,1,32] x, float[1,1,32] h) => (y, next) { y, next = GRU<hidden_size=32>(x, w, r, , , h) }",
        w=rand(1, 96, 32),
        r=rand(1, 96, 32, seed=1),
    )
    sizes = {"long": {"T": 20}, "step": {"T": 1}, "longer": {"T": 30}}
    file = convert(case, "--state", "h=next", *flags_for(sizes))
    assert file.ops["WHILE"] == 2
    assert_right(file, case, feeds_for(case, sizes))
    assert sum(len(data) for data in large_buffers(file) if any(data)) == 2 * 96 * 32 * 4


def test_one_step_of_an_lstm_keeps_the_weights_whole():
    case = model(
        "(float[T,1,32] x) => (y) { y = LSTM<hidden_size=32>(x, w, r) }",
        w=rand(1, 128, 32),
        r=rand(1, 128, 32, seed=1),
    )
    sizes = {"step": {"T": 1}, "few": {"T": 3}, "long": {"T": 20}}
    file = convert(case, *flags_for(sizes))
    assert_right(file, case, feeds_for(case, sizes))
    assert sum(len(data) for data in large_buffers(file) if any(data)) == 2 * 128 * 32 * 4


@pytest.mark.parametrize("measured", SIDES)
def test_samples_of_one_signature_calibrate_all(measured, tmp_path):
    dims = SIDES[measured]
    np.save(tmp_path / "x.npy", rand(16, 3, dims["H"], dims["W"]))
    flags = ["--quantize", "int8", "--calibration", tmp_path / "x.npy", *LAST]
    report = tmp_path / "report.json"
    file = convert(IMAGES, *flags, *flags_for(SIDES), "--report", report)
    alone = convert(IMAGES, *flags, *(f"--dim={k}={n}" for k, n in dims.items()))
    assert large_buffers(file) == large_buffers(alone)
    assert set(file.float_ops) == {"DEQUANTIZE"}
    feeds = feeds_for(IMAGES, SIDES)
    for name, outputs in run_signatures(file, feeds).items():
        expected = reference(IMAGES, feeds[name])["y"]
        assert np.linalg.norm(outputs["y"] - expected) < 0.05 * np.linalg.norm(expected)
    listed = json.loads(report.read_text())["result"]["signatures"]
    assert [one["name"] for one in listed if one["outputs"][0]["sqnr_db"]] == [measured]


def test_scales_carry_over_to_a_batch_that_has_other_reshapes(tmp_path):
    case = model(
        """(float[N,12,8] x) => (y) {
            t = Transpose<perm=[1,0,2]>(x)  s = LSTM<hidden_size=16, direction="bidirectional">(t, w, r)
            u = Transpose<perm=[2,0,1,3]>(s)  f = Reshape(u, rows)  y = MatMul(f, v) }""",
        w=rand(2, 64, 8) / 4,
        r=rand(2, 64, 16) / 4,
        rows=[0, 12, 32],
        v=rand(32, 4),
    )
    np.save(tmp_path / "x.npy", 4 * rand(16, 12, 8))
    flags = ["--quantize=int8", "--calibration"]
    convert(
        case, *flags, tmp_path / "x.npy", "--batch=1", "--save-calibration", tmp_path / "s.json"
    )
    sizes = flags_for({"one": {"N": 1}, "two": {"N": 2}})
    file = convert(case, *flags, tmp_path / "s.json", *sizes)
    # The tensors inside a node are named by their order, which other sizes may change.
    saved = json.loads((tmp_path / "s.json").read_text())
    for builtin in ("/MUL", "/RESHAPE"):
        keys = [key for key in saved["tensors"] if builtin in key]
        assert len(keys) > 1
        saved["tensors"] |= zip(keys, [saved["tensors"][key] for key in keys[::-1]], strict=True)
    (tmp_path / "s.json").write_text(json.dumps(saved))
    assert convert(case, *flags, tmp_path / "s.json", *sizes).data == file.data
    feeds = {"one": {"x": 4 * rand(1, 12, 8)}, "two": {"x": 4 * rand(2, 12, 8)}}
    for name, outputs in run_signatures(file, feeds).items():
        expected = reference(case, feeds[name])["y"]
        assert np.linalg.norm(outputs["y"] - expected) < 0.05 * np.linalg.norm(expected)


def recurrent(kind, gates):
    return model(
        f"(float[T,1,32] x) => (y) {{ y = {kind}<hidden_size=32>(x, w, r) }}",
        w=rand(1, 32 * gates, 32) / 4,
        r=rand(1, 32 * gates, 32, seed=1) / 4,
    )


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("case", [recurrent("LSTM", 4), recurrent("GRU", 3)], ids=["lstm", "gru"])
def test_few_steps_take_the_ranges_of_a_loop(case, mode, tmp_path):
    np.save(tmp_path / "x.npy", rand(4, 20, 1, 32))
    sizes = {"step": {"T": 1}, "few": {"T": 3}, "long": {"T": 20}}
    file = convert(case, "--quantize", mode, "--calibration", tmp_path / "x.npy", *flags_for(sizes))
    feeds = feeds_for(case, sizes)
    for name, outputs in run_signatures(file, feeds).items():
        expected = reference(case, feeds[name])["y"]
        assert np.linalg.norm(outputs["y"] - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "case",
    [recurrent("GRU", 3), model("(float[T,1,32] x) => (y) { y = ReduceSum(x, time) }", time=[0])],
    ids=["loop", "sum"],
)
def test_ranges_that_do_not_carry_over_call_for_other_samples(case, tmp_path):
    np.save(tmp_path / "x.npy", rand(4, 3, 1, 32))
    flags = ["--quantize=int8", "--calibration", tmp_path / "x.npy"]
    sizes = flags_for({"few": {"T": 3}, "long": {"T": 20}})
    refused(case, *flags, *sizes, match="signature 'long': .*give samples of the largest")


def test_a_state_has_one_scale_in_all(tmp_path):
    # At two steps the next state is all of `a`, whose range is wider than that of its last rows.
    case = model(
        """(float[T,32] x, float[2,32] h) => (y, next) {
            a = MatMul(x, v)  c = Concat<axis=0>(h, a)  next = Slice(c, start, end)  y = MatMul(c, v) }""",
        v=rand(32, 32),
        start=[-2],
        end=[99],
    )
    np.savez(tmp_path / "x.npz", x=rand(4, 8, 32) * np.float32(np.linspace(2, 1, 8))[:, None])
    flags = ["--state=h=next", "--quantize=int8", "--calibration", tmp_path / "x.npz"]
    flags += ["--input-type=int8", "--output-type=int8"]
    file = convert(case, *flags, *flags_for({f"t{n}": {"T": n} for n in (1, 2, 8)}))
    ends = [
        end for one in file.signatures.values() for end in (one.inputs["h"], one.outputs["next"])
    ]
    assert len({(end.quantization.scale[0], end.quantization.zeroPoint[0]) for end in ends}) == 1


def test_integer_pixels_have_one_scale(tmp_path):
    np.save(tmp_path / "x.npy", rand(8, 3, 16, 12, dtype=np.uint8))
    flags = ["--quantize=int8", "--calibration", tmp_path / "x.npy", "--input-type=uint8"]
    flags += ["--output-type=int8", "--fold-normalization", "--mean=127.5", "--std=127.5"]
    small, large = convert(IMAGES, *flags, *flags_for(SIDES)).signatures.values()
    assert (large.dtype("x"), large.dtype("y")) == (np.uint8, np.int8)
    assert small.outputs["y"].quantization.scale == large.outputs["y"].quantization.scale
    np.save(tmp_path / "x.npy", rand(8, 3, 5, 5))
    refused(IMAGES, *flags, *flags_for(SIDES), match=r"signature 'large': the samples for 'x' are")


def test_the_summary_and_the_report_tell_of_each(tmp_path):
    file = convert(IMAGES, *flags_for(SIDES), "--report", tmp_path / "report.json")
    assert "signature large:\n    input   x: float32 [2,3,16,12]" in file.stdout + file.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    shapes = [one["inputs"][0]["shape"] for one in report["result"]["signatures"]]
    assert shapes == [[1, 3, 4, 6], [2, 3, 16, 12]]
    assert len(report["nodes"]) == 4 and report["nodes"][0]["builtins"].count("CONV_2D") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("a:length=1 a:length=2", "two signatures are named 'a'"),
        ("a:length=1 b:lenght=2", "signature 'b': .*no dimension or input 'lenght'.*length"),
        ("a:length=1,length=2", "'length' is given twice"),
        ("a:length=1x2", "'length' takes one size"),
        ("a:ids=4", "'ids' has 2 axes, not 1"),
        ("a:length=4 --shape=ids:1,8", "axis 1 of 'ids' is pinned to 8, and by length to 4"),
        ("a:batch=4 --dim=B=1", "axis 0 of 'ids' is pinned to 1, and by batch to 4"),
        ("a:batch=4 --shape=ids:1,8", "axis 0 of 'ids' is pinned to 1, and by batch to 4"),
        ("a b --target=micro", "runs one signature only"),
        ("a b --runtime-version=2.6", "2.7 or later"),
        ("a --kv-cache=8", "takes no --signature"),
    ],
)
def test_refusals(flags, message):
    given = [word if word[0] == "-" else f"--signature={word}" for word in flags.split()]
    refused(ENCODER, *given, match=message)


def test_a_refusal_names_the_signature():
    text = "(float[N] x, float[N] z) => (a, b) { a = Reshape(x, pairs)  b = Reshape(z, pairs) }"
    case, sizes = model(text, pairs=[-1, 2]), {"even": {"N": 4}, "odd": {"N": 3}}
    message = r"node 'a' \(Reshape\): signature 'odd': .*\(and 1 more: 'b'\)"
    refused(case, *flags_for(sizes), match=message)


def test_a_fallback_names_the_signature():
    case = model(
        """(float[N,8] x, bool c) => (y) { r = Relu(x)
            y = If<then_branch=a() => (p) { p = Tanh(r) }, else_branch=b() => (q) { q = Exp(r) }>(c) }"""
    )
    file = convert(case, "--target=gpu", *flags_for({"one": {"N": 1}, "two": {"N": 2}}))
    for name in ("one", "two"):
        file.assert_warns(rf"node 'y' \(If\): signature '{name}': .* runs on the CPU")
        file.assert_warns(f"signature '{name}': --outputs .* ends the model")


def test_growth_is_put_down_to_the_signatures():
    case = model("(float[N,8] x) => (y) { r = Tanh(x)  y = MatMul(r, w) }", w=rand(8, 8))
    file = convert(case, *flags_for({f"n{n}": {"N": n} for n in range(1, 60)}))
    file.assert_warns("mostly because each signature has")


@pytest.mark.parametrize("text", [":length=1", "a:length", "a:=1", "a:b=1=2", "a:length=-2"])
def test_wrong_usage(text):
    done = run("model.onnx", "--signature", text)
    assert done.returncode == 2 and "--signature takes" in done.stderr
