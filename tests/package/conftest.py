"""The Python package, built as a wheel and installed outside the checkout."""

import os
import subprocess
import sys

import pytest

from harness import ROOT


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT],
        check=True,
    )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def python(wheel, tmp_path_factory):
    """Runs this environment's Python, with its test dependencies, and the package on its path."""
    site = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--target", site, wheel], check=True
    )

    def run(*arguments, cwd=site):
        environment = os.environ | {"PYTHONPATH": str(site), "TMPDIR": str(cwd)}
        del environment["ORT_DISABLE_TELEMETRY"]  # The check must see to that itself.
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=environment,
            capture_output=True,
            text=True,
        )

    return run
