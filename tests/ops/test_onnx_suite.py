"""ONNX's backend tests, with their inputs as initializers and as published."""

from pathlib import Path

import pytest
from onnx import TensorProto

from harness import Converted, backend, refused
from harness.command import attempt
from harness.compare import judge

_LINES = Path(__file__).with_name("expected_refusals.txt").read_text().splitlines()
REFUSALS = {line.split()[0] for line in _LINES if line and line[0] != "#"}


def computes_in_float64(name, case):
    """So does an integer to the power of a float."""
    graph = case.proto.graph
    types = [info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)]
    types += [field.i for node in graph.node for field in node.attribute if field.name == "to"]
    return TensorProto.DOUBLE in types or name.startswith("pow_types_int")


@pytest.mark.parametrize("form", ["frozen", "live"])
@pytest.mark.parametrize("name", backend.names())
def test_backend_case(name, form):
    exam = backend.exam(name, form == "frozen")
    if {name, f"{name}/{form}"} & REFUSALS:  # One that converts must leave the list.
        refused(exam.case, *exam.pins, match=r"node '.*' \([\w.]+\): ")
        return
    process, data = attempt(exam.case, exam.pins)
    if data is None and computes_in_float64(name, exam.case):
        assert "for float64; --allow-narrowing" in process.stderr
        process, data = attempt(exam.case, [*exam.pins, "--allow-narrowing"])
    assert data, process.stderr
    judge(Converted(data, process), exam.case, exam.pins, expected=exam.outputs, **exam.tolerance)


def test_refusals_name_real_cases():
    assert {entry.split("/")[0] for entry in REFUSALS} <= set(backend.backend_tests())
