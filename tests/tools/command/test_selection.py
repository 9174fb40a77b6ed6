"""--emit-opset and --emit-header, as far as no compiler is needed."""

import re
import shutil

import numpy as np
import pytest

from harness import ROOT, convert, live, model, rand, run, single

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


def header_for(*arguments):
    done = run(*arguments, "--emit-header", "-")
    assert done.returncode == 0, done.stderr
    return done.stdout


def saved(case, path):
    path.write_bytes(case.proto.SerializeToString())
    return path


def test_the_header_says_how_it_was_made_and_has_the_licence():
    top = header_for(DIGITS, "--target", "micro").split("#pragma once")[0]
    assert "onnx2lite digits.onnx --target micro --emit-header -" in top
    assert all(line in top for line in (ROOT / "LICENSE").read_text().splitlines())
    assert str(DIGITS.parent) not in top


def test_it_holds_what_all_models_need_and_no_more(tmp_path):
    alone = header_for(DIGITS)
    both = header_for(DIGITS, saved(single("Sin", rand(3)), tmp_path / "sin.onnx"))
    for text in ("struct Sin ", "struct LSTM ", "namespace gpu", "namespace micro"):
        assert text not in alone
    assert "struct Conv " in alone and "struct Conv " in both and "struct Sin " in both


def test_open_sizes_stay_only_where_a_model_has_them(tmp_path):
    path = saved(single("Relu", live(rand(2), ["N"])), tmp_path / "model.onnx")
    assert "#define ONNX2LITE_FIXED_SIZES" not in header_for(path)
    assert "#define ONNX2LITE_FIXED_SIZES" in header_for(path, "--dim", "N=2")


def test_it_overwrites_only_its_own_files(tmp_path):
    path = tmp_path / "onnx2lite.hpp"
    for _ in range(2):
        assert run(DIGITS, "--emit-header", path).returncode == 0
    path.write_text("int mine;\n")
    model = shutil.copy(DIGITS, tmp_path)
    for target in (path, model):
        assert "cannot write" in run(model, "--emit-header", target).stderr
    assert path.read_text() == "int mine;\n"
    assert (tmp_path / "digits.onnx").read_bytes() == DIGITS.read_bytes()


def test_a_named_output_is_written_too(tmp_path):
    assert convert(DIGITS, "--emit-header", tmp_path / "cut.hpp").data == convert(DIGITS).data
    assert "struct Conv " in (tmp_path / "cut.hpp").read_text()
    flags = ["--target", "micro", "--emit-c", tmp_path / "m.cc", "--emit-header", tmp_path / "m.h"]
    assert "two outputs" in run(DIGITS, "-o", tmp_path / "m", *flags).stderr


def test_a_refusal_or_a_dry_run_leaves_no_header(tmp_path):
    path = saved(single("Unknown", rand(2)), tmp_path / "model.onnx")
    done = run(DIGITS, path, "--emit-header", tmp_path / "cut.hpp")
    assert done.returncode == 1 and "Unknown" in done.stderr and "model.onnx: " in done.stderr
    assert run(DIGITS, "--dry-run", "--emit-header", tmp_path / "cut.hpp").returncode == 0
    assert not (tmp_path / "cut.hpp").exists()


def test_what_the_self_check_refuses_gets_no_converter(tmp_path):
    case = model(
        "(float[8,8] x) => (y) { s = Mul(x, k)  t = Sub(s, low)  m = Add(t, mask)  y = Softmax(m) }",
        k=1e5,
        low=3e5,
        mask=np.triu(np.full((8, 8), -1e9, np.float32), 1),
    )
    np.save(tmp_path / "samples.npy", rand(4, 8, 8))
    flags = ["--allow-float16", "--quantize", "float16", "--calibration", tmp_path / "samples.npy"]
    done = run(saved(case, tmp_path / "model.onnx"), *flags, "--emit-opset")
    assert done.returncode == 1 and "too large for half precision" in done.stderr


def test_the_standard_input_is_read_once(tmp_path):
    done = run("-", "-o", tmp_path / "m.tflite", "--emit-header", tmp_path / "cut.hpp")
    assert done.returncode == 2 and "not both" in done.stderr


def test_the_resolver_knows_operators_that_have_an_alias(tmp_path):
    case = model("(float[2,3] x) => (y) { s = Shape(x)  r = Relu(x)  y = Reshape(r, s) }")
    assert "Produces<ops::Shape>" in header_for(saved(case, tmp_path / "m"), "--target", "micro")


@pytest.mark.parametrize("flag", [["--emit-opset"], ["--emit-header", "-"]])
def test_a_model_is_needed(flag):
    assert run(*flag).returncode == 2


def test_emit_opset_prints_the_options():
    flags = ["--target", "micro", "--io-layout", "channels-last", "--batch", 2, "--strip"]
    assert re.findall(r"options\.(.*);", run(DIGITS, *flags, "--emit-opset").stdout) == [
        "batch = 2",
        "io_layout = onnx2lite::Layout::ChannelsLast",
        "target = onnx2lite::Target::Micro",
        "strip = true",
    ]


def test_every_option_that_shapes_a_file_is_printed():
    source = (ROOT / "include" / "onnx2lite" / "api" / "options.hpp").read_text()
    body = re.sub("//.*", "", re.search(r"(?s)\nstruct Options \{(.*?)\n\};", source)[1])
    fields = set(re.findall(r"(\w+)(?: = [^;]*)?;", body))
    statements = (ROOT / "tools" / "command" / "option_statements.cpp").read_text()
    of_the_program = {"calibration", "observer", "allocator", "external_data", "progress"}
    of_the_program |= {"self_check", "dump_ir", "workers", "task"}
    assert fields - set(re.findall(r"ASSIGN\(options\.(\w+)", statements)) == of_the_program
