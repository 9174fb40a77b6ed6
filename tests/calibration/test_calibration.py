"""Quantizing float models."""

import json
import runpy

import numpy as np
import pytest
from PIL import Image

from harness import (
    ROOT,
    Builder,
    check,
    convert,
    model,
    rand,
    reference,
    refused,
    run,
    run_litert,
    run_micro,
    single,
)

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
INT8 = ("--quantize", "int8", "--calibration")


def network(batch=1):
    g = Builder()
    x = g.Relu(
        g.Conv(
            g.input("x", [batch, 3, 16, 16]),
            rand(32, 3, 3, 3) / 3,
            rand(32),
            pads=[1] * 4,
            name="stem",
        )
    )
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = g.HardSwish(g.Conv(x, rand(32, 1, 3, 3) / 2, group=32, pads=[1] * 4))
    y = g.Concat(g.Add(x, y), g.AveragePool(y, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    y = g.Conv(g.Resize(y, None, [1.0, 1, 2, 2], mode="linear"), rand(128, 32, 3, 3) / 16, group=2)
    y = g.ConvTranspose(g.Sigmoid(y), rand(128, 8, 2, 2) / 8, strides=[2, 2])
    return g.model(g.Gemm(g.Flatten(g.GlobalMaxPool(y)), rand(8, 40)))


def saved(path, *arrays, **named):
    {".npy": np.save, ".npz": np.savez}[path.suffix](path, *arrays, **named)
    return path


@pytest.fixture
def samples(tmp_path):
    return saved(tmp_path / "samples.npz", x=rand(24, 3, 16, 16))


def sqnr(file, case, feed, **options):
    (actual,), (expected,) = (
        run_litert(file, feed, **options).values(),
        reference(case, feed).values(),
    )
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


@pytest.mark.parametrize(
    ("mode", "least_db", "share"),
    [("float16", 60, 0.55), ("dynamic", 35, 0.33), ("int8", 28, 0.36), ("int16x8", 35, 0.38)],
)
@pytest.mark.parametrize("xnnpack", [False, True])
def test_each_mode_is_smaller_and_close(mode, least_db, share, xnnpack, samples):
    case = network()
    file = convert(case, "--quantize", mode, *["--calibration", samples] * mode.startswith("int"))
    assert sqnr(file, case, {"x": rand(1, 3, 16, 16)}, xnnpack=xnnpack) > least_db
    assert len(file.data) < share * len(convert(case).data)
    assert mode != "int8" or file.float_ops == {"DEQUANTIZE": 1}


@pytest.mark.parametrize("method", ["min-max", "percentile", "least-error"])
def test_methods_with_an_open_batch(method, samples):
    file = convert(network("N"), *INT8, samples, "--calibration-method", method)
    assert sqnr(file, network("N"), {"x": rand(3, 3, 16, 16)}) > 28


def test_the_measured_ranges_are_those_of_onnx_runtime(samples, tmp_path):
    case = network("N")
    convert(case, *INT8, samples, "--save-calibration", tmp_path / "s.json")
    tensors = json.loads((tmp_path / "s.json").read_text())["tensors"]
    names = [name for node in case.proto.graph.node[:-1] for name in node.output if name in tensors]
    for name in names:
        case.proto.graph.output.add(name=name)
    assert len(names) >= 10
    for name, values in reference(case, dict(np.load(samples))).items():
        found = [tensors[name]["min"], tensors[name]["max"]]
        np.testing.assert_allclose(found, [values.min(), values.max()], atol=1e-4, err_msg=name)


def test_every_form_of_the_same_data_gives_the_same_file(samples, tmp_path):
    x, statistics = np.load(samples)["x"], tmp_path / "saved.json"
    expected = convert(network(), *INT8, samples, "--save-calibration", statistics).data
    np.savez_compressed(tmp_path / "small.npz", labels=np.arange(3), x=x)
    windows = tmp_path / "windows.json"
    windows.write_text(
        json.dumps(json.loads(statistics.read_text()), indent=1), "utf-8-sig", newline="\r\n"
    )
    forms = [saved(tmp_path / "a.npy", x), saved(tmp_path / "b.npz", x[:, None].astype("f8"))]
    for path in [*forms, tmp_path / "small.npz", statistics, windows]:
        assert convert(network(), *INT8, path).data == expected, path
    refused(DIGITS, *INT8, statistics, match="another model")


def test_statistics_of_version_1_keep_working(tmp_path):
    ranges = {
        "image": (0, 1),
        "active": (0, 6),
        "pooled": (0, 6),
        "flat": (0, 6),
        "scores": (-16, 16),
    }
    tensors = {name: {"min": low, "max": high} for name, (low, high) in ranges.items()}
    (tmp_path / "s.json").write_text(json.dumps({"schema_version": 1, "tensors": tensors}))
    file = convert(DIGITS, *INT8, tmp_path / "s.json")
    file.assert_warns("ranges are estimated")
    assert file.float_ops == {"DEQUANTIZE": 1}
    assert sqnr(file, DIGITS, {"image": rand(1, 1, 8, 8, low=0)}) > 20


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"schema_version": 1,}', "not valid JSON"),
        ('{"schema_version": 2}', "schema_version"),
        ('{"schema_version": 1, "tensors": {"a": {"min": "0", "max": 1}}}', 'entry "a" needs'),
    ],
)
def test_damaged_statistics_name_the_cause(text, cause, tmp_path):
    (tmp_path / "s.json").write_text(text)
    refused(DIGITS, *INT8, tmp_path / "s.json", match=cause)


