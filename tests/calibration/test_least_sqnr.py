"""With samples, every output gets 15 dB or the conversion is refused."""

import json
import re

import numpy as np
import pytest

from harness import Builder, convert, model, rand, reference, refused, run_litert, run_micro

SAMPLES = rand(16, 8, 16)
GAINS = np.geomspace(1, 300, 16, dtype="f4")


@pytest.fixture
def int8(tmp_path):
    np.save(tmp_path / "x.npy", SAMPLES)
    return "--quantize", "int8", "--calibration", tmp_path / "x.npy"


def sqnr(file, case, part=..., runtime=run_litert):
    actual = np.float64([[*runtime(file, {"x": x}).values()][0][part] for x in SAMPLES])
    expected = np.float64([[*reference(case, {"x": x}).values()][0][part] for x in SAMPLES])
    return 10 * np.log10(np.sum(expected**2) / (np.sum((actual - expected) ** 2) + 1e-30))


def kept(file):
    return re.search("kept in higher precision, [^:]*: (.*)", file.stdout)[1].split(", ")


def chain(length, uneven, gains=GAINS):
    """Dense layers. Those in `uneven` give channels of very different sizes to the next."""
    g, divisors = Builder(), np.float32(1)
    x = g.input("x", [8, 16])
    for i in range(length):
        weights = np.float32(np.linalg.qr(rand(16, 16, seed=i))[0]) / divisors
        divisors = gains[:, None] if i in uneven else np.float32(1)
        x = g.MatMul(x, weights * divisors.T, name=f"layer{i}")
        x = g.Abs(x, name=f"abs{i}") if i in uneven else g.Clip(x, np.float32(-9), np.float32(9))
    return g.model(x)


@pytest.mark.parametrize(
    ("flags", "runtime"),
    [((), run_litert), (("--target", "micro"), run_micro), (("--integer-only",), run_litert)],
)
def test_a_ruined_model_keeps_a_few_layers_in_higher_precision(flags, runtime, int8, tmp_path):
    case, saved = chain(6, [2]), tmp_path / "s.json"
    file = convert(case, *int8, *flags, "--save-calibration", saved)
    assert not file.warnings and sqnr(file, case, runtime=runtime) > 15
    assert "layer2" in kept(file) and not {"layer0", "layer5"} & set(kept(file))
    assert convert(case, "--quantize", "int8", "--calibration", saved, *flags).data == file.data


def test_a_target_of_zero_takes_whatever_comes(int8):
    case = chain(3, [1])
    file = convert(case, *int8, "--target-sqnr", 0)
    file.assert_warns("low_accuracy")
    assert "higher precision" not in file.stdout and sqnr(file, case) < 15


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (("--integer-only",), "Without --integer-only"),
        (("--target", "ethos-u"), "With --target-sqnr 15, layers may stay float"),
    ],
)
def test_it_is_refused_where_floats_cannot_run(flags, advice, int8):
    case = chain(3, [1], GAINS**4)
    refused(case, *int8, *flags, match=f"15 dB is out of reach.*{advice}.*--target-sqnr 0")


def test_16_bits_are_held_to_it_too(int8):
    case = chain(3, [1], GAINS**4)
    assert sqnr(convert(case, *int8[2:], "--quantize", "int16x8"), case) > 15


@pytest.mark.parametrize("target", ["litert", "micro"])
@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_such_layers_may_lie_at_an_integer_interface(kind, target, int8, tmp_path):
    flags = "--input-type", kind, "--output-type", kind, "--target", target
    file = convert(chain(2, [0]), *int8, *flags, "--report", tmp_path / "r.json")
    result = json.loads((tmp_path / "r.json").read_text())["result"]
    assert [port["type"] for port in result["inputs"] + result["outputs"]] == [kind, kind]
    assert result["outputs"][0]["sqnr_db"] > 15 and "layer0" in kept(file)


def test_a_log_softmax_reaches_below_what_int8_holds(int8):
    text = "(float[8,16] x) => (y) { [dense] s = MatMul(x, w)  [last] y = LogSoftmax(s) }"
    case = model(text, w=rand(16, 32) * 20)
    file = convert(case, *int8)
    assert kept(file) == ["last"] and sqnr(file, case) > 25


def test_a_node_is_raised_with_the_layer_that_it_reads(int8):
    """The other head lies between the two in the order of the nodes."""
    text = """(float[8,16] x) => (y, z) { [head] a = Gemm(x, v, b)  [other] z = MatMul(x, w)
      [tiny] y = Sigmoid(a) }"""
    case = model(text, v=rand(16, 8) / 8, b=np.float32([-9] * 8), w=rand(16, 64, seed=1))
    assert kept(convert(case, *int8)) == ["head", "tiny"]


def detector(end="y = Identity(j)"):
    """The boxes are far larger than the scores."""
    text = f"""(float[8,16] x) => (y) {{ b = MatMul(x, v)  l = MatMul(x, w)  s = Exp(l)
      j = Concat<axis=1>(b, s)  {end} }}"""
    return model(text, v=rand(16, 4) * 60, w=rand(16, 4, seed=1) / 4, flat=np.int64([-1]))


@pytest.mark.parametrize(
    ("end", "scores"),
    [
        ("y = Identity(j)", np.s_[:, 4:]),
        ("t = Transpose(j)  y = Reshape(t, flat)", np.s_[32:]),
    ],
)
def test_each_operand_of_the_last_join_counts_for_itself(end, scores, int8):
    case, flags = detector(end), (*int8, "--integer-only")
    ruined = convert(case, *flags, "--target-sqnr", 0)
    ruined.assert_warns("part 2 of the concatenated output 'y' has an SQNR")
    assert sqnr(ruined, case, scores) < 15 < sqnr(ruined, case)
    assert sqnr(convert(case, *flags), case, scores) > 15


def test_one_scale_for_such_parts_is_refused(int8):
    refused(detector(), *int8, "--output-type", "int8", match="part 2 of .*--split-outputs")


def test_a_few_trials_find_the_uneven_layers_among_many(int8):
    file = convert(chain(70, [11, 50]), *int8)
    layers = [name for name in kept(file) if name.startswith("layer")]
    assert {"layer11", "layer50"} <= set(layers) and len(layers) <= 8


@pytest.mark.parametrize("first", ["Relu(x)", "Concat<axis=0>(x, x)", "MatMul(x, w)"])
def test_the_rounding_of_an_input_counts_whatever_reads_it(first, int8):
    case = model(f"(float[8,16] x) => (y) {{ y = {first} }}", w=rand(16, 16))
    refused(case, *int8, "--input-type", "uint8", "--input-scale", "10,0", match="out of reach")
