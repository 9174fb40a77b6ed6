"""The headers under every compiler that users bring."""

import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from harness import COMMAND, ROOT

pytestmark = pytest.mark.full
STRICT = ["-fno-exceptions", "-fno-rtti", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
LIBRARY = ROOT / "include" / "onnx2lite"
HEADERS = sorted(path.relative_to(LIBRARY.parent) for path in LIBRARY.rglob("*.hpp"))
ALONE = ["-std=c++17", f"-I{LIBRARY.parent}"]
# The largest come first. Parsing them once saves minutes.
WIDELY_INCLUDED = """driver/driver.hpp driver/backends.hpp language/settings_folder.hpp
    primitives/functions.hpp primitives/slice.hpp ir/emit.hpp ir/graph.hpp
    support/arena.hpp""".split()  # noqa: SIM905
ALL_PARTS = " ".join(f"-DONNX2LITE_WITH_{part}" for part in ("JSON", "LANGUAGE", "AUDIO", "TASK"))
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


def includes_of(name):
    return re.findall(r'#include "onnx2lite/(.*)"', (LIBRARY / name).read_text())


@cache
def reached_from(name):
    return frozenset().union(*({other} | reached_from(other) for other in includes_of(name)))


@pytest.fixture(scope="session")
def precompiled(tmp_path_factory):
    @cache
    def file_of(name):
        file = tmp_path_factory.mktemp("precompiled") / "header.pch"
        command = ["clang++", *ALONE, *STRICT, "-fpch-instantiate-templates", "-xc++-header"]
        command += ["-", "-o", file]
        subprocess.run(command, input=f'#include "onnx2lite/{name}"', text=True, check=True)
        return file

    return file_of


@pytest.mark.parametrize("header", HEADERS, ids=str)
def test_each_header_compiles_alone(header, precompiled):
    reached = reached_from(header.relative_to("onnx2lite").as_posix())
    shared = next((name for name in WIDELY_INCLUDED if name in reached), None)
    flags = ["-include-pch", precompiled(shared)] if shared else []
    compile_source("clang++", f'#include "{header}"', *ALONE, *flags)


@pytest.mark.parametrize(
    "compiler",
    [
        f"g++ -std=c++17 {ALL_PARTS}",
        "g++ -std=c++20 -DONNX2LITE_WITH_LANGUAGE -DONNX2LITE_WITH_SELF_CHECK",
        f"clang++ -std=c++17 {ALL_PARTS}",
        "clang++ -std=c++20 -stdlib=libc++",
        "arm-none-eabi-g++ -std=c++17 -mcpu=cortex-m4 --specs=nano.specs -Wno-psabi",
        "aarch64-linux-gnu-g++ -std=c++17 -DONNX2LITE_WITH_CALIBRATION",
        "x86_64-w64-mingw32-g++-posix -std=c++17",
    ],
)
def test_the_single_header_compiles(compiler):
    compile_source(
        compiler, WHOLE, f"-I{ROOT / 'single_include'}", "-Wshadow", "-Wdouble-promotion"
    )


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
    source, flags = "#include <onnx2lite/api/config.hpp>", [f"-I{ROOT / 'include'}", flag]
    with pytest.raises(AssertionError, match="would write wrong files under -ffast-math"):
        compile_source(compiler, source, *flags)
    compile_source(compiler, source, *flags, "-O2", "-fno-fast-math", "-w")


@pytest.mark.parametrize(
    ("standard", "lists", "message"),
    [
        (14, "", "needs C++17"),
        (17, "<Passes<passes::Fuse>, OpSet<ops::Relu>>", "in that order"),
        (17, "<ops::Relu>", "write convert<OpSet<"),
        (17, "<OpSet<ops::Relu>, passes::Fuse>", "Passes<passes...>"),
        (17, "<OpSet<ops::Relu, ops::Relu>, Passes<>>", "an operator is listed twice"),
        (17, "<OpSet<ops::Relu>, Passes<passes::Fuse, passes::Fuse>>", "a pass is listed twice"),
    ],
)
def test_a_slip_gives_one_plain_error(standard, lists, message):
    source = "#include <onnx2lite/onnx2lite.hpp>\n"
    source += f"using namespace onnx2lite; auto result = convert{lists}({{}});" * bool(lists)
    with pytest.raises(AssertionError) as caught:
        compile_source(f"g++ -std=c++{standard}", source, f"-I{ROOT / 'single_include'}", "-w")
    errors = set(re.findall(r" error: (.*)", str(caught.value).split("\nassert ")[0]))
    assert len(errors) == 1 and message in errors.pop()


def arduinos_macros():
    text = Path("/usr/share/arduino/hardware/arduino/avr/cores/arduino/Arduino.h").read_text()
    return "\n".join(re.findall(r"^#define (?:\w+\(|[A-Z_]+ ).*", text, re.MULTILINE))


@pytest.mark.parametrize(
    ("compiler", "start", "afterwards"),
    [
        (
            "arm-none-eabi-g++ -Wno-psabi",
            arduinos_macros,
            "sq(abs(-3)) == max(round(8.6), min(1, 2))",
        ),
        ("x86_64-w64-mingw32-g++-posix", lambda: "#include <windows.h>", "sizeof(char far*) == 8"),
        ("clang++", lambda: "#include <X11/Xlib.h>\n#include <X11/Xutil.h>", "None + Always == 2"),
    ],
)
def test_the_single_header_compiles_after_foreign_macros_and_keeps_them(
    compiler, start, afterwards
):
    source = f"{start()}\n{WHOLE}\nstatic_assert({afterwards});"
    flags = ["-std=c++17", "-Wshadow", "-Wdouble-promotion", f"-I{ROOT / 'single_include'}"]
    compile_source(compiler, source, *flags)


# The folders, from the bottom up. The headers that users include come last.
LAYERS = """api support onnx ir analysis rewrite primitives import ops tflite
    passes passes/simplify passes/layout passes/fuse passes/quantize passes/interface
    passes/schedule passes/legalize
    backends backends/litert backends/xnnpack backends/gpu backends/micro backends/ethos
    backends/edgetpu evaluate driver self_check calibration language audio task .""".split()  # noqa: SIM905
KNOW_ONNX = ("onnx/", "import/", "ops/")
MAY_KNOW_ONNX = (*KNOW_ONNX, "driver/", "language/", "audio/", "task", "onnx2lite.hpp")


def layer_of(name):
    folders = [Path("api")] if name == "version.hpp" else Path(name).parents
    return next(
        LAYERS.index(folder.as_posix()) for folder in folders if folder.as_posix() in LAYERS
    )


def test_every_folder_is_a_layer():
    assert {folder.name for folder in LIBRARY.iterdir() if folder.is_dir()} <= set(LAYERS)
    assert all((LIBRARY / layer).is_dir() for layer in LAYERS)


@pytest.mark.parametrize("header", HEADERS, ids=str)
def test_includes_point_one_way(header):
    name = header.relative_to("onnx2lite").as_posix()
    for included in includes_of(name):
        assert layer_of(included) <= layer_of(name), included
        assert name.startswith(MAY_KNOW_ONNX) or not included.startswith(KNOW_ONNX), included


def code_of(header):
    return re.sub("//.*", "", (ROOT / "include" / header).read_text())


@pytest.mark.parametrize("header", HEADERS, ids=str)
def test_only_its_back_end_names_a_target(header):
    is_own = header.parts[1] == "backends" and len(header.parts) > 3
    assert is_own or header.name == "options.hpp" or not re.search(r"\bTarget::", code_of(header))


def test_the_order_of_enumerators_steers_nothing():
    ordering = r" [<>]=? (Quantize|ErrorCode|WarningCode|Target|Precision|AxisRule|Type)::"
    assert not [header for header in HEADERS if re.search(ordering, code_of(header))]


@pytest.mark.parametrize("exceptions", ["-fexceptions", "-fno-exceptions"])
def test_the_caller_does_the_work_of_a_thread_that_cannot_start(exceptions, tmp_path):
    source = """#include <onnx2lite/support/threads.hpp>
        int main() {
          std::thread::id worker;
          onnx2lite::detail::Threads threads;
          threads.start([&] { worker = std::this_thread::get_id(); });
          threads.join();
          return worker == std::thread::id() ? 1 : worker == std::this_thread::get_id() ? 2 : 3;
        }"""
    compiler = ["g++", *ALONE, exceptions, "-pthread", "-xc++", "-"]
    subprocess.run(compiler, input=source, text=True, cwd=tmp_path, check=True)
    assert subprocess.call("./a.out", cwd=tmp_path) == 3
    # A stack of a terabyte is more than the system promises.
    assert subprocess.call("ulimit -s 1000000000; ./a.out", shell=True, cwd=tmp_path) == 2


def test_both_exception_modes_link_into_one_program(tmp_path):
    source = """#include <onnx2lite/convert.hpp>
        using namespace onnx2lite;
        bool refuses_without_exceptions(const Options& options);
        static bool refuses(const Options& options) {
          return convert<OpSet<>, Passes<>>("<html>", options).error().code == ErrorCode::MalformedFile;
        }
        #ifdef __cpp_exceptions
        int main() { return refuses({}) && refuses_without_exceptions({}) ? 0 : 1; }
        #else
        bool refuses_without_exceptions(const Options& options) { return refuses(options); }
        #endif"""
    (tmp_path / "both.cpp").write_text(source)
    compiler = f"g++ -std=c++17 -flto -Wodr -Werror -I'{ROOT / 'include'}'"
    steps = [
        f"{compiler} -c both.cpp -o with.o",
        f"{compiler} -c both.cpp -o without.o -fno-exceptions",
        f"{compiler} with.o without.o",
        "./a.out",
    ]
    subprocess.run(" && ".join(steps), shell=True, cwd=tmp_path, check=True)
