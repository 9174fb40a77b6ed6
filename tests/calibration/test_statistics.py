"""Saved statistics hold only for the model and the flags that made them."""

import json

import numpy as np
import onnx
import pytest

from harness import ROOT, convert, model, rand, refused, single
from harness.micro import int8_flags, recurrent

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
INT8 = ("--quantize", "int8", "--calibration")
PIXELS = rand(6, 8, 8, 3, dtype=np.uint8)
X = PIXELS.transpose(0, 3, 1, 2).astype("f4", order="C")


def network(batch=1):
    return single("Conv", rand(batch, 3, 8, 8), rand(4, 3, 3, 3))


FOLDED = "--fold-normalization --mean 5 --std 58"


@pytest.mark.parametrize(
    ("saved", "used", "message"),
    [
        (FOLDED, "", "with --fold-normalization --mean 5 for 'x'"),
        ("", FOLDED, "without --fold-normalization --mean 5 for 'x'"),
        (FOLDED, FOLDED + ",58,59", "with --fold-normalization --std 58 for 'x'"),
        ("--value k:2", "--value k:3", "with --value 2 for 'k'"),
        ("", "--state h=next", "without --state for 'h'"),
        (FOLDED, FOLDED + ",58,58", None),
        ("--value k:0.1 --state h=next", "--state h=next --value k:0.1", None),
        ("", "--fold-normalization --mean 0 --std 1", None),
    ],
)
def test_statistics_hold_only_under_the_flags_that_made_them(saved, used, message, tmp_path):
    text = """(float[1,3,8,8] x, float k, float[1,2] h) => (y, next) {
        a = Conv(x, w)  y = Mul(a, k)  next = Sigmoid(h) }"""
    case, path = model(text, w=rand(4, 3, 3, 3)), tmp_path / "s.json"
    np.savez(tmp_path / "s.npz", x=X, k=rand(6), h=rand(6, 2))
    file = convert(case, *INT8, tmp_path / "s.npz", "--save-calibration", path, *saved.split())
    if message:
        refused(case, *INT8, path, *used.split(), match=f"the statistics were made {message}")
    else:
        again = convert(case, *INT8, path, *used.split())
        assert not again.warnings and (again.data == file.data or "--value" not in saved)


def test_statistics_hold_only_for_the_weights_that_made_them(tmp_path):
    np.save(tmp_path / "x.npy", X)
    path = tmp_path / "s.json"
    convert(network(), *INT8, tmp_path / "x.npy", "--save-calibration", path)
    retrained = single("Conv", rand(1, 3, 8, 8), rand(4, 3, 3, 3) * 2)
    refused(retrained, *INT8, path, match="other weights")
    assert not convert(network(4), *INT8, path, "--target", "micro").warnings
    onnx.save(network().proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert not convert(tmp_path / "m.onnx", *INT8, path).warnings


def test_a_stored_state_of_zeros_may_have_another_batch(tmp_path):
    def exported(batch):
        text = f"(float[{batch},3,8,8] x) => (y) {{ a = Concat<axis=1>(x, h)  y = Tanh(a) }}"
        return model(text, h=np.zeros((batch, 1, 8, 8), np.float32))

    np.save(tmp_path / "x.npy", X)
    convert(exported(1), *INT8, tmp_path / "x.npy", "--save-calibration", tmp_path / "s.json")
    assert not convert(exported(4), *INT8, tmp_path / "s.json").warnings


def test_weights_in_a_constant_node_count_too(tmp_path):
    def scaled(factor):
        constant = f"k = Constant<value = float[1] {{{factor}}}>()"
        return model(f"(float[1,3,8,8] x) => (y) {{ {constant}  y = Mul(x, k) }}")

    np.save(tmp_path / "x.npy", X)
    convert(scaled(2), *INT8, tmp_path / "x.npy", "--save-calibration", tmp_path / "s.json")
    refused(scaled(3), *INT8, tmp_path / "s.json", match="other weights")


@pytest.mark.parametrize(
    ("pooling", "flags", "is_refused"),
    [
        ("c = ReduceSum(b, time)", "--dim T=100", True),
        ("c = ReduceSum(b, time)", "--dim T=100 --target micro", True),
        ("c = ReduceSum(b, time)", "--dim T=2", True),
        ("c = CumSum(b, one)", "--dim T=100", True),
        ("c = ReduceSum(b, time)", "--dim T=10 --batch 4", False),
        ("c = ReduceSum(b, time)", "--dim T=11", False),
        ("c = ReduceSum(b, last)", "--dim T=100", False),
        ("c = ReduceMean(b, time)", "--dim T=100", False),
        ("p = Softmax<axis=1>(b)  q = Mul(p, b)  c = ReduceSum(q, time)", "--dim T=100", False),
    ],
)
def test_statistics_hold_for_other_sizes_unless_a_sum_changes(pooling, flags, is_refused, tmp_path):
    text = f"(float[1,T,8] x) => (y) {{ a = MatMul(x, w)  b = Relu(a)  {pooling}  y = Tanh(c) }}"
    case, path = model(text, w=rand(8, 8), time=[1], last=[2], one=1), tmp_path / "s.json"
    np.save(tmp_path / "x.npy", rand(4, 10, 8))
    convert(case, *INT8, tmp_path / "x.npy", "--dim", "T=10", "--save-calibration", path)
    if is_refused:
        refused(case, *INT8, path, *flags.split(), match="made with 10 terms in the sum 'c'")
    else:
        convert(case, *INT8, path, *flags.split())


def test_the_range_of_a_layer_with_weights_is_never_estimated(tmp_path):
    saved = json.loads((ROOT / "tests" / "released" / "digits_statistics.json").read_text())
    del saved["tensors"]["pooled"]
    (tmp_path / "s.json").write_text(json.dumps(saved))
    convert(DIGITS, *INT8, tmp_path / "s.json").assert_warns("1 of 7 tensors")
    del saved["tensors"]["scores"]
    (tmp_path / "s.json").write_text(json.dumps(saved))
    refused(DIGITS, *INT8, tmp_path / "s.json", match="nothing on 'scores'")


def test_statistics_that_do_not_say_how_they_were_made_never_come_to(tmp_path):
    old = ROOT / "tests" / "released" / "digits_statistics.json"
    assert not convert(DIGITS, *INT8, old, "--save-calibration", tmp_path / "s.json").warnings
    assert "made_under" not in json.loads((tmp_path / "s.json").read_text())


@pytest.mark.parametrize(("steps", "size"), [(4, 200), (8, 16), (9, 16)])
@pytest.mark.parametrize(("saved", "used"), [("litert", "micro"), ("micro", "litert")])
def test_a_loop_never_takes_the_ranges_of_unrolled_steps(steps, size, saved, used, tmp_path):
    case, path = recurrent("GRU", steps, size), tmp_path / "s.json"
    file = convert(case, "--target", saved, *int8_flags(case, tmp_path), "--save-calibration", path)
    assert convert(case, "--target", saved, *INT8, path).data == file.data
    if steps > 8:
        assert "WHILE" in convert(case, "--target", used, *INT8, path).ops
    elif saved == "litert":
        assert "WHILE" not in convert(case, "--target", used, *INT8, path).ops
    else:
        refused(case, "--target", used, *INT8, path, match="unrolled steps|another model")
