"""A converter that lacks any one pass writes a right file or none, for every target."""

import json
import runpy

import pytest

from harness import COMMAND, ROOT, command, convert, model, rand
from harness.command import Converted, attempt
from harness.compare import judge
from harness.random_graphs import draw
from harness.rules import LAST

pytestmark = pytest.mark.full
TARGETS = {
    "litert": [],
    "old litert": ["--runtime-version", "2.14"],
    **{name: ["--target", name] for name in ("gpu", "micro", "ethos-u", "edgetpu")},
}
CURES = {
    name: cure
    for folder in ("gpu", "micro")
    for name, cure in runpy.run_path(ROOT / "tests/backends" / folder / "test_rules.py")[
        "RULES"
    ].items()
}
RELU = model("(float[2] x) => (y) { y = Relu(x) }")


@pytest.fixture(scope="module")
def pass_names(tmp_path_factory):
    report = tmp_path_factory.mktemp("passes") / "report.json"
    convert(RELU, "--report", report)
    names = [entry["name"] for entry in json.loads(report.read_text())["passes"]]
    assert len(names) > 30
    return names


@pytest.fixture
def attempt_without(monkeypatch):
    def attempt_it(name, case, flags):
        with monkeypatch.context() as patch:
            patch.setattr(command, "COMMAND", COMMAND.parent / "tests" / "altered_command")
            patch.setenv("ONNX2LITE_WITHOUT", name)
            return attempt(case, flags)

    return attempt_it


@pytest.fixture
def check_without_each(pass_names, attempt_without):
    def check_all(case, flags, **checking):
        seen = {None}
        for name in pass_names:
            process, data = attempt_without(name, case, flags)
            assert process.returncode == (0 if data else 1), f"{name}: {process.stderr}"
            assert "internal fault" not in process.stderr, f"{name}: {process.stderr}"
            if data not in seen:
                seen.add(data)
                print("without", name)
                judge(Converted(data, process), case, flags, **checking)

    return check_all


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CURES)
def test_the_forms_that_a_runtime_gets_wrong(check_without_each, name, target):
    cure = CURES[name]
    check_without_each(cure.case, [*TARGETS[target], *LAST, *cure.flags], **cure.checking)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(24))
def test_random_graphs(check_without_each, seed, target):
    trial = draw(seed, TARGETS[target] or ["--target", "litert"])
    known = {value.name: value.array for value in trial.generator.values}
    expected = {name: known[name] for name in trial.outputs}
    check_without_each(trial.case(trial.outputs), trial.flags, expected=expected, **trial.tolerance)


def test_a_steep_leak_needs_the_pass_of_the_gpu(attempt_without):
    def leak(alpha):
        return model(f"(float[3,6] x) => (y) {{ y = LeakyRelu<alpha={alpha}>(x) }}")

    process, data = attempt_without("AvoidGpuFaults", leak(2.0), TARGETS["gpu"])
    assert not data and "LEAKY_RELU wrong; add passes::AvoidGpuFaults" in process.stderr
    process, data = attempt_without("AvoidGpuFaults", leak(0.5), TARGETS["gpu"])
    judge(Converted(data, process), leak(0.5), TARGETS["gpu"])


@pytest.mark.parametrize("shape", [[4], [2, 4], [2, 3, 4], [1, 2, 3, 4]])
def test_a_dense_layer_of_any_rank(check_without_each, shape):
    case = model(f"(float{shape} x) => (y) {{ y = MatMul(x, w) }}", w=rand(4, 3))
    check_without_each(case, TARGETS["gpu"])
