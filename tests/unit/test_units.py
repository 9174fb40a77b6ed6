"""Runs each doctest case as a test of its own."""

import subprocess

import pytest

from harness import COMMAND

UNIT = COMMAND.parent / "tests" / "unit"


def _cases():
    listing = subprocess.check_output([UNIT, "--list-test-cases"], text=True)
    return [line for line in listing.splitlines() if line[:1] not in "[="]


@pytest.mark.parametrize("name", _cases())
def test_unit(name):
    pattern = name.replace(",", "?")
    done = subprocess.run([UNIT, f"--test-case={pattern}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 1 passed" in done.stdout
