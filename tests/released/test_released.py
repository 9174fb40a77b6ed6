"""What users wrote and stored with release 0.1.0. Its manual runs in docs/test_samples.py."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, Case, TfliteFile, convert, rand, reference, run_litert, single
from harness.compare import judge

pytestmark = pytest.mark.full
HERE = Path(__file__).parent
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
HEADERS = "allocator calibration calibration_json convert diagnostic element_type extend onnx2lite options report result selection sink version view ops/all passes/all"


def converted_by(example, case, folder):
    compiler = ["g++", "-std=c++17", "-Wall", "-Werror", f"-I{ROOT / 'include'}"]
    subprocess.run([*compiler, HERE / f"{example}.cpp"], cwd=folder, check=True)
    (folder / "model.onnx").write_bytes(case.proto.SerializeToString())
    subprocess.run(["./a.out", "model.onnx", "out"], cwd=folder, check=True)
    return TfliteFile((folder / "out").read_bytes())


@pytest.mark.parametrize("example", ["minimal", "few_operators"])
def test_the_examples(example, tmp_path):
    case = Case.of(DIGITS)
    judge(converted_by(example, case, tmp_path), case, [])


def test_the_example_of_an_operator_and_a_pass(tmp_path):
    x = rand(2, 5)
    case = single("com.example.Snake", x, alpha=2.0)
    file = converted_by("own_operator", case, tmp_path)
    judge(file, case, [], expected=[x + np.sin(2 * x) ** 2 / 2])
    assert "SQUARE" not in file.ops


@pytest.mark.parametrize("header", HEADERS.split())
def test_the_headers_are_where_they_were(header):
    assert (ROOT / "include" / "onnx2lite" / f"{header}.hpp").is_file()


def test_saved_statistics_load_whole(tmp_path):
    subprocess.run([sys.executable, DIGITS.with_name("train.py"), tmp_path / "s.npz"], check=True)
    file = convert(DIGITS, "--quantize", "int8", "--calibration", HERE / "digits_statistics.json")
    assert not file.warnings
    assert set(file.float_ops) == {"DEQUANTIZE"}
    for image in np.load(tmp_path / "s.npz")["image"][:20]:
        feed = {"image": image[None]}
        (actual,), (expected,) = (
            run_litert(file, feed).values(),
            reference(Case.of(DIGITS), feed).values(),
        )
        np.testing.assert_allclose(actual, expected, atol=0.1)
