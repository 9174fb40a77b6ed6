"""ONNX's backend tests, made ready to judge."""

import re
from dataclasses import dataclass

from .corpus import backend_tests
from .models import Case
from .reference import reference

# The published outputs of these are random, or contradict the specification's text.
NO_TRUE_OUTPUTS = "bernoulli|random_?(uniform|normal)|maxunpool_export_with_output_shape|qlinearmatmul_.D_int8|downsample_scales_.*_align_corners"


# ONNX Runtime is the judge here: the published output divides by cells beyond the padding.
WRONGLY_PUBLISHED = {"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@dataclass
class Exam:
    case: Case
    pins: list
    outputs: list
    tolerance: dict


def names():
    return [name for name in backend_tests() if not re.search(NO_TRUE_OUTPUTS, name)]


def names_by_operator(most):
    """For each operator, up to so many of the tests that hold nothing else, evenly spread."""
    groups = {}
    for name in names():
        first, *others = backend_tests()[name].proto.graph.node
        if not others:
            groups.setdefault(first.op_type, []).append(name)
    return [name for group in groups.values() for name in group[:: -(-len(group) // most)]]


def exam(name, frozen):
    case, outputs = backend_tests()[name].case(frozen)
    pins = [f"--shape={n}:{','.join(map(str, v.shape))}" for n, v in case.samples.items()]
    if name in WRONGLY_PUBLISHED:
        outputs = list(reference(case, case.samples).values())
    is_half = any(array.dtype == "float16" for array in outputs)
    atol = 1e-3 if is_half else 1e-5
    if re.search("dft|stft", name):  # Large terms cancel to zero.
        atol += 2e-6 * abs(outputs[0]).max()
    steps = int(bool(re.search("quantize|qlinear", name)))
    return Exam(
        case, pins, outputs, {"rtol": 1e-2 if is_half else 1e-3, "atol": atol, "steps": steps}
    )
