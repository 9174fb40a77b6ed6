"""Runs each doctest case of the *_test.cpp files as a test of its own, with exceptions and without."""

import subprocess

import pytest

from harness import COMMAND

pytestmark = [pytest.mark.full, pytest.mark.sanitized]
PROGRAMS = [COMMAND.parent / "tests" / name for name in ("unit", "unit_without_exceptions")]


def _cases():
    listing = subprocess.check_output([PROGRAMS[0], "--list-test-cases"], text=True)
    return [line for line in listing.splitlines() if line[:1] not in "[="]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
@pytest.mark.parametrize("name", _cases())
def test_unit(name, program):
    pattern = name.replace(",", "?")
    done = subprocess.run([program, f"--test-case={pattern}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 1 passed" in done.stdout
