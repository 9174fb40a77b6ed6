"""What the command writes never takes the place of anything else, and leaves nothing after."""

import json
import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from PIL import Image

from harness import COMMAND, ROOT, convert, model, rand, run
from harness.decoders import Decoder, export

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
INT8 = ("--quantize", "int8", "--calibration")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fails_harmlessly(folder, *arguments, match, **options):
    before = contents(folder)
    done = run(*arguments, cwd=folder, **options)
    assert done.returncode == 1 and match in done.stderr, done.stderr
    assert contents(folder) == before
    return done


@pytest.mark.parametrize("name", ["app.h", "app.cc"])
def test_source_that_somebody_else_wrote_is_kept(name, tmp_path):
    (tmp_path / "m.tflite").write_bytes(convert(DIGITS).data)
    (tmp_path / name).write_text("int main();\n// Written by onnx2lite.\n")
    for source in ([DIGITS, "-o", "out"], ["m.tflite"]):
        fails_harmlessly(
            tmp_path, *source, "--emit-c", "app.cc", match=f"{name}: onnx2lite did not"
        )


@pytest.mark.parametrize("old", [b"", b"// Written by onnx2lite.\r\n#pragma once\r\n"])
def test_our_own_source_is_replaced(old, tmp_path):
    (tmp_path / "app.h").write_bytes(old)
    for _ in range(2):
        run(DIGITS, "-o", "m", "--emit-c", "app.cc", cwd=tmp_path, check=True)
    assert "namespace model_app" in (tmp_path / "app.h").read_text()


