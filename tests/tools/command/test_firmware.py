"""The sources for firmware that --emit-c writes."""

import json
import re
import subprocess
import sys

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import ROOT, Builder, TfliteFile, convert, model, rand, run, single
from harness.firmware import WARNINGS, build, serve, write_headers
from harness.micro import arena_of, int8_flags

MICRO = ("--target", "micro")
DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


def test_firmware_sources_compile_and_hold_the_file(tmp_path):
    g, name = Builder(), 'in "1"\\\n??/é*/'
    file = convert(
        g.model(g.MaxPool(g.input(name, [1, 2, 4, 4]), kernel_shape=[2, 2])),
        *MICRO,
        "--emit-c",
        tmp_path / "1st net.cc",
    )
    (tmp_path / "main.cc").write_text("""
        #include <cstdio>
        #include "1st net.h"
        using namespace model_1st_net;
        struct Resolver { int AddTranspose() { return 0; } int AddMaxPool2D() { return 0; } } resolver;
        int main() {
          std::fputs(kInput0Name, stdout);
          std::fwrite(kData, 1, kSize, stdout);
          return !AddOperators(resolver) || kOperatorCount != 2 || kOutput0Shape[3] != 3 || std::size_t(kData) % 16;
        }""")
    subprocess.run(
        ["g++", "-std=c++11", "-Wall", "-Werror", "main.cc", "1st net.cc"], cwd=tmp_path, check=True
    )
    assert subprocess.check_output([tmp_path / "a.out"]) == name.encode() + file.data


def test_the_header_and_the_report_have_the_arena(tmp_path):
    file = convert(DIGITS, *MICRO, "--emit-c", tmp_path / "m.cc", "--report", tmp_path / "r.json")
    sizes = json.loads((tmp_path / "r.json").read_text())["result"]["arena_bytes"]
    assert sizes["on_32_bits"] < sizes["on_64_bits"] == arena_of(file)
    line = "kReferenceArenaSize = sizeof(void*) > 4 ? {on_64_bits} : {on_32_bits};".format(**sizes)
    assert line in (tmp_path / "m.h").read_text()


def test_the_header_registers_builtins_that_only_other_converters_write(tmp_path):
    file = schema.ModelT.InitFromPackedBuf(convert(single("Abs", rand(2))).data, 0)

    def wrapped(code):
        file.operatorCodes[0].builtinCode = code
        file.operatorCodes[0].deprecatedBuiltinCode = min(code, 127)
        builder = flatbuffers.Builder()
        builder.Finish(file.Pack(builder), b"TFL3")
        (tmp_path / "m.tflite").write_bytes(builder.Output())
        return run(tmp_path / "m.tflite", "--emit-c", tmp_path / "m.cc")

    for name, method in [("L2_POOL_2D", "AddL2Pool2D"), ("VAR_HANDLE", "AddVarHandle")]:
        assert f"1 {name}" in wrapped(getattr(schema.BuiltinOperator, name)).stdout
        assert f"resolver.{method}()" in (tmp_path / "m.h").read_text()
    assert "no builtin operator 9999" in wrapped(9999).stderr


def test_a_damaged_tflite_file_is_refused(tmp_path):
    data, generator = convert(DIGITS).data, np.random.default_rng(0)
    for round in range(60):
        damaged = np.frombuffer(data, "u1")[: 1200 if round == 0 else None].copy()
        damaged[generator.integers(8, 1200, 6)] = generator.integers(0, 256, 6)
        (tmp_path / "m.tflite").write_bytes(damaged)
        status = run(tmp_path / "m.tflite", "--emit-c", tmp_path / "m.cc").returncode
        assert status == 1 or (status == 0 and round > 0)


