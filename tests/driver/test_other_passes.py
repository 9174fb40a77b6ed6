"""Lists of passes other than the command's, in a converter that has no exceptions."""

import subprocess

import numpy as np
import pytest

from harness import COMMAND, Case, live, model, rand, single
from harness.command import Converted, attempt
from harness.compare import judge
from harness.corpus import backend_tests

pytestmark = pytest.mark.full
CONVERTER = COMMAND.parent / "tests" / "converter"
# These are random, or test_onnx_suite.py has a tolerance or another judge for them.
INEXACT = [
    "bernoulli",
    "random",
    "quantize",
    "qlinear",
    "dft",
    "stft",
    "maxunpool",
    "align_corners",
    "large",
]


@pytest.fixture
def convert_with(tmp_path):
    """Gives the process, and the file or None."""

    def convert(passes, source, option="none"):
        data = source if isinstance(source, bytes) else Case.of(source).proto.SerializeToString()
        path, output = tmp_path / "model.onnx", tmp_path / "model.tflite"
        path.write_bytes(data)
        output.unlink(missing_ok=True)
        command = [CONVERTER, passes, option, path, output]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == (0 if output.exists() else 1), done.stderr
        return done, Converted(output.read_bytes(), done) if output.exists() else None

    return convert


def test_passes_run_by_stage_however_they_are_listed(convert_with):
    case = model("(float[4] x) => (y) { s = Mul(x, x)  y = Clip(s, a, b) }", a=0.0, b=6.0)
    _, file = convert_with("simplify-last", case)
    judge(file, case, [], inputs={"x": [5.0, -5, 1, 0]}, expected=[[6.0, 6, 1, 0]])


def test_a_join_that_micro_cannot_load_is_split_or_refused(convert_with):
    case = single("Concat", rand(1, 2), *(live(rand(1, 2, seed=k)) for k in range(11)), axis=1)
    done, file = convert_with("small", case, "micro")
    assert not file and "CONCATENATION takes at most 10 inputs, not 12" in done.stderr
    judge(convert_with("all", case, "micro")[1], case, ["--target", "micro"])


def test_a_form_that_micro_gets_wrong_is_replaced_or_refused(convert_with):
    case = single("MatMul", rand(2, 3, 2, 5, 4), live(rand(2, 3, 2, 4, 3)))
    done, file = convert_with("small", case, "micro")
    assert not file and "BATCH_MATMUL wrong; add passes::AvoidMicroFaults" in done.stderr
    judge(convert_with("all", case, "micro")[1], case, ["--target", "micro"])


def test_a_pass_that_takes_out_a_guard_of_the_gpu_gives_a_refusal(convert_with):
    case = model("(float[1,2,3,4] a) => (t, y) { t = Tanh(a)  y = Exp(t) }")
    done, file = convert_with("own-last", case, "gpu")
    assert not file and "add passes::AvoidGpuFaults, after any pass of your own" in done.stderr
    untouched = single("Exp", rand(2, 3))
    judge(convert_with("own-last", untouched, "gpu")[1], untouched, ["--target", "gpu"])


@pytest.mark.parametrize(
    ("option", "missing"),
    [
        ("float16", "QuantizeWeights"),
        ("int8", "FuseQuantized"),
        ("channels-last", "ChooseLayout"),
        ("no-group-conv", "SplitGroups"),
        ("normalization", "EditInterface"),
        ("output-type", "ConvertInterface"),
    ],
)
def test_an_option_without_its_pass_gives_a_warning(convert_with, option, missing):
    case = single("Relu", rand(1, 3, 2, 2))
    done, file = convert_with("none", case, option)
    assert f"without passes::{missing} [option_ignored]" in done.stderr
    judge(file, case, [])
    assert "option_ignored" not in convert_with("all", case, option)[0].stderr


@pytest.mark.parametrize("passes", ["none", "small"])
def test_missing_passes_give_a_refusal_or_a_right_file(convert_with, passes):
    names = [name for name in backend_tests() if not any(word in name for word in INEXACT)]
    written = 0
    for name in names[::9]:
        case, outputs = backend_tests()[name].case(frozen=True)
        file = convert_with(passes, case)[1]
        if file and all(array.dtype != np.float16 for array in outputs):
            judge(file, case, [], expected=outputs, rtol=1e-3)
            written += 1
    assert written > 80


def test_refusals_leave_by_longjmp_as_they_do_by_exception(convert_with):
    refusals = 0
    models = [test.case(frozen=False)[0].proto for test in list(backend_tests().values())[::4]]
    whole = [proto.SerializeToString() for proto in models]
    for data in whole + [data[: len(data) // 2] for data in whole[::10]]:
        process, expected = attempt(data, ["--target", "micro"])
        done, file = convert_with("all", data, "micro")
        assert (file and file.data) == expected
        if not file:
            assert done.stderr.splitlines()[0] in process.stderr
            refusals += 1
    assert refusals > 100
