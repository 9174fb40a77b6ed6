"""Flags, wrong usage and the report."""

import json
import re

import pytest

from harness import ROOT, convert, model, refused, run

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


def test_a_model_from_a_pipe(tmp_path):
    done = run("-", "-o", tmp_path / "m", input=DIGITS.read_bytes(), encoding=None, errors=None)
    assert done.returncode == 0 and (tmp_path / "m").read_bytes() == convert(DIGITS).data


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
