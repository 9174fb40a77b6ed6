import subprocess
import sys
import sysconfig
import textwrap

import pytest

from harness import ROOT, convert, run, task_models

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("package")]
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_alone_into_a_new_environment(source, wheel, tmp_path):
    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "install", "--quiet", wheel if source == "wheel" else f"git+file://{ROOT}")
    assert len(call("env/bin/pip", "freeze").splitlines()) == 1
    call("env/bin/onnx2lite", DIGITS, "-o", "a")
    call(
        "env/bin/python",
        "-c",
        f"import onnx2lite; open('b', 'wb').write(onnx2lite.convert({str(DIGITS)!r}).model)",
    )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() == convert(DIGITS).data
    header = call("env/bin/onnx2lite", DIGITS, "--emit-header", "-")
    assert header == run(DIGITS, "--emit-header", "-").stdout
    done = subprocess.run(
        ["env/bin/onnx2lite-check", DIGITS], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and "onnx2lite[check]" in done.stderr
    # This environment lends the extra's packages.
    next(tmp_path.glob("env/lib/*/site-packages")).joinpath("lent.pth").write_text(
        sysconfig.get_path("purelib")
    )
    assert "PASS" in call("env/bin/onnx2lite-check", DIGITS)


def test_the_wheel_is_portable_and_the_command_static(release, wheel, tmp_path):
    assert "-abi3-manylinux" in wheel.name and any(release.glob("*.tar.gz"))
    (command,) = release.glob("onnx2lite-linux-*")
    assert subprocess.run(["ldd", command], capture_output=True).returncode == 1
    subprocess.run([command, DIGITS, "-o", tmp_path / "a"], check=True)
    assert (tmp_path / "a").read_bytes() == convert(DIGITS).data


SCRIPTS = {
    "sources": """
        model, report = onnx2lite.convert(path)
        assert model == onnx2lite.convert(path.read_bytes()).model == onnx2lite.convert(onnx.load(path)).model
        assert report["result"]["bytes"] == len(model)""",
    "options": """
        result = onnx2lite.convert(path, shape={"image": (4, 1, 8, 8)}, io_layout={"image": "channels-last"}, group_conv=False, target=None).report["result"]
        assert result["inputs"][0]["shape"] == [4, 8, 8, 1]
        assert onnx2lite.convert(path, dry_run=True).model == b''""",
    "switches": """
        grouped = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]> g (float[1,4,1,1] x) => (y) <float[4,2,1,1] w = {1,2,3,4,5,6,7,8}> { y = Conv<group=2>(x, w) }')
        split = onnx2lite.convert(grouped, group_conv=False).model
        assert onnx2lite.convert(grouped).model != split
        int8 = {"quantize": "int8", "calibration": np.random.default_rng(0).random((9, 1, 8, 8), "f4")}
        plain = onnx2lite.convert(path, **int8, bias_correction=False).model
        assert onnx2lite.convert(path, **int8).model != plain
        for value in (False, None, {}):
            with pytest.raises(ValueError, match="integer_onyl"):
                onnx2lite.convert(path, integer_onyl=value)
        assert onnx2lite.convert(path, **int8 | {"quantize": "float16"}).report["result"]["outputs"][0]["sqnr_db"] > 50""",
    "keywords": """
        usage = subprocess.check_output([*COMMAND, "--help"], text=True)
        flags = set(re.findall(r"^  (?:-.,)?--([a-z0-9-]+)", usage, re.M))
        keywords = [p for p in inspect.signature(onnx2lite.convert).parameters.values() if p.kind == p.KEYWORD_ONLY]
        typed = {"no-" * (p.default is True) + p.name.replace("_", "-") for p in keywords}
        assert typed == flags - {"help", "version", "list-ops", "list-rules", "emit-opset", "emit-header", "layers"}
        for name in ("no_group_conv", "list_ops", "help", "unknown"):
            with pytest.raises(ValueError, match=f"no option {name}"):
                onnx2lite.convert(path, **{name: True})""",
    "values": """
        plain = onnx2lite.convert(path).model
        assert onnx2lite.convert(path, keep_float=[], emit_c="", quiet=True, verify=True).model == plain
        for options, message in [
            ({"report": True, "strip": True}, "report takes a value"),
            ({"strip": "no"}, "strip takes True or False"),
            ({"io_layout": "nhwc"}, "one of channels-last, channels-first"),
            ({"block_size": 64}, "needs --quantize int4"),
            ({"calibration": [np.zeros((1, 1, 8, 8), "f4")]}, "needs --quantize or --integer-only"),
        ]:
            with pytest.raises(ValueError, match=message):
                onnx2lite.convert(path, **options)
        with pytest.raises(TypeError, match="plain numbers, not complex64"):
            onnx2lite.convert(path, quantize="int8", calibration=np.zeros((1, 1, 8, 8), "c8"))
        assert not os.listdir()""",
    "files": """
        x = np.random.default_rng(0).random((9, 1, 8, 8), "f4")
        np.save("x.npy", x)
        os.mkdir("python"), os.mkdir("command")
        flags = "--quantize int8 --target micro --calibration ../x.npy -o m.tflite --emit-c m.cc --save-calibration s.json --report r.json"
        subprocess.run([*COMMAND, path, *flags.split()], cwd="command", check=True)
        os.chdir("python")
        files = {"output": pathlib.Path("m.tflite"), "emit_c": "m.cc", "save_calibration": "s.json", "report": "r.json"}
        model, report = onnx2lite.convert(path, quantize="int8", target="micro", calibration=x, **files)
        assert sorted(os.listdir()) == ["m.cc", "m.h", "m.tflite", "r.json", "s.json"]
        for name in ("m.cc", "m.h", "m.tflite", "s.json"):
            assert pathlib.Path(name).read_bytes() == pathlib.Path("../command", name).read_bytes(), name
        assert model == files["output"].read_bytes() and report == json.load(open("r.json"))
        assert onnx2lite.convert(path, quantize="int8", target="micro", calibration="s.json").model == model
        assert onnx2lite.convert(model, emit_c="again.cc") == (b"", {})
        assert f"kSize = {len(model)};" in pathlib.Path("again.h").read_text()
        with pytest.warns(onnx2lite.ConversionWarning) as issued:
            onnx2lite.convert(path, quantize="int8", target="ethos-u", calibration=x, emit_c="npu.cc")
        assert "compile the model with Vela" in str(issued[-1].message)
        assert issued[-1].filename == '<string>'""",
    "file safety": """
        mine = {"m.onnx": path.read_bytes(), "mine.h": b"int mine;", "kept.tflite": b"kept"}
        for name, data in mine.items():
            pathlib.Path(name).write_bytes(data)
        for options, message in [
            ({"output": "m.onnx"}, "it is an input"),
            ({"emit_c": "mine.cc"}, "onnx2lite did not write it"),
            ({"output": "a", "report": "a"}, "two outputs"),
            ({"output": "kept.tflite", "report": "missing/r.json"}, "cannot write"),
        ]:
            with pytest.raises(OSError, match=message):
                onnx2lite.convert("m.onnx", **options)
        with pytest.raises(OSError, match="it is an ONNX model"):
            onnx2lite.convert(mine["m.onnx"], output="m.onnx")
        with pytest.raises(ZeroDivisionError):
            onnx2lite.convert(path, output="kept.tflite", quantize="int8", calibration=(1 // 0 for _ in "x"))
        assert onnx2lite.convert(path, output="kept.tflite", emit_c="new.cc", dry_run=True).model == b""
        with pytest.raises(onnx2lite.ConversionError) as caught:
            onnx2lite.convert(b"<html>", output="kept.tflite", emit_c="new.cc", report="r.json")
        left = {file.name: file.read_bytes() for file in pathlib.Path().iterdir()}
        assert json.loads(left.pop("r.json")) == caught.value.report and left == mine""",
    "dump": """
        import contextlib, io
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            onnx2lite.convert(path, dump_ir=True)
        assert "CONV_2D" in printed.getvalue()
        assert printed.getvalue() == subprocess.check_output([*COMMAND, path, "--dump-ir", "--dry-run", "-q"], text=True)""",
    "errors": """
        with pytest.raises(onnx2lite.ConversionError, match="web page") as caught:
            onnx2lite.convert(b"<html>")
        assert pickle.loads(pickle.dumps(caught.value)).code == "malformed_file"
        with pytest.raises(ValueError, match="no option no_such"):
            onnx2lite.convert(path, no_such=1)
        with pytest.raises(OSError, match="cannot read"):
            onnx2lite.convert("missing.onnx")
        with pytest.warns(onnx2lite.ConversionWarning, match="runs on the CPU"):
            onnx2lite.convert(path, target="edgetpu")""",
    "calibration": """
        x = np.random.default_rng(0).random((9, 1, 8, 8), "f4")
        forms = [x, iter(x), [x[:4], x[4:]], {"image": x}, ({"image": row} for row in x), [(x,)]]
        assert len({onnx2lite.convert(path, quantize="int8", calibration=f, input_type=np.int8).model for f in forms}) == 1
        with pytest.raises(ZeroDivisionError):
            onnx2lite.convert(path, quantize="int8", calibration=(x[: 1 // k] for k in (1, 0)))
        with pytest.raises(onnx2lite.ConversionError, match="no samples"):
            onnx2lite.convert(path, quantize="int8", calibration=[])""",
    "grouped": """
        nodes = "".join(f"t{k} = Unknown(x) " for k in range(6))
        proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g (float[2] x) => (y) {{ {nodes} y = Sum(t0, t1, t2, t3, t4, t5) }}')
        with pytest.raises(onnx2lite.ConversionError) as caught:
            onnx2lite.convert(proto)
        (line,) = str(caught.value).splitlines()
        assert line.endswith("(and 5 more: 't1', 't2', 't3', ...) [unsupported_operator]")
        onnx.save(proto, "m.onnx")
        printed = subprocess.run([*COMMAND, "m.onnx"], capture_output=True, text=True).stderr
        assert printed == f"onnx2lite: error: {line}\\n"
        assert len(caught.value.report["errors"]) == 6""",
    "gil": """
        # The conversion waits at a pipe that only another thread of this process opens.
        os.mkfifo("pipe")
        faulthandler.dump_traceback_later(60, exit=True)
        threading.Timer(0.2, pathlib.Path("pipe").write_bytes, [path.read_bytes()]).start()
        assert onnx2lite.convert("pipe").model""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_convert(name, python, tmp_path):
    start = textwrap.dedent(f"""
        import faulthandler, inspect, json, os, pathlib, pickle, re, subprocess, sys, threading
        import numpy as np, onnx, onnx2lite, pytest
        COMMAND = [sys.executable, "-m", "onnx2lite"]
        path = pathlib.Path({str(DIGITS)!r})""")
    done = python("-c", start + textwrap.dedent(SCRIPTS[name]), cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_task(python, tmp_path):
    files = {"preprocessor_config": task_models.PROCESSOR, "names.txt": "a\nb\nc\n"}
    folder = task_models.save(tmp_path / "m", task_models.image_classifier(), files)
    script = """
        import onnx2lite
        options = {"task": "image-classifier", "labels": "m/names.txt", "std": (50, 60, 70)}
        model, report = onnx2lite.convert("m", **options)
        assert "3 labels" in report["result"]["additions"]
        open("a", "wb").write(model)"""
    done = python("-c", textwrap.dedent(script), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    flags = ["--task", "image-classifier", "--labels", folder / "names.txt", "--std", "50,60,70"]
    assert (tmp_path / "a").read_bytes() == convert(folder, *flags).data
