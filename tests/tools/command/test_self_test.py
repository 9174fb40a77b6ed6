"""The function SelfTest that --self-test adds to the firmware's header."""

import json
import re

import numpy as np
import pytest

from harness import (
    ROOT,
    Builder,
    TfliteFile,
    convert,
    live,
    model,
    rand,
    refused,
    run,
    run_micro,
    single,
)
from harness.firmware import build, serve
from harness.micro import int8_flags, recurrent

MICRO = ("--target", "micro")
INT8_PORTS = ("--input-type", "int8", "--output-type", "int8")
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"
# The second run must not depend on the first. The call after it shows what the inputs were left as.
MAIN = """
#include "m.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
int main() {
  tflite::MicroInterpreter interpreter(nullptr, 0, nullptr, model_m::kArenaSize);
  interpreter.AllocateTensors();
  const char* cause = "";
  const bool passed = model_m::SelfTest(interpreter, &cause) && model_m::SelfTest(interpreter);
  if (passed) interpreter.Invoke();
  std::fputs(cause, stderr);
  return !passed;
}"""
PASSED = (0, "")


def firmware(folder, case, *flags, options=()):
    """The program and the file."""
    file = convert(case, *MICRO, *flags, "--emit-c", folder / "m.cc", "--self-test")
    (folder / "main.cc").write_text(MAIN)
    return build(folder, "-std=c++11", *options, "main.cc", "m.cc"), file


def network():
    g = Builder()
    x = g.Relu(g.Conv(g.input("x", [1, 3, 12, 12]), rand(8, 3, 3, 3), rand(8), strides=[2, 2]))
    x = g.Add(x, g.Conv(x, rand(8, 1, 3, 3), group=8, pads=[1] * 4))
    return g.model(g.Gemm(g.Flatten(g.MaxPool(x, kernel_shape=[3, 3])), rand(72, 12) / 8))


@pytest.fixture(scope="module")
def int8_firmware(tmp_path_factory):
    folder, case = tmp_path_factory.mktemp("int8"), network()
    return firmware(folder, case, *int8_flags(case, folder), *INT8_PORTS)


def test_sound_kernels_pass_and_the_inputs_are_left_at_zero(int8_firmware):
    program, file = int8_firmware
    seen = []
    assert serve(program, file, lambda outputs: seen.append(outputs[0]) or outputs) == PASSED
    assert re.search(r"self-test: on .*; it notices (\d+) of \1 planted faults", file.stdout)
    (zero_point,) = file.inputs["x"].quantization.zeroPoint
    zeros = np.full(file.shape("x"), zero_point, np.int8)
    np.testing.assert_array_equal(seen[2], *run_micro(file, {"x": zeros}).values())


def one_element_off(outputs):
    outputs[0].flat[-1] += 16 if outputs[0].flat[-1] < 0 else -16
    return outputs


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (one_element_off, "output 0 is wrong"),
        (lambda outputs: [outputs[0].ravel()[:-1]], "output 0 is wrong"),
        (lambda outputs: None, "Invoke() failed"),
    ],
    ids=["wrong", "unwritten", "error"],
)
def test_a_faulty_run_fails(int8_firmware, alter, cause):
    assert serve(*int8_firmware, alter) == (1, cause)


def test_an_earlier_result_does_not_pass_for_a_new_one(int8_firmware):
    calls = iter([slice(None), slice(0)])
    assert serve(*int8_firmware, lambda outputs: [outputs[0].ravel()[next(calls)]])[0] == 1


def test_a_fault_in_any_layer_with_weights_is_noticed(int8_firmware):
    program, file = int8_firmware
    layers = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    filters = [graph.tensors[op.inputs[1]] for name, op, graph in file.operators if name in layers]
    assert len(filters) == 3
    for tensor in filters:
        weights = file.model.buffers[tensor.buffer].data.tobytes()
        quarter = len(weights) // 4
        damaged = file.data.replace(weights, weights[:-quarter] + bytes(quarter))
        assert serve(program, TfliteFile(damaged)) == (1, "output 0 is wrong")


def test_an_interpreter_of_another_model_fails(int8_firmware):
    other = convert(single("Abs", rand(2)), *MICRO)
    assert serve(int8_firmware[0], other) == (1, "the interpreter has another model")


def test_a_changed_byte_of_the_model_fails(tmp_path):
    _, file = firmware(tmp_path, single("Abs", rand(2)))
    source = tmp_path / "m.cc"
    source.write_text(source.read_text().replace(",0,", ",1,", 1))
    program = build(tmp_path, "main.cc", "m.cc")
    assert serve(program, file) == (1, "the model's bytes have changed")


