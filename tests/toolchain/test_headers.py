"""The headers under every compiler that users bring."""

import os
import subprocess
import sys
import tempfile

import pytest

from harness import COMMAND, ROOT

STRICT = ["-fno-exceptions", "-fno-rtti", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
HEADERS = sorted(path.relative_to(ROOT / "include") for path in (ROOT / "include").rglob("*.hpp"))
WHOLE = """#include <onnx2lite/onnx2lite.hpp>
bool converts(onnx2lite::Bytes model) { return onnx2lite::convert(model).ok(); }"""


def compile_source(compiler, source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        # A cross compiler must not see the host's other headers.
        for name in ("flatbuffers", "nlohmann"):
            os.symlink(f"/usr/include/{name}", f"{folder}/{name}")
        command = [*compiler.split(), "-xc++", "-", "-fsyntax-only", *STRICT, *flags]
        done = subprocess.run(
            [*command, f"-isystem{folder}"], input=source, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr[:4000]


def test_generated_files_are_fresh():
    script = ROOT / "scripts" / "generate.py"
    done = subprocess.run(
        [sys.executable, script, "--check", "--command", COMMAND], capture_output=True
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("header", HEADERS, ids=str)
def test_each_header_compiles_alone(header, compiler):
    compile_source(compiler, f'#include "{header}"', "-std=c++17", f"-I{ROOT / 'include'}")


@pytest.mark.parametrize(
    "compiler",
    [
        "g++ -std=c++17 -DONNX2LITE_WITH_JSON",
        "g++ -std=c++20",
        "clang++ -std=c++17 -DONNX2LITE_WITH_JSON",
        "clang++ -std=c++20 -stdlib=libc++",
        "arm-none-eabi-g++ -std=c++17 -mcpu=cortex-m4 --specs=nano.specs -Wno-psabi",
        "aarch64-linux-gnu-g++ -std=c++17 -DONNX2LITE_WITH_CALIBRATION",
        "x86_64-w64-mingw32-g++-posix -std=c++17",
    ],
)
def test_the_single_header_compiles(compiler):
    compile_source(compiler, WHOLE, f"-I{ROOT / 'single_include'}")


def test_the_single_header_compiles_for_32_bit_risc_v():
    # Debian has no C++ library for it, so newlib's and libstdc++'s headers for 32-bit Arm stand in.
    search = subprocess.run(
        ["arm-none-eabi-g++", "-xc++", "-E", "-v", "/dev/null"], capture_output=True, text=True
    )
    folders = [
        line.strip()
        for line in search.stderr.splitlines()
        if line.startswith(" /") and " " not in line.strip()
    ]
    includes = [f"-isystem{folder}" for folder in folders if "arm-none-eabi/include" in folder]
    compile_source(
        "clang++ -std=c++17 --target=riscv32-unknown-elf -march=rv32imac",
        WHOLE,
        f"-I{ROOT / 'single_include'}",
        *includes,
    )


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_is_stopped(compiler, flag):
    source, flags = "#include <onnx2lite/support/config.hpp>", [f"-I{ROOT / 'include'}", flag]
    with pytest.raises(AssertionError, match="would write wrong files under -ffast-math"):
        compile_source(compiler, source, *flags)
    compile_source(compiler, source, *flags, "-O2", "-fno-fast-math")


def test_an_operator_listed_twice_does_not_compile():
    source = "#include <onnx2lite/selection.hpp>\nstruct A; onnx2lite::OpSet<A, A> twice;"
    with pytest.raises(AssertionError, match="duplicate base"):
        compile_source("g++ -std=c++17", source, f"-I{ROOT / 'include'}")


@pytest.mark.parametrize("header", HEADERS, ids=str)
def test_includes_point_one_way(header):
    below = {"support": set(), "onnx": {"support"}, "ir": {"support"}}
    below["primitives"] = below["ir"] | {"ir"}
    below["import"] = below["primitives"] | {"primitives", "onnx"}
    below["ops"] = below["import"] | {"import"}
    below["tflite"] = below["primitives"] | {"primitives"}
    below["layout"] = below["quantization"] = below["tflite"] | {"tflite"}
    below["passes"] = below["layout"] | {"layout", "quantization"}
    below["calibration"] = below["quantization"] | {"quantization"}
    lines = (ROOT / "include" / header).read_text().splitlines()
    paths = [line.split("/") for line in lines if line.startswith('#include "')]
    used = {path[1] for path in paths if len(path) == 3} - {header.parent.name}
    assert used <= below.get(header.parent.name, set(below))
