"""The command with wrong, odd and damaged files."""

import io
import json
import os
import random
import re
import resource
import signal
import subprocess
import time
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import COMMAND, ROOT, Builder, check, convert, model, rand, refused, run, single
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


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, y)  y = Relu(a)", "cycle"),
        ("y = Add(x, missing)", r"'y' \(Add\): the tensor 'missing' is not defined"),
        ("y = Relu(x)  y = Sin(x)", "defined twice"),
        ('y = Softmax<axis="last">(x)', "attribute axis has the wrong type"),
        ("y = Softmax<axis=2>(x)", "axis 2 is out of range"),
        ("y = MatMul(x, x)", r"cannot multiply the matrices \[2,3\] and \[2,3\]"),
        ("y = Conv(x)", "input 1 is missing"),
        ("y = Gather(x, five)", "index 5 is outside an axis of 2"),
        ("y = Expand(x, huge)", "too large"),
    ],
)
def test_an_invalid_model_names_the_cause(nodes, message):
    refused(
        model(f"(float[2,3] x) => (y) {{ {nodes} }}", five=5, huge=[2**40, 1, 1]), match=message
    )


def test_endless_recursion_and_long_loops_cost_nothing():
    recursive = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "own": 1]>
        main (float[5] x) => (float[5] y) { y = own.F(x) }
        <domain: "own", opset_import: ["own": 1]> F (a) => (b) { t = own.F(a)  b = own.F(t) }""")
    refused(recursive, match="Limits::nesting")
    text = "(float[2] x) => (y) { y = Loop(n, , x) <body = b (i, c, v) => (c, w) { w = Sin(v) }> }"
    assert convert(model(text, n=10**12)).ops["WHILE"] == 1


def test_a_huge_constant_is_never_written_out():
    text = "(float[1] x) => (y) { k = ConstantOfShape(size)  y = Concat<axis=0>(k, x, x) }"
    case = model(text, size=[400_000_000])
    assert len(convert(case).data) < 2000
    refused(case, "--target", "micro", match="Limits::folded_bytes")


def test_a_huge_constant_is_never_scanned():
    text = "(float[1,40000] x) => (y) { w = Expand(row, size)  y = MatMul(x, w) }"
    case = model(text, row=rand(40000), size=[40000, 40000])
    refused(case, "--quantize", "dynamic", match="quantizing a constant .*Limits::folded_bytes")


def test_an_interrupt_leaves_no_partial_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")  # Opening it for the report holds the command up.
    flags = ["-o", tmp_path / "m", "--report", tmp_path / "pipe"]
    with subprocess.Popen([COMMAND, DIGITS, *flags]) as process:
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert os.listdir(tmp_path) == ["pipe"]


def test_a_tensor_that_declares_more_than_it_has():
    case = single("Add", rand(2), rand(2))
    case.proto.graph.initializer[0].dims[:] = [10**9]
    refused(case, match="has 8 bytes")


def test_cut_and_flipped_models_are_converted_or_refused():
    generator, data = random.Random(0), DIGITS.read_bytes()
    places = [*range(500), *range(len(data) - 150, len(data))]  # Between them lie the weights.
    for trial in range(300):
        damaged = bytearray(data[: generator.randrange(len(data))] if trial % 5 == 0 else data)
        for place in generator.sample(places, 2) if trial % 5 else []:
            damaged[place] ^= 1 << generator.randrange(8)
        process, written = attempt(bytes(damaged), [])
        assert (process.returncode, written is None) in ((0, False), (1, True)), process.stderr


def test_odd_but_valid_models():
    g = Builder()
    x, _ = g.input("in put\n\x01é", [2, 3]), g.input("unused", [0, 4])
    g.operand(rand(9))
    t = g.Concat(g.Relu(x, name="twin"), np.zeros((0, 3), "f4"), axis=0, name="twin")
    case = g.model(g.Add(t, "sparse", name=""), x, g.Identity(t), t, g.Identity([1.5]))
    graph = case.proto.graph
    values, places = (
        numpy_helper.from_array(rand(2), "sparse"),
        numpy_helper.from_array(np.int64([1, 5])),
    )
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    graph.node[1].name = "one"  # ONNX Runtime minds twins.
    expected = check(case).data
    graph.node[1].name = "twin"
    graph.value_info.append(helper.make_tensor_value_info(t, onnx.TensorProto.INT8, [7]))
    graph.input.append(helper.make_tensor_value_info("c0", onnx.TensorProto.FLOAT, [9]))
    graph.node.reverse()
    graph.node[0].domain = case.proto.opset_import[0].domain = "ai.onnx"
    assert convert(case).data == expected


@pytest.mark.parametrize(
    "dtype",
    [
        "float32",
        "float64",
        "float16",
        "int8",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "bool",
    ],
)
def test_tensors_in_their_typed_fields(dtype):
    values = rand(2, 20, dtype=dtype)
    case = single("Concat", values, values, axis=0)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    case.proto.graph.initializer[0].CopyFrom(
        helper.make_tensor("c0", code, values.shape, values.ravel())
    )
    check(case, expected=[np.concatenate([values, values])])


def test_the_file_has_onnxs_names_metadata_and_aligned_buffers():
    proto = onnx.load(DIGITS)
    helper.set_model_props(proto, {"author": "é", "min_runtime_version": "x"})
    file = convert(proto)
    assert file.metadata == {"author": "é".encode(), "onnx.min_runtime_version": b"x"}
    assert {b"active", b"pooled", b"scores"} <= {t.name for t in file.model.subgraphs[0].tensors}
    assert file.model.signatureDefs[0].signatureKey == b"serving_default"
    start = np.frombuffer(file.data, np.uint8).ctypes.data
    assert {(buffer.data.ctypes.data - start) % 16 for buffer in file.model.buffers[1:]} == {0}


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "модель 1" / "a model.onnx"
    path.parent.mkdir()
    onnx.save(
        onnx.load(DIGITS), path, save_as_external_data=True, location="weights", size_threshold=0
    )
    return path


def test_external_data_lies_beside_the_model(external):
    assert run(external).returncode == 0
    assert external.with_suffix(".tflite").read_bytes() == convert(DIGITS).data
    weights = external.with_name("weights")
    assert "it is an input" in run(external, "-o", weights).stderr
    weights.write_bytes(weights.read_bytes()[:-1])
    refused(external, match="'weights' are cut off")
    weights.unlink()
    refused(external, match="'weights' are missing")


@pytest.mark.parametrize("location", ["../secret", "a/../../secret", "{root}/secret", "link"])
def test_external_data_never_comes_from_outside(external, location, tmp_path):
    external.with_name("weights").rename(tmp_path / "secret")
    external.with_name("link").symlink_to(tmp_path / "secret")
    proto = onnx.load(external, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = location.format(root=tmp_path)
    external.write_bytes(proto.SerializeToString())
    refused(external, match="outside its folder|out of the model's folder")


def test_a_model_converts_in_the_cache_of_hugging_face(external, tmp_path):
    expected = convert(external).data
    blobs = tmp_path / "blobs"
    blobs.mkdir()
    for index, path in enumerate((external, external.with_name("weights"))):
        path.symlink_to(path.rename(blobs / f"hash{index}"))
    assert convert(external).data == expected
    (blobs / "deeper").mkdir()
    (blobs / "hash1").symlink_to((blobs / "hash1").rename(blobs / "deeper" / "hash1"))
    refused(external, match="out of the model's folder")


def test_a_model_from_a_pipe(tmp_path):
    done = run("-", "-o", tmp_path / "m", input=DIGITS.read_bytes(), encoding=None, errors=None)
    assert done.returncode == 0 and (tmp_path / "m").read_bytes() == convert(DIGITS).data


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
        (run(tmp_path), "is a folder"),
        (run(tmp_path / "none.onnx"), "cannot read"),
    ]:
        assert done.returncode == 1 and message in done.stderr, done.stderr
    assert sorted(tmp_path.iterdir()) == [bad, source, output]
    assert (source.read_bytes(), output.read_bytes()) == (DIGITS.read_bytes(), b"old")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--no-such-flag"], "--no-such-flag"),
        (["--shape", "1,2"], "NAME:1,3,224,224"),
        (["--shape", "image:1,a"], "a number, not 'a'"),
        (["--target", "phone"], "one of litert, gpu"),
        (["--calibration", "a", "--calibration", "b"], "--calibration"),
        (["-cotof"], "onnx2lite-check"),
        (["-kat", "image"], "--io-layout"),
        (["--report_op_coverage"], "--report"),
    ],
)
def test_wrong_usage_exits_with_2(flags, message):
    done = run(DIGITS, *flags)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("flag", "first", "last"),
    [
        ("--dim", "N=2", "N=3"),
        ("--shape", "x:2,3,4,4", "x:5,3,4,4"),
        ("--value", "k:2", "k:3"),
        ("--io-layout", "x:channels-last", "x:channels-first"),
        ("-b", "2", "3"),
    ],
)
def test_the_last_of_two_settings_counts(flag, first, last):
    case = model("(float[N,3,4,4] x, float k) => (y) { y = Mul(x, k) }")
    both = convert(case, flag, first, flag, last).data
    assert both == convert(case, flag, last).data != convert(case, flag, first).data


def test_onnx2tfs_common_flags_work(tmp_path):
    done = run("-i", DIGITS, "-o", tmp_path / "m", "-ois", "image:4,1,8,8", "-dgc", "-b", 4)
    assert "probabilities: float32 [4,10]" in done.stdout


def test_version_help_and_dump():
    version = re.search(r"version: '(.*)'", (ROOT / "meson.build").read_text())[1]
    assert run("--version").stdout == f"onnx2lite {version}\n"
    assert "Examples:" in run("--help").stdout
    assert re.search(
        r"== Fuse\n.*= CONV_2D\(.*activation=1.*# Conv", convert(DIGITS, "--dump-ir").stdout, re.S
    )


def test_the_report_accounts_for_every_node(tmp_path):
    assert (
        run(DIGITS, "--dry-run", "-o", tmp_path / "m", "--report", tmp_path / "r").returncode == 0
    )
    assert not (tmp_path / "m").exists()
    report = json.loads((tmp_path / "r").read_text())
    assert (report["schema_version"], report["conversion_error"]) == (1, None)
    assert report["graph_summary"] == {
        "total_nodes": 6,
        "supported_nodes": 6,
        "unsupported_nodes": 0,
        "coverage_ratio": 1,
    }
    assert [node["dispatch_mode"] for node in report["nodes"]][:3] == [
        "builtin",
        "fused",
        "builtin",
    ]
    assert report["result"]["multiply_accumulates"] == 36 * 12 * 9 + 108 * 10
    assert report["result"]["bytes"] == len(convert(DIGITS).data)


def test_the_report_is_written_on_failure_too(tmp_path):
    case = model("(float[2] x) => (y) { s = Shape(x)  t = Unknown(x, s)  y = Relu(t) }")
    refused(
        case.proto.SerializeToString().replace(b"Unknown", b"Unkn\xffwn"),
        "--report",
        tmp_path / "r",
        match="not supported",
    )
    report = json.loads((tmp_path / "r").read_text())
    assert [report["conversion_error"][key] for key in ("code", "node")] == [
        "unsupported_operator",
        "t",
    ]
    assert [node["dispatch_mode"] for node in report["nodes"]] == [
        "folded",
        "unsupported",
        "builtin",
    ]
    assert report["graph_summary"]["coverage_ratio"] == pytest.approx(2 / 3)
