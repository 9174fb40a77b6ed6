"""The Python package, built as a wheel and installed outside the checkout."""

import os
import subprocess
import sys

import pytest

from harness import ROOT


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Of the last commit."""
    folder = tmp_path_factory.mktemp("release")
    command = [sys.executable, ROOT / "scripts" / "release.py", "--system-dependencies", folder]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture(scope="session")
def wheel(release):
    return next(release.glob("*.whl"))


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
