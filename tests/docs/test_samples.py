"""Every command and code sample of the manual runs."""

import os
import re
import shutil
import subprocess
import sys

import onnx
import pytest
import soundfile
from PIL import Image

from harness import COMMAND, ROOT, audio, model, rand, task_models
from harness.decoders import Decoder, export
from harness.hybrids import export_like_whisper

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("package")]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These set the machine up, are other projects' commands, or are this suite and the benchmarks.
RUN_ELSEWHERE = re.compile(
    r"(scripts/|pip install|python tests/benchmarks/|\.ci/|meson |cd |optimum-cli |litert-lm )"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """What the manual takes its reader to have at hand."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copy(ROOT / "examples" / "digits" / "digits.onnx", folder / "model.onnx")
    digits = onnx.load(folder / "model.onnx")
    for port in (*digits.graph.input, *digits.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(digits, folder / "open_batch.onnx")
    export(folder / "smol", Decoder().build())
    (folder / "speech").mkdir()
    encoder = model("(float[batch,80,3000] input_features) => (y) { y = Relu(input_features) }")
    audio.export(folder / "speech", encoder, "Whisper")
    export_like_whisper(folder / "whisper")
    soundfile.write(folder / "speech.wav", rand(8000), 16000)
    task_models.save(folder / "resnet", task_models.image_classifier(), task_models.IMAGE_FILES)
    Image.fromarray(task_models.pictures(1)[0]).save(folder / "photo.jpg")
    subprocess.run(
        [sys.executable, "examples/digits/train.py", "samples.npz"], cwd=folder, check=True
    )
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, python, readers_files, tmp_path):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("onnx2lite-check"):
            done = python("-m", "onnx2lite.check", *line.split("#")[0].split()[1:], cwd=tmp_path)
        elif RUN_ELSEWHERE.match(line):
            continue
        else:
            path = os.pathsep.join([str(COMMAND.parent), os.environ["PATH"]])
            done = subprocess.run(
                line,
                shell=True,
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    for sample in blocks(page, "python"):
        done = python("-c", sample, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    # A block marked c++ needs LiteRT's headers, which no package has.
    for sample in blocks(page, "cpp"):
        (tmp_path / "sample.cpp").write_text(sample)
        subprocess.run(
            ["clang++", "-std=c++17", "-pthread", f"-I{ROOT / 'include'}", "sample.cpp"],
            cwd=tmp_path,
            check=True,
        )
        subprocess.run(["./a.out"], cwd=tmp_path, check=True)