def test_a_name_that_ends_in_c_gets_c(tmp_path):
    case = single("Conv", rand(1, 1, 4, 8), rand(2, 1, 3, 3))
    flags = (*MICRO, *int8_flags(case, tmp_path), "--input-type", "int8")
    file = convert(case, *flags, "--emit-c", tmp_path / "my net.c", "--self-test")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "my net.h"
        static unsigned char arena[MODEL_MY_NET_ARENA_SIZE];
        static const int shape[MODEL_MY_NET_INPUT0_RANK] = MODEL_MY_NET_INPUT0_SHAPE;
        int main(void) {
          printf("%s %d %d %.9g %d %d\\n", MODEL_MY_NET_INPUT0_NAME, shape[3], (int)sizeof arena,
                 MODEL_MY_NET_INPUT0_SCALE, MODEL_MY_NET_INPUT0_ZERO_POINT,
                 (int)((size_t)model_my_net_data % 16));
          fwrite(model_my_net_data, 1, MODEL_MY_NET_SIZE, stdout);
          return 0;
        }""")
    scale, zero_point = (q := file.inputs["x"].quantization).scale[0], q.zeroPoint[0]
    facts = f"x 8 {arena_of(file)} {scale:.9g} {zero_point} 0\n"
    for standard in ("c99", "c11"):
        command = ["gcc", f"-std={standard}", *WARNINGS, "main.c", "my net.c"]
        subprocess.run(command, cwd=tmp_path, check=True)
        assert subprocess.check_output([tmp_path / "a.out"]) == facts.encode() + file.data

    # C++ has the usual names, even where it takes the header for one of C.
    (tmp_path / "main.cc").write_text("""
        extern "C" {
        #include "my net.h"
        }
        #include "tensorflow/lite/micro/micro_interpreter.h"
        using namespace model_my_net;
        static_assert(sizeof kData == kSize && kArenaSize == MODEL_MY_NET_ARENA_SIZE, "");
        int main() {
          tflite::MicroInterpreter interpreter(tflite::GetModel(kData), 0, nullptr, kArenaSize);
          return interpreter.AllocateTensors() != kTfLiteOk || !SelfTest(interpreter);
        }""")
    subprocess.run(["gcc", "-c", "my net.c"], cwd=tmp_path, check=True)
    assert serve(build(tmp_path, "-std=c++11", "main.cc", "my net.o"), file) == (0, "")


@pytest.mark.parametrize("name", ['a"b.cc', "a\\b.c", "a??=.cc", "a\nb.cc"])
def test_a_name_that_no_include_can_hold_is_wrong_usage(name, tmp_path):
    done = run(DIGITS, "-o", "m.tflite", "--emit-c", name, cwd=tmp_path)
    assert done.returncode == 2 and "an #include can hold" in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_example_classifies_a_digit(tmp_path):
    """With the commands at the top of its source."""
    example = ROOT / "examples" / "classify" / "main.cpp"
    samples = tmp_path / "samples.npz"
    subprocess.run([sys.executable, DIGITS.with_name("train.py"), samples], check=True)
    flags = re.search(r"-o digits.tflite (.*)\n//(.*)", example.read_text()).expand(r"\1 \2")
    run(DIGITS, "-o", "digits.tflite", *flags.split(), cwd=tmp_path, check=True)
    file = TfliteFile((tmp_path / "digits.tflite").read_bytes())
    program = build(tmp_path, "-std=c++17", example, "digits.cc")
    status, log = serve(program, file)
    assert status == 0 and re.fullmatch(r"the self-test passed\nit is a 7, with 9\d percent\n", log)
    assert serve(program, file, lambda outputs: [~outputs[0]]) == (1, "error: output 0 is wrong\n")


# AddConv2D takes a kernel, as it long has. AddTranspose takes one only if IS_RECENT is defined.
RESOLVER = """
#include "m.h"
#include <cstdio>
struct TFLMRegistration { const char* name; };
namespace tflite {
TFLMRegistration Register_CONV_2D_INT8() { return {"int8"}; }
TFLMRegistration Register_CONV_2D_INT16() { return {"int16"}; }
#ifdef IS_RECENT
TFLMRegistration Register_TRANSPOSE_INT8() { return {"int8"}; }
#endif
}
struct Resolver {
  int AddConv2D(const TFLMRegistration& kernel = {"any"}) { conv = kernel.name; return 0; }
#ifdef IS_RECENT
  int AddTranspose(const TFLMRegistration& kernel = {"any"}) { transpose = kernel.name; return 0; }
#else
  int AddTranspose() { transpose = "any"; return 0; }
#endif
  int AddQuantize() { return 0; }
  int AddDequantize() { return 0; }
  const char* conv = "";
  const char* transpose = "";
};
int main() {
  Resolver resolver;
  if (model_m::AddOperators(resolver)) std::printf("%s %s", resolver.conv, resolver.transpose);
}"""


def test_cmsis_nn_gets_the_kernels_for_the_models_types_alone(tmp_path):
    g = Builder()
    x = g.Conv(g.input("x", [1, 3, 6, 6]), rand(4, 3, 3, 3), name="first")
    case = g.model(g.Conv(g.Relu(x), rand(2, 4, 3, 3)))
    flags = (*MICRO, *int8_flags(case, tmp_path), "--emit-c", tmp_path / "m.cc")
    (tmp_path / "main.cc").write_text(RESOLVER)

    def kernels(*macros):
        options = [f"-D{macro}" for macro in macros]
        return subprocess.check_output(
            [build(tmp_path, "-std=c++11", *options, "main.cc")]
        ).decode()

    convert(case, *flags, "--input-type", "int8", "--output-type", "int8")
    assert kernels("CMSIS_NN", "IS_RECENT") == "int8 int8"
    assert kernels("CMSIS_NN") == "int8 any"
    assert kernels("IS_RECENT") == "any any"
    assert kernels("CMSIS_NN", "IS_RECENT", "ONNX2LITE_GENERAL_KERNELS") == "any any"
    convert(case, *flags, "--quantize", "int16x8", "--input-type", "int16")
    assert kernels("CMSIS_NN", "IS_RECENT") == "int16 any"
    # One kernel serves all operators of a builtin.
    convert(case, *flags, "--keep-float", "first")
    assert "CONV_2D_INT8" not in (tmp_path / "m.h").read_text()


@pytest.mark.full
@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m7"])
def test_the_sources_compile_for_a_cortex_m(core, tmp_path):
    """There, int32_t is long and char is unsigned."""
    case = model("(float[4] x, int32[2] i) => (y, j) { y = Gather(x, i)  j = Add(i, i) }")
    convert(case, *MICRO, "--emit-c", tmp_path / "m.c", "--self-test")
    (tmp_path / "main.cc").write_text("""
        #include "m.h"
        #include "tensorflow/lite/micro/micro_interpreter.h"
        bool test(tflite::MicroInterpreter& interpreter) { return model_m::SelfTest(interpreter); }""")
    write_headers(tmp_path)
    command = ["arm-none-eabi-gcc", f"-mcpu={core}", "-Os", *WARNINGS, "-I.", "-r", "-nostdlib"]
    subprocess.run([*command, "-DCMSIS_NN", "m.c", "main.cc"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["arm-none-eabi-nm", "a.out"], cwd=tmp_path, text=True)
    assert "R model_m_data" in symbols
