"""Settings that all tests share, and the Python package, installed outside the checkout."""

import os
import subprocess
import sys

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest.register_assert_rewrite("harness")

# These cannot even be imported with the set-up of the quick tests.
if "ONNX2LITE_CPU_ONLY" in os.environ:
    collect_ignore = [
        "test_units.py",
        "docs/test_samples.py",
        "task/test_text_tasks.py",
        "toolchain/test_web.py",
    ]


@pytest.fixture(scope="session")
def release(pytestconfig, tmp_path_factory):
    """The folder with the wheel and the static command, built from the last commit."""
    folder = tmp_path_factory.mktemp("release")
    script = pytestconfig.rootpath / "scripts" / "release.py"
    subprocess.run([sys.executable, script, "--system-dependencies", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def wheel(release):
    return next(release.glob("*.whl"))


@pytest.fixture(scope="session")
def python(wheel, tmp_path_factory):
    """Runs this environment's Python, with its test dependencies, and the package on its path."""
    from harness.mediapipe_tasks import OFFLINE

    site = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--target", site, wheel], check=True
    )

    def run(*arguments, cwd=site):
        environment = os.environ | OFFLINE | {"PYTHONPATH": str(site), "TMPDIR": str(cwd)}
        del environment["ORT_DISABLE_TELEMETRY"]  # The check must see to that itself.
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=environment,
            capture_output=True,
            text=True,
        )

    return run
