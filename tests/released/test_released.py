"""Files that users stored with an earlier release."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, Case, convert, reference, run_litert

pytestmark = pytest.mark.full
HERE = Path(__file__).parent
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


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
