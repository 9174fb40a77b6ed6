"""onnx2lite-check and its page."""

import json
import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest

from harness import Builder, model, rand, run

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("package")]
MARKUP = "</script><img src=x onerror=alert(1)>"


def network(fault=0, wide=1, activation="Relu"):
    g = Builder()
    x = g.input("x", ["N", 3, 8, 8])
    for name, inputs in (("first", 3), ("second", 4), (MARKUP, 4)):
        weights = rand(4, inputs, 3, 3) / 3
        weights[2, 2, 1, 1] += fault * (name == "second")
        weights[1] *= wide if name == "first" else 1
        weights[:, 1] /= wide if name == "second" else 1
        x = g.node(activation, g.Conv(x, weights, pads=[1] * 4, name=name))
    return g.model(g.Softmax(g.Flatten(x))).proto


def rendered(tmp_path, script=""):
    page = (tmp_path / "page.html").read_text()
    (tmp_path / "driven.html").write_text(f"{page}<script>{script}</script>")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}/profile",
    ]
    dom = subprocess.check_output(
        ["chromium", *flags, "--dump-dom", "driven.html"], cwd=tmp_path, text=True, timeout=120
    )
    return dom, re.findall(r'<tr class=""><td class="number">(\d+)<', dom)


@pytest.fixture
def check(python, tmp_path):
    def run_check(proto, *flags, status=0):
        onnx.save(
            proto, tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=400
        )
        done = python(
            "-m", "onnx2lite.check", "m.onnx", "--json", "found.json", *flags, cwd=tmp_path
        )
        assert done.returncode == status and "Traceback" not in done.stderr, (
            done.stdout + done.stderr
        )
        return json.loads((tmp_path / "found.json").read_text()) if done.stdout else done.stderr

    return run_check


def test_every_signature_is_checked(check, tmp_path):
    flags = ["--signature=one:N=1", "--signature=many:N=3", "--io-layout=channels-last"]
    assert [" in many" in name for name in check(network(), *flags)["outputs"]] == [False, True]
    np.save(tmp_path / "x.npy", rand(3, 3, 8, 8))
    assert len(check(network(), *flags, "--data", "x.npy")["outputs"]) == 2
    np.save(tmp_path / "x.npy", rand(3, 3, 8, 9))
    assert "fits no signature" in check(network(), *flags, "--data", "x.npy", status=1)


def test_a_right_file_passes_tensor_by_tensor(check, tmp_path):
    found = check(network(), "--io-layout", "channels-last")
    compared = [op for op in found["operators"] if op["alone"]]
    assert len(compared) >= 4 and found["diagnosis"] == "no operator diverges"
    assert all(
        op["accumulated"]["sqnr_db"] > 100 and op["alone"]["cosine"] > 0.9999 for op in compared
    )
    assert {path.name for path in tmp_path.iterdir()} == {"m.onnx", "w", "found.json"}


@pytest.mark.parametrize("path", ["m.onnx", "w", "x.npy", "found.json", "none/page.html"])
def test_the_findings_overwrite_no_input(check, path, tmp_path):
    np.save(tmp_path / "x.npy", rand(1, 3, 8, 8))
    message = check(network(), "--data", "x.npy", "--html", path, status=1)
    assert re.search(f"(cannot write|two outputs go to) {path}", message)
    assert onnx.load(tmp_path / "m.onnx") and np.load(tmp_path / "x.npy").size


def test_a_planted_wrong_weight_is_named(check, tmp_path):
    onnx.save(network(fault=0.5), tmp_path / "bad.onnx")
    run("bad.onnx", "-b", 1, "--report", "bad.json", cwd=tmp_path, check=True)
    found = check(network(), "--tflite", "bad.tflite", "--report", "bad.json", status=1)
    assert "node 'second' (Conv, as CONV_2D) is wrong even" in found["diagnosis"]
    last = next(op for op in found["operators"] if op["node"] == MARKUP)
    assert last["accumulated"]["sqnr_db"] < 60 < last["alone"]["sqnr_db"]
    assert check(network(), "--tflite", "bad.tflite", status=1)["operators"] == []


def test_layers_are_ranked_by_the_harm_of_quantizing_them(check, tmp_path):
    np.save(tmp_path / "x.npy", rand(20, 3, 8, 8, low=0))
    flags = [
        "--quantize",
        "int8",
        "--calibration",
        "x.npy",
        "--keep-float",
        "Softmax",
        "--min-sqnr",
        99,
    ]
    found = check(network(wide=60, activation="Abs"), *flags, "--html", "page.html", status=1)
    harms = {op["node"]: op["harm_db"] for op in found["operators"] if op["builtin"] == "CONV_2D"}
    assert harms[MARKUP] > harms["first"] + 6
    assert {name for name, _ in found["culprits"][:2]} == {"first", "Abs_1"}
    page = rendered(tmp_path)[0]
    assert (
        page.index('<td class="">first<')
        < page.index("Tolerance 99")
        < page.index("<pre>--target-sqnr 99<")
    )
    kept = check(
        network(wide=60, activation="Abs"), *flags, *shlex.split(found["remedies"][1]), status=1
    )
    assert [*kept["outputs"].values()][0]["sqnr_db"] > [*found["outputs"].values()][0][
        "sqnr_db"
    ] + 6


