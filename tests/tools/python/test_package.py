import subprocess
import sys
import sysconfig
import textwrap

import pytest

from harness import ROOT, convert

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
        result = onnx2lite.convert(path, shape={"image": (4, 1, 8, 8)}, io_layout={"image": "channels-last"}, no_group_conv=True, target=None).report["result"]
        assert result["inputs"][0]["shape"] == [4, 8, 8, 1]
        assert onnx2lite.convert(path, dry_run=True).model == b''""",
    "switches": """
        grouped = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]> g (float[1,4,1,1] x) => (y) <float[4,2,1,1] w = {1,2,3,4,5,6,7,8}> { y = Conv<group=2>(x, w) }')
        split = onnx2lite.convert(grouped, group_conv=False).model
        assert onnx2lite.convert(grouped).model != split == onnx2lite.convert(grouped, no_group_conv=True).model
        int8 = {"quantize": "int8", "calibration": np.random.default_rng(0).random((9, 1, 8, 8), "f4")}
        plain = onnx2lite.convert(path, **int8, bias_correction=False).model
        assert onnx2lite.convert(path, **int8).model != plain == onnx2lite.convert(path, **int8, no_bias_correction=True).model
        for value in (False, None, {}):
            with pytest.raises(ValueError, match="integer_onyl"):
                onnx2lite.convert(path, integer_onyl=value)
        assert onnx2lite.convert(path, **int8 | {"quantize": "float16"}).report["result"]["outputs"][0]["sqnr_db"] > 50""",
    "keywords": """
        import inspect, re, subprocess, sys
        usage = subprocess.check_output([sys.executable, "-m", "onnx2lite", "--help"], text=True)
        flags = set(re.findall(r"^  (?:-.,)?--(?:no-)?([a-z0-9-]+)", usage[usage.index("Shapes and") : usage.index("Information:")], re.M))
        typed = {name.replace("_", "-") for name in inspect.signature(onnx2lite.convert).parameters}
        assert flags - typed == {"emit-c", "save-calibration"}""",
    "errors": """
        with pytest.raises(onnx2lite.ConversionError, match="web page") as caught:
            onnx2lite.convert(b"<html>")
        assert pickle.loads(pickle.dumps(caught.value)).code == "malformed_file"
        with pytest.raises(ValueError, match="no-such"):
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
        assert line.endswith("(and 5 more: 't1', 't2', 't3', ...)")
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
    start = f"import faulthandler, os, pathlib, pickle, threading, numpy as np, onnx, onnx2lite, pytest\npath = pathlib.Path({str(DIGITS)!r})"
    done = python("-c", start + textwrap.dedent(SCRIPTS[name]), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
