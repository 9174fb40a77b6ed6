"""A few of ONNX's own tests for each operator, in the runtimes beside LiteRT's interpreter."""

import pytest

from harness import ROOT, Case, Converted, backend, convert, reference
from harness.command import attempt
from harness.compare import assert_outputs, judge
from harness.runtimes import run_compiled, run_on_arm

pytestmark = pytest.mark.full


def converted(exam, *flags):
    """None if it is refused."""
    process, data = attempt(exam.case, [*exam.pins, *flags])
    assert process.returncode == (1 if data is None else 0), process.stderr
    return data and Converted(data, process)


def assert_right(exam, file, outputs, runtime):
    expected = dict(zip(file.outputs, exam.outputs, strict=True))
    assert_outputs(file, outputs, expected, runtime, False, exam.tolerance)


@pytest.mark.parametrize("name", backend.names_by_operator(most=3))
def test_it_is_right_or_refused_on_the_gpu(name):
    exam, flags = backend.exam(name, frozen=True), ["--target", "gpu"]
    if file := converted(exam, *flags):
        judge(file, exam.case, flags, expected=exam.outputs, **exam.tolerance)
        assert file.is_whole_on_gpu or any("runs_on_cpu" in line for line in file.warnings)


@pytest.mark.parametrize("name", backend.names_by_operator(most=2))
def test_it_is_right_or_refused_as_a_compiled_model(name):
    exam = backend.exam(name, frozen=True)
    file = converted(exam)
    if file and all(-1 not in file.shape(output) for output in file.outputs):
        assert_right(exam, file, run_compiled(file, exam.case.samples), "CompiledModel")


def test_they_are_right_on_arm():
    exams = [backend.exam(name, frozen=True) for name in backend.names_by_operator(most=2)]
    pairs = [(exam, file) for exam in exams if (file := converted(exam))]
    assert len(pairs) > 0.9 * len(exams)
    answers = run_on_arm([(file, exam.case.samples) for exam, file in pairs])
    for (exam, file), runs in zip(pairs, answers, strict=True):
        for outputs in runs:
            assert_right(exam, file, outputs, "LiteRT on Arm")


def test_half_precision_on_arm():
    digits = Case.of(ROOT / "examples" / "digits" / "digits.onnx")
    feed = digits.feed()
    jobs = [(convert(digits, *flags), feed) for flags in ([], ["--allow-float16"])]
    (exact,) = reference(digits, feed).values()
    whole, half = (abs(run[-1]["probabilities"] - exact).max() for run in run_on_arm(jobs))
    assert whole < 2e-6 < half < 2e-2
