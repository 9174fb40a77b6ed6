"""ONNX's backend tests, with their inputs as initializers and as published."""

from pathlib import Path

import pytest

from harness import backend, check, refused

_LINES = Path(__file__).with_name("expected_refusals.txt").read_text().splitlines()
REFUSALS = {line.split()[0] for line in _LINES if line and line[0] != "#"}


@pytest.mark.parametrize("form", ["frozen", "live"])
@pytest.mark.parametrize("name", backend.names())
def test_backend_case(name, form):
    exam = backend.exam(name, form == "frozen")
    if {name, f"{name}/{form}"} & REFUSALS:  # One that converts must leave the list.
        refused(exam.case, *exam.pins, match=r"node '.*' \(\w+\): ")
    else:
        check(exam.case, *exam.pins, expected=exam.outputs, **exam.tolerance)


def test_refusals_name_real_cases():
    assert {entry.split("/")[0] for entry in REFUSALS} <= set(backend.backend_tests())