def test_a_folder_of_images(tmp_path):
    pixels = rand(5, 16, 16, 3, dtype=np.uint8)
    for k, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{k}.PNG")
    x = (pixels.astype("f4") - np.float32([120, 110, 100])) / np.float32(60)
    arrays = convert(network(), *INT8, saved(tmp_path / "x.npy", x.transpose(0, 3, 1, 2).copy()))
    assert (
        convert(network(), *INT8, tmp_path, "--mean", "120, 110, 100", "--std", 60).data
        == arrays.data
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (rand(4, 3, 16, 15), r"are \[1,3,16,15\], but the input is \[1,3,16,16\]"),
        (rand(4, 16, 16, 3), "channels first"),
        (rand(4, 3, 16, 16, dtype=np.uint8), "are uint8, but the input is float32"),
        (np.full((2, 3, 16, 16), np.nan, "f4"), "NaN"),
        (np.zeros((0, 3, 16, 16), "f4"), "no samples"),
        (np.array(["a"]), "no plain"),
    ],
)
def test_bad_samples_name_the_cause(data, cause, tmp_path):
    refused(network(), *INT8, saved(tmp_path / "bad.npy", data), match=cause)


def test_missing_or_cut_samples(samples):
    refused(network(), "--quantize", "int8", match="--calibration")
    samples.write_bytes(samples.read_bytes()[:-40])
    refused(network(), *INT8, samples, match="cut off")
    assert run(DIGITS, "--calibration", samples).returncode == 2


def test_digits_lose_at_most_half_a_percent(tmp_path):
    digits = runpy.run_path(DIGITS.with_name("train.py"))["digits"]
    images, labels = digits(held_out=True)
    file = convert(
        DIGITS,
        *INT8,
        saved(tmp_path / "s.npy", digits(held_out=False)[0][:200]),
        "--target",
        "micro",
    )

    def accuracy(runtime, converted):
        answers = [runtime(converted, {"image": x[None]})["probabilities"].argmax() for x in images]
        return np.mean(answers == labels)

    before = accuracy(run_litert, convert(DIGITS))
    assert before > 0.97
    assert accuracy(run_litert, file) >= before - 0.005
    assert accuracy(lambda *arguments: run_micro(*arguments, 1 << 16), file) >= before - 0.005


def test_keep_float(samples):
    assert convert(network(), *INT8, samples, "--keep-float", "stem,Sigmoid").float_ops.keys() >= {
        "CONV_2D",
        "LOGISTIC",
    }
    refused(network(), *INT8, samples, "--keep-float", "stme", match="nearest: 'stem'")


def test_nothing_is_rounded_for_a_join_that_is_kept_float(tmp_path):
    text = "(float[2,4] x) => (y) { a = Exp(x)  b = Reshape(a, shape)  y = Concat<axis=0>(b, b) }"
    data = saved(tmp_path / "x.npy", rand(8, 2, 4))
    file = convert(model(text, shape=[8]), *INT8, data, "--keep-float", "Exp,Concat")
    assert "QUANTIZE" not in file.ops


def test_16_bit_activations_run_in_tflite_micro(tmp_path):
    case = single("Conv", rand(1, 3, 8, 8), rand(4, 3, 3, 3), rand(4))
    data = saved(tmp_path / "x.npy", rand(8, 3, 8, 8))
    check(case, "--quantize", "int16x8", "--calibration", data, "--target", "micro", atol=0.05)