def test_floats_are_held_closely_and_a_nan_fails_under_fast_math(tmp_path):
    program, file = firmware(tmp_path, network(), options=["-O2", "-ffast-math"])
    assert serve(program, file) == PASSED
    for factor in (1.01, np.nan, np.inf):
        assert serve(program, file, lambda outputs, k=factor: [outputs[0] * np.float32(k)])[0] == 1


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        (network(), ["--quantize", "int16x8"]),
        (network(), ["--strip", "--io-layout", "channels-last", "--input-type", "uint8"]),
        (recurrent("LSTM", steps=12, size=8), INT8_PORTS),
        (recurrent("GRU", steps=4, size=8), []),
        (recurrent("LSTM", steps=12, size=8), ["--fused-lstm"]),
    ],
    ids=["int16", "stripped", "loop", "unrolled", "stateful"],
)
def test_quantized_models_pass_and_can_fail(case, flags, tmp_path):
    program, file = firmware(tmp_path, case, *int8_flags(case, tmp_path), *flags)
    assert serve(program, file) == PASSED
    assert serve(program, file, lambda outputs: [outputs[0][..., ::-1]])[0] == 1


def test_ports_of_other_types(tmp_path):
    case = model(
        """(float[2,5] x, int32[3] ids, bool[2,5] keep) => (masked, best, rows, large) {
            masked = Where(keep, x, never)
            best = ArgMax<axis=1>(x)
            rows = Gather(table, ids)
            large = Greater(x, half)
        }""",
        never=-np.inf,
        table=rand(20, 2),
        half=0.5,
    )
    program, file = firmware(tmp_path, case)
    assert serve(program, file) == PASSED
    for k in range(4):

        def alter(outputs, k=k):
            outputs[k] = ~outputs[k] if outputs[k].dtype == bool else outputs[k] + 1
            return outputs

        assert serve(program, file, alter) == (1, f"output {k} is wrong")


def test_it_changes_neither_the_file_nor_from_run_to_run(tmp_path):
    case = network()
    flags = (*MICRO, *int8_flags(case, tmp_path), "--emit-c", tmp_path / "m.cc")
    plain, headers = convert(case, *flags), set()
    assert "SelfTest" not in (tmp_path / "m.h").read_text()
    for threads in (1, 3):
        assert convert(case, *flags, "--self-test", "--threads", threads).data == plain.data
        headers.add((tmp_path / "m.h").read_text())
    assert len(headers) == 1


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (single("Abs", live(rand(2), ["N"])), "the shape of 'x' is not fixed"),
        (single("RandomUniformLike", rand(4)), "RANDOM_UNIFORM cannot be foretold"),
        (single("Abs", rand(0, 3)), "the outputs are empty"),
    ],
    ids=["open", "random", "empty"],
)
def test_a_result_that_cannot_be_foretold_is_refused(case, cause, tmp_path):
    flags = ("--emit-c", tmp_path / "m.cc", "--self-test")
    refused(case, *flags, "--report", tmp_path / "r", match=rf"{cause}; leave out --self-test \[")
    (report,) = tmp_path.iterdir()
    assert cause in json.loads(report.read_text())["conversion_error"]["message"]


def test_it_needs_a_source_and_the_onnx_model(tmp_path):
    (tmp_path / "m.tflite").write_bytes(convert(DIGITS).data)
    for arguments, cause in [
        ([DIGITS, "--dry-run"], "needs --emit-c"),
        (["m.tflite", "--emit-c", "m.cc"], "needs the ONNX model"),
    ]:
        done = run(*arguments, "--self-test", cwd=tmp_path)
        assert done.returncode == 2 and cause in done.stderr


def test_no_sample_gets_into_the_firmware(tmp_path):
    """Saved statistics hold none, and give the same input."""
    case, saved = recurrent("LSTM", 9, size=8), tmp_path / "saved.json"

    def stored_input(*flags):
        convert(case, *MICRO, *INT8_PORTS, "--emit-c", tmp_path / "m.cc", "--self-test", *flags)
        return re.search(r"input0\[\] = \{(.*?)\}", (tmp_path / "m.h").read_text(), re.DOTALL)[1]

    from_samples = stored_input(*int8_flags(case, tmp_path), "--save-calibration", saved)
    assert stored_input("--quantize", "int8", "--calibration", saved) == from_samples