def test_equalized_tensors_are_compared_too(check, tmp_path):
    np.save(tmp_path / "x.npy", rand(20, 3, 8, 8, low=0))
    found = check(
        network(wide=60),
        "--quantize",
        "int8",
        "--calibration",
        "x.npy",
        "--keep-float",
        "Softmax",
        "--data",
        "x.npy",
    )
    alone = [op["alone"]["sqnr_db"] for op in found["operators"] if op["builtin"] == "CONV_2D"]
    assert len(alone) == 3 and min(alone) > 30


def test_data_is_cut_to_a_pinned_batch(check, tmp_path):
    np.save(tmp_path / "x.npy", rand(20, 3, 8, 8))
    assert check(network(), "-b", 2, "--data", "x.npy")["diagnosis"] == "no operator diverges"
    run("m.onnx", "-b", 1, cwd=tmp_path, check=True)
    (output,) = check(network(), "--tflite", "m.tflite", "--data", "x.npy")["outputs"].values()
    assert output["sqnr_db"] > 100


def test_the_gpu_accelerator_runs_where_there_is_one(check, monkeypatch):
    outputs = check(network(), "--target=gpu")["outputs"]
    assert [name.endswith(" on the GPU") for name in outputs] == [False, True]
    monkeypatch.setenv("VK_ICD_FILENAMES", "absent.json")
    found = check(network(), "--target=gpu")
    assert len(found["outputs"]) == 1 and "on the CPU alone" in found["warnings"][-1]


def test_flags_mean_what_they_mean_to_the_command(check):
    case = model("(float[N,M] x, bool on) => (y) { t = Neg(x)  y = Where(on, x, t) }")
    assert check(case.proto, "--value=on=true", "-ois", "x:3x5", "-onimc", "t")[
        "outputs"
    ].keys() == {"t"}
    assert "--inputs" in check(case.proto, "-inimc", "t", status=2)


def test_integers_scalars_nan_and_empty_tensors(check, tmp_path):
    text = """(int64[4] ids, float k, float[0,2] none, int64 n) => (a, b, c) {
      rows = Gather(table, ids)  a = Mul(rows, k)  b = Sqrt(rows)  c = Tile(none, times) }"""
    case = model(text, table=rand(5, 2), times=[2, 2])
    assert check(case.proto, "--value", "n:3")["passes"]
    np.savez(tmp_path / "x.npz", ids=[4, 3, 2, 1], k=2.5, none=np.zeros((0, 2)), n=1)
    assert check(case.proto, "--data", "x.npz")["passes"]
    np.savez(tmp_path / "x.npz", k=2.5, n=1)
    assert "no array named 'ids'" in check(case.proto, "--data", "x.npz", status=1)


def test_a_file_that_is_wrong_on_zeros_alone_fails(check, tmp_path):
    text = "(float[8] x) => (y) { t = Max(x, floor)  y = Log(t) }"
    onnx.save(model(text, floor=0.0).proto, tmp_path / "bad.onnx")
    run("bad.onnx", cwd=tmp_path, check=True)
    right = model(text, floor=1e-10).proto
    assert check(right)["outputs_on_zeros"]["y"]["sqnr_db"] > 100
    found = check(right, "--tflite", "bad.tflite", status=1)
    assert found["outputs"]["y"]["sqnr_db"] > 100 and "wrong on zeros" in found["diagnosis"]


@pytest.mark.parametrize(("error", "status"), [(5e-7, 0), (5e-5, 1)])
def test_an_output_near_zero_passes_if_its_error_is_too(check, tmp_path, error, status):
    text = "(float[8] x) => (y) { t = Mul(x, k)  y = Add(t, error) }"
    onnx.save(model(text, k=1e-5, error=error).proto, tmp_path / "other.onnx")
    run("other.onnx", cwd=tmp_path, check=True)
    check(model(text, k=1e-5, error=0.0).proto, "--tflite", "other.tflite", status=status)


def test_the_page_in_a_browser(check, tmp_path):
    found = check(network(), "--html", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert not re.search(r"(src|href)=.?http", page)

    dom, rows = rendered(tmp_path)
    assert ">PASS<" in dom and "<circle" in dom and " µs<" in dom
    assert "&lt;/script&gt;&lt;img" in dom and "<img" not in dom
    assert rows == [str(k) for k in range(len(found["operators"]))]
    assert (
        rendered(tmp_path, "document.querySelector('#operators button').click()")[1] == rows[::-1]
    )
    assert len(rendered(tmp_path, "byId('search').value = 'SECOND'; list()")[1]) == 1