def test_normalizations_stay_float_unless_all_must_be_integer(tmp_path):
    case, data = (
        single("LayerNormalization", rand(1, 64), rand(64)),
        saved(tmp_path / "x.npy", rand(50, 64)),
    )
    assert convert(case, *INT8, data).float_ops["MEAN"] == 2
    file = convert(case, *INT8, data, "--integer-only")
    assert file.float_ops == {"DEQUANTIZE": 1}
    assert sqnr(file, case, {"x": rand(50, 64)[:1]}) > 25


def test_integer_outputs_of_mixed_ranges_warn_and_can_be_split(tmp_path):
    case = model(
        "(float[1,8] x) => (y) { b = Mul(x, k)  s = Sigmoid(x)  y = Concat<axis=1>(b, s) }", k=640.0
    )
    data, x = saved(tmp_path / "x.npy", rand(50, 8)), rand(1, 8) * 0.9
    flags = (*INT8, data, "--integer-only")
    convert(case, *flags).assert_warns("--split-outputs")
    scores = run_litert(convert(case, *flags, "--split-outputs"), {"x": x})["y_1"]
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-x)), atol=0.01)


def test_raw_pixels_go_straight_in(tmp_path):
    case = single("Conv", rand(1, 3, 8, 8), rand(4, 3, 3, 3), rand(4), pads=[1] * 4)
    pixels, mean = rand(30, 3, 8, 8, dtype=np.uint8), np.float32([120, 110, 100])[:, None, None]
    (expected,) = reference(case, {"x": (pixels[:1] - mean) / 58}).values()
    flags = ["--mean", "120,110,100", "--std", 58, "--fold-normalization"]
    (exact,) = run_litert(convert(case, *flags), {"x": pixels[:1].astype("f4")}).values()
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    file = convert(
        case,
        *flags,
        *INT8,
        saved(tmp_path / "x.npy", pixels),
        "--input-type",
        "uint8",
        "--input-scale",
        "1,0",
    )
    assert "x: uint8 [1,3,8,8], scale 1, zero point 0" in file.stdout
    np.testing.assert_allclose(*run_litert(file, {"x": pixels[:1]}).values(), expected, atol=0.25)


def test_a_state_is_fed_back_and_has_one_scale(tmp_path):
    case = model(
        "(float[1,4] x, float[1,4] h) => (y, next) { a = Mul(h, k)  next = Add(a, x)  y = Tanh(next) }",
        k=0.9,
    )
    data = saved(tmp_path / "x.npz", x=np.tile(np.float32([1, 1, 1, 0.5]), (60, 1)))
    file = convert(
        case, *INT8, data, "--state", "h=next", "--input-type", "int8", "--output-type", "int8"
    )
    ends = [file.inputs["h"].quantization, file.outputs["next"].quantization]
    assert len({(end.scale[0], end.zeroPoint[0]) for end in ends}) == 1
    assert ends[0].scale[0] == pytest.approx(10 / 255, rel=0.05)  # The sum of the series.


def test_an_embedding_table_shrinks():
    case = model("(int64[5] x) => (y) { y = Gather(table, x) }", table=rand(300, 64))
    file = convert(case, "--quantize", "dynamic")
    assert len(file.data) < 0.3 * 300 * 64 * 4
    assert sqnr(file, case, {"x": np.int64([0, 7, 299, -1, 7])}) > 44


def test_calibration_runs_through_a_loop(tmp_path):
    case = single("GRU", rand(12, 1, 5), rand(1, 12, 5), rand(1, 12, 4), hidden_size=4)
    file = convert(case, *INT8, saved(tmp_path / "x.npy", rand(20, 12, 1, 5)))
    assert "FULLY_CONNECTED" not in file.float_ops and file.ops["WHILE"] == 1
    assert sqnr(file, case, case.feed()) > 25


@pytest.mark.parametrize("mode", ["float16", "dynamic"])
def test_a_misspelt_name_to_keep_float_is_refused(mode):
    case = single("MatMul", rand(2, 64), rand(64, 64))
    refused(case, "--quantize", mode, "--keep-float", "MatMull", match="'MatMull'.*invalid_option")
    assert check(case, "--quantize", mode, "--keep-float", "MatMul").ops == {"FULLY_CONNECTED": 1}
