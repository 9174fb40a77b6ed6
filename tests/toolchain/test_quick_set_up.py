"""The quick tests need none of the packages that only scripts/test.sh --all installs."""

import os
import re
import subprocess
import sys

import pytest

from harness import ROOT

pytestmark = pytest.mark.full


def test_the_quick_tests_are_collected_without_the_other_packages():
    missing = re.findall(r"^\w+", (ROOT / "tests" / "requirements-all.txt").read_text(), re.M)
    script = f"""import sys, pytest
sys.modules.update(dict.fromkeys({missing}))
sys.exit(pytest.main(["--collect-only", "-qq", "-m", "not full", "-p", "no:cacheprovider"]))"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT,
        env=os.environ | {"ONNX2LITE_CPU_ONLY": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
