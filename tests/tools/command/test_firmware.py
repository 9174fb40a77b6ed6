"""The sources for firmware that --emit-c writes."""

import json
import subprocess

import numpy as np

from harness import ROOT, Builder, convert, run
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


def test_a_damaged_tflite_file_is_refused(tmp_path):
    data, generator = convert(DIGITS).data, np.random.default_rng(0)
    for round in range(60):
        damaged = np.frombuffer(data, "u1")[: 1200 if round == 0 else None].copy()
        damaged[generator.integers(8, 1200, 6)] = generator.integers(0, 256, 6)
        (tmp_path / "m.tflite").write_bytes(damaged)
        status = run(tmp_path / "m.tflite", "--emit-c", tmp_path / "m.cc").returncode
        assert status == 1 or (status == 0 and round > 0)
