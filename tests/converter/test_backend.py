"""ONNX's backend tests, with their inputs as initializers and as published."""

import re
from pathlib import Path

import pytest

from harness import check, reference, refused
from harness.corpus import backend_tests

TESTS = backend_tests()
_LINES = Path(__file__).with_name("expected_refusals.txt").read_text().splitlines()
REFUSALS = {line.split()[0] for line in _LINES if line and line[0] != "#"}
# The published outputs of these are random, or contradict the specification's text.
NO_TRUE_OUTPUTS = "bernoulli|random_?(uniform|normal)|maxunpool_export_with_output_shape|qlinearmatmul_.D_int8|downsample_scales_.*_align_corners"


# ONNX Runtime is the judge here: the published output divides by cells beyond the padding.
WRONGLY_PUBLISHED = {"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@pytest.mark.parametrize("form", ["frozen", "live"])
@pytest.mark.parametrize("name", [name for name in TESTS if not re.search(NO_TRUE_OUTPUTS, name)])
def test_backend_case(name, form):
    case, outputs = TESTS[name].case(form == "frozen")
    pins = [f"--shape={n}:{','.join(map(str, v.shape))}" for n, v in case.samples.items()]
    if {name, f"{name}/{form}"} & REFUSALS:
        refused(case, *pins, match=r"node '.*' \(\w+\): ")  # One that converts must leave the list.
        return
    if name in WRONGLY_PUBLISHED:
        outputs = list(reference(case, case.samples).values())
    is_half = any(array.dtype == "float16" for array in outputs)
    atol = 1e-3 if is_half else 1e-5
    if re.search("dft|stft", name):  # Large terms cancel to zero.
        atol += 2e-6 * abs(outputs[0]).max()
    steps = int(bool(re.search("quantize|qlinear", name)))
    check(case, *pins, expected=outputs, rtol=1e-2 if is_half else 1e-3, atol=atol, steps=steps)


def test_refusals_name_real_cases():
    assert {entry.split("/")[0] for entry in REFUSALS} <= set(TESTS)
