"""Files that are no models, or damaged ones."""

import io
import random
import zipfile

import pytest

from harness import ROOT, refused
from harness.command import attempt

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


def _zip():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data.pkl", "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (_zip(), "PyTorch checkpoint"),
        (b"\x1c\0\0\0TFL3\0\0", "TFLite model already"),
        (b"\x14\0\0\0ORTM\0\0", r"\.ort format"),
        (b"ir_version: 8\ngraph {", "text form"),
        (b'<\n ir_version: 8,\n opset_import: ["": 17]', "text form"),
        (b"\x08\x08", "no graph"),
        (DIGITS.read_bytes()[:3000], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_wrong_file_gets_one_helpful_message(data, message):
    assert refused(data, match=message).count("\n") == 1


def test_cut_and_flipped_models_are_converted_or_refused():
    generator, data = random.Random(0), DIGITS.read_bytes()
    places = [*range(500), *range(len(data) - 150, len(data))]  # Between them lie the weights.
    for trial in range(300):
        damaged = bytearray(data[: generator.randrange(len(data))] if trial % 5 == 0 else data)
        for place in generator.sample(places, 2) if trial % 5 else []:
            damaged[place] ^= 1 << generator.randrange(8)
        process, written = attempt(bytes(damaged), [])
        assert (process.returncode, written is None) in ((0, False), (1, True)), process.stderr