@pytest.fixture
def project(tmp_path):
    """Only `used` is ever read. The others lie in an initializer and deep in a branch."""
    text = """(float[1,1,2,2] x) => (y) {
        y = Mul(x, used)
        z = If(no) <then_branch = a () => (p) { p = Constant<value = float[1] {1}>() },
                    else_branch = b () => (q) { q = Identity(x) }> }"""
    proto = model(text, used=rand(2), unused=rand(2), no=False).proto
    tensors = {tensor.name: tensor for tensor in proto.graph.initializer if tensor.name != "no"}
    tensors["nested"] = proto.graph.node[1].attribute[0].g.node[0].attribute[0].t
    for name, tensor in tensors.items():
        (tmp_path / name).write_bytes(onnx.numpy_helper.to_array(tensor).tobytes())
        tensor.ClearField("raw_data")
        tensor.ClearField("float_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=name)
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    for folder in ("images", "arrays"):
        (tmp_path / folder).mkdir()
    Image.fromarray(rand(2, 2, dtype=np.uint8)).save(tmp_path / "images" / "a.png")
    np.save(tmp_path / "arrays" / "a.npy", rand(3, 1, 2, 2))
    return tmp_path


@pytest.mark.parametrize("flag", ["-o", "--report", "--save-calibration", "--emit-c"])
@pytest.mark.parametrize("victim", ["m.onnx", "used", "unused", "nested", "images/a.png"])
def test_no_output_overwrites_an_input(flag, victim, project):
    os.symlink(victim, project / "soft")
    os.link(project / victim, project / "hard")
    for path in (victim, "soft", "hard"):
        fails_harmlessly(project, "m.onnx", *INT8, "images", flag, path, match="it is an input")


def test_nor_does_a_header_or_the_report_of_a_refusal(project):
    os.symlink("unused", project / "app.h")
    for flags in (
        ["--emit-c", "app.cc"],
        ["--outputs", "none", "--report", "used"],
        [*INT8, "arrays", "-o", "arrays/a.npy"],
        [*INT8, "arrays/a.npy", "--save-calibration", "arrays/a.npy"],
    ):
        fails_harmlessly(project, "m.onnx", *flags, match="it is an input")


def test_nor_through_a_redirection(project):
    with (project / "m.onnx").open("rb") as source:
        fails_harmlessly(project, "-", "-o", "m.onnx", stdin=source, match="it is an input")
    with (project / "used").open("ab") as sink:
        streams = {"capture_output": False, "stdout": sink, "stderr": subprocess.PIPE}
        fails_harmlessly(project, "m.onnx", "-o", "-", match="it is an input", **streams)


def test_outputs_may_lie_among_the_samples(project):
    for _ in range(2):
        run("m.onnx", *INT8, "images", "--report", "images/r.json", cwd=project, check=True)


@pytest.mark.parametrize("name", ["tokenizer.json", "config.json"])
def test_the_files_of_a_language_model_are_inputs(name, tmp_path):
    path = export(tmp_path, Decoder().build())
    fails_harmlessly(tmp_path, path, "--litertlm", "--report", name, match="it is an input")


@pytest.mark.parametrize(
    "flags",
    [
        ["-o", "real/m", "--report", "alias/m"],
        ["-o", "real/m", "--report", "dangling"],
        ["-o", "app.h", "--emit-c", "app.cc"],
        ["-o", "m", "--emit-c", "app.h"],
    ],
)
def test_no_two_outputs_share_a_file(flags, tmp_path):
    (tmp_path / "real").mkdir()
    os.symlink("real", tmp_path / "alias")
    os.symlink("alias/m", tmp_path / "dangling")
    fails_harmlessly(tmp_path, DIGITS, *flags, match="two outputs go to")


@pytest.mark.parametrize("flag", ["-o", "--report", "--save-calibration", "--emit-c"])
@pytest.mark.parametrize("path", ["none/m", "images", "used/m", "n" * 300], ids=lambda p: p[:9])
def test_a_path_that_cannot_be_written_fails_before_the_work(flag, path, project):
    flags = [*INT8, "images", "--dump-ir", flag, path]
    assert not fails_harmlessly(project, "m.onnx", *flags, match="cannot write").stdout


@pytest.mark.parametrize(
    ("number", "disposition", "left"),
    [
        (signal.SIGHUP, signal.SIG_IGN, {"m"}),
        (signal.SIGINT, signal.SIG_IGN, {"m"}),
        (signal.SIGHUP, signal.SIG_DFL, set()),
    ],
)
def test_a_signal_that_is_ignored_stays_so(number, disposition, left, tmp_path):
    os.mkfifo(tmp_path / "pipe")  # Opening it for the report holds the command up.
    with subprocess.Popen(
        [COMMAND, DIGITS, "-o", "m", "--report", "pipe"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(number, disposition),
    ) as process:
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    os.close(reader)
    assert process.returncode == (0 if left else -number)
    assert set(os.listdir(tmp_path)) == {"pipe"} | left


@pytest.mark.parametrize("flags", [["-o", "m", "--report", "-"], ["--list-ops"]])
def test_a_closed_pipe_leaves_nothing(flags, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"capture_output": False, "stdout": writer, "stderr": subprocess.PIPE}
    fails_harmlessly(tmp_path, DIGITS, *flags, match="Broken pipe", **streams)
    os.close(writer)


def test_a_dump_does_not_get_into_a_piped_model():
    done = run(DIGITS, "-o", "-", "--dump-ir", encoding=None, errors=None)
    assert done.stdout == convert(DIGITS).data and b"== Fuse" in done.stderr


@pytest.mark.parametrize("flag", ["-o", "--report"])
def test_another_onnx_model_is_kept(flag, tmp_path):
    (tmp_path / "other").write_bytes(DIGITS.read_bytes())
    fails_harmlessly(
        tmp_path,
        DIGITS,
        "--dry-run" if flag != "-o" else "-q",
        flag,
        "other",
        match="it is an ONNX model",
    )
    (tmp_path / "other").write_bytes(b"\x08 is how a model starts")
    run(DIGITS, "--dry-run" if flag != "-o" else "-q", flag, "other", cwd=tmp_path, check=True)


@pytest.mark.parametrize("closed", ["2>&-", ">&- 2>&-", "<&- >&- 2>&-"])
def test_no_message_gets_into_the_file_if_a_stream_is_closed(closed, tmp_path):
    flags = "--mean 0.5 --std 0.5 --fold-normalization"
    command = f"'{COMMAND}' '{DIGITS}' -o m {flags} {closed}"
    subprocess.run(["bash", "-c", command], cwd=tmp_path, check=True, capture_output=True)
    expected = convert(DIGITS, *flags.split())
    assert expected.warnings and (tmp_path / "m").read_bytes() == expected.data


def test_a_closed_standard_output_takes_no_file():
    done = subprocess.run(["bash", "-c", f"'{COMMAND}' '{DIGITS}' -o - >&-"], capture_output=True)
    assert done.returncode == 1 and b"cannot write" in done.stderr


def test_several_outputs_may_be_thrown_away():
    run(DIGITS, "-o", os.devnull, "--report", os.devnull, check=True)


def test_a_link_in_a_folder_named_fd_is_no_descriptor(tmp_path):
    (tmp_path / "fd").mkdir()
    (tmp_path / "real").write_text("old")
    (tmp_path / "fd" / "3").symlink_to(tmp_path / "real")
    run(DIGITS, "-o", "fd/3", cwd=tmp_path, check=True)
    assert (tmp_path / "real").read_bytes() == convert(DIGITS).data


def test_an_interrupt_leaves_no_partial_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")  # Opening it for the report holds the command up.
    flags = ["-o", tmp_path / "m", "--report", tmp_path / "pipe"]
    with subprocess.Popen([COMMAND, DIGITS, *flags]) as process:
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert os.listdir(tmp_path) == ["pipe"]


def test_failures_destroy_nothing(tmp_path):
    source, output, bad = tmp_path / "m.onnx", tmp_path / "m.tflite", tmp_path / "bad.onnx"
    source.write_bytes(DIGITS.read_bytes())
    output.write_bytes(b"old")
    bad.write_bytes(b"\x08")

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    for done, message in [
        (run(bad, "-o", output), "cut off"),
        (run(source, preexec_fn=fill_disk), "cannot write"),
        (run(source, "-o", source), "it is an input"),
        (run(source, "-o", tmp_path / "no" / "m"), "cannot write"),
        (run(source, "--report", tmp_path), "it is a folder"),
        (run(tmp_path), "not clear which model"),
        (run(tmp_path / "none.onnx"), "cannot read"),
    ]:
        assert done.returncode == 1 and message in done.stderr, done.stderr
    assert sorted(tmp_path.iterdir()) == [bad, source, output]
    assert (source.read_bytes(), output.read_bytes()) == (DIGITS.read_bytes(), b"old")


@pytest.mark.parametrize(
    ("path", "redirection"), [("/dev/stdout", ">>"), ("-", ">>"), ("/dev/fd/3", "3>>")]
)
def test_a_report_is_appended_to_a_log(path, redirection, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    command = f"'{COMMAND}' '{DIGITS}' -o m.tflite --report {path} {redirection} log"
    subprocess.run(["bash", "-c", command], cwd=tmp_path, check=True)
    earlier, report = (tmp_path / "log").read_text().split("\n", 1)
    assert earlier == "earlier" and json.loads(report)["result"]


def test_a_dash_is_the_standard_output(tmp_path):
    done = subprocess.run(
        [COMMAND, "-", "-o", "-"], input=DIGITS.read_bytes(), cwd=tmp_path, capture_output=True
    )
    assert done.stdout == convert(DIGITS).data and b"operators" in done.stderr
    assert not list(tmp_path.iterdir())
    assert "two outputs" in run(DIGITS, "-o", "-", "--report", "/dev/stdout").stderr


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "m").touch(0o600)
    run(DIGITS, "-o", tmp_path / "m", check=True)
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o600


def test_a_link_to_nowhere_yet_is_followed(tmp_path):
    os.symlink("target", tmp_path / "link")
    run(DIGITS, "-o", tmp_path / "link", check=True)
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == convert(DIGITS).data
