"""The sources for firmware that --emit-c writes."""

import json
import subprocess

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from harness import ROOT, Builder, convert, rand, run, single
from harness.micro import arena_of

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
    line = "kArenaSize = sizeof(void*) > 4 ? {on_64_bits} : {on_32_bits};".format(**sizes)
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
