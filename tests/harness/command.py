"""Drives the built command: build/onnx2lite, or the one that $ONNX2LITE names."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from .models import Case
from .tflite import TfliteFile

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("ONNX2LITE", ROOT / "build" / "onnx2lite")).resolve()


os.environ["ONNX2LITE_VERIFY"] = "1"  # The command then checks its graph after each pass.


def run(*arguments, **options):
    """Runs the command and returns the CompletedProcess. The options are subprocess.run's."""
    defaults = {"capture_output": True, "encoding": "utf-8", "errors": "replace", "timeout": 120}
    return subprocess.run([COMMAND, *map(str, arguments)], **defaults | options)


class Converted(TfliteFile):
    """A written file, and what the command said."""

    def __init__(self, data, process):
        super().__init__(data)
        self.stdout, self.stderr = process.stdout, process.stderr
        self.warnings = re.findall(r"^onnx2lite: warning: (.*)$", self.stderr, re.MULTILINE)

    def assert_warns(self, pattern):
        """Each warning ends with its code, as in "[precision_lost]"."""
        assert any(re.search(pattern, warning) for warning in self.warnings), self.stderr


def attempt(source, flags):
    """The process, and the bytes that it wrote or None."""
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "model.onnx"), Path(folder, "model.tflite")
        if isinstance(source, str | Path):
            path = source
        elif isinstance(source, bytes):
            path.write_bytes(source)
        else:
            path.write_bytes(Case.of(source).proto.SerializeToString())
        process = run(path, "-o", output, *flags)
        return process, output.read_bytes() if output.exists() else None


def convert(source, *flags):
    """Converts a Case, a ModelProto, a path or bytes, which must succeed."""
    process, data = attempt(source, flags)
    assert process.returncode == 0, f"exit {process.returncode}\n{process.stderr}"
    return Converted(data, process)


def refused(source, *flags, match):
    """Expects exit status 1, no file, and a message with the pattern `match`, which it returns."""
    process, data = attempt(source, flags)
    assert process.returncode == 1, f"exit {process.returncode}\n{process.stderr}"
    assert data is None, "a refusal left a file"
    assert re.search(match, process.stderr), process.stderr
    return process.stderr
