"""Builds ONNX models, converts them with the built command and judges the result.

from harness import check, model, rand, refused

def test_convolution_needs_no_transpose():
    case = model("(float[N,3,8,8] x) => (y) { y = Conv(x, w) }", w=rand(4, 3, 3, 3))
    result = check(case, "--io-layout", "channels-last", dims={"N": [1, 3]})
    assert result.ops == {"CONV_2D": 1}
"""

from .command import COMMAND, ROOT, Converted, convert, refused, run
from .compare import assert_close, check
from .models import Builder, Case, live, model, rand, single
from .reference import reference
from .runtimes import run_litert, run_micro
from .tflite import TfliteFile

__all__ = [
    "COMMAND",
    "ROOT",
    "Builder",
    "Case",
    "Converted",
    "TfliteFile",
    "assert_close",
    "check",
    "convert",
    "live",
    "model",
    "rand",
    "reference",
    "refused",
    "run",
    "run_litert",
    "run_micro",
    "single",
]
