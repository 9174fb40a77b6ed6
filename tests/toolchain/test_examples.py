"""The examples, on the host and on a Cortex-M."""

import struct
import subprocess

import numpy as np
import pytest

from harness import COMMAND, ROOT, TfliteFile, check, convert, live, rand, run, run_litert, single

pytestmark = pytest.mark.full
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
EXAMPLES = COMMAND.parent / "examples"


def converted_by(example, model, folder):
    subprocess.run([EXAMPLES / example, model, folder / "out"], check=True)
    return (folder / "out").read_bytes()


def test_the_examples_write_what_the_command_does(tmp_path):
    expected = check(DIGITS).data
    assert converted_by("minimal", DIGITS, tmp_path) == expected
    assert converted_by("few_operators", DIGITS, tmp_path) == expected


def test_emit_opset_prints_the_small_examples_lists():
    source = "".join((ROOT / "examples" / "few_operators.cpp").read_text().split())
    assert "".join(run(DIGITS, "--emit-opset").stdout.split()) in source.replace(
        '#include"files.hpp"', ""
    )


def test_a_narrow_converter_refuses_open_sizes_and_names_the_node(tmp_path):
    def message(case):
        (tmp_path / "m").write_bytes(case.proto.SerializeToString())
        assert "FIXED_SIZES" not in run(tmp_path / "m", "--emit-opset").stdout
        command = [EXAMPLES / "few_operators", tmp_path / "m", tmp_path / "out"]
        return subprocess.run(command, capture_output=True, text=True).stderr

    assert "open_dimension" in message(single("Relu", live(rand(2), ["N"])))
    assert "(Unique): unsupported_operator" in message(single("Unique", rand(2)))


def test_an_operator_outside_the_set_is_not_in_the_binary():
    whole, small = EXAMPLES / "minimal", EXAMPLES / "few_operators"
    symbols = [subprocess.check_output(["nm", "-C", path], text=True) for path in (whole, small)]
    for name in ("ops::LSTM", "ops::Einsum", "kGelu", "kResizeBilinear", "IntegerKernels"):
        assert name in symbols[0] and name not in symbols[1]
    assert "ops::Gemm" in symbols[1]
    assert small.stat().st_size < 0.45 * whole.stat().st_size


def test_an_operator_and_a_pass_of_ones_own(tmp_path):
    x = rand(2, 5)
    (tmp_path / "m").write_bytes(
        single("com.example.Snake", x, alpha=2.0).proto.SerializeToString()
    )
    file = TfliteFile(converted_by("own_operator", tmp_path / "m", tmp_path))
    np.testing.assert_allclose(
        *run_litert(file, {"x": x}).values(), x + np.sin(2 * x) ** 2 / 2, atol=1e-6
    )
    assert "SQUARE" not in file.ops


def test_a_cortex_m_converts_to_the_hosts_bytes(tmp_path):
    subprocess.run([ROOT / "examples" / "cortex_m" / "build.sh", tmp_path], check=True)
    qemu = "qemu-system-arm -M mps2-an500 -nographic -semihosting -kernel converter.elf"
    subprocess.run(qemu.split(), cwd=tmp_path, check=True, timeout=120, stdin=subprocess.DEVNULL)
    assert (tmp_path / "digits.tflite").read_bytes() == convert(DIGITS, "--target", "micro").data
    sizes = subprocess.check_output(
        ["arm-none-eabi-size", "converter.elf"], cwd=tmp_path, text=True
    )
    text, data = map(int, sizes.splitlines()[1].split()[:2])
    workspace, stack = struct.unpack("<2I", (tmp_path / "memory.bin").read_bytes())
    assert text + data <= 110_000
    assert workspace + stack < 80 << 10
