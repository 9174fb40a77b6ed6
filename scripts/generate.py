"""Writes the generated files, or with --check says which are stale."""

import argparse
import re
import subprocess
import sys
from collections.abc import Callable
from itertools import groupby

from ai_edge_litert.schema_py_generated import BuiltinOperator
from library.headers import OWN_INCLUDE, ROOT, THIN, frame, heading, text_of, with_includes
from library.produced_builtins import produced_builtins

PYTHON_MODULE = "tools/python/onnx2lite/_convert.py"
BACKENDS = ROOT / "include" / "onnx2lite" / "backends"
BANNER = """\
// onnx2lite in one file. MIT licence. Generated from include/ by scripts/generate.py.
// Define ONNX2LITE_WITH_CALIBRATION for Calibration, which needs a heap, and ONNX2LITE_WITH_JSON
// for that, Report and saved calibrations, which need nlohmann/json. ONNX2LITE_WITH_LANGUAGE
// adds KvCache and LiteRtLmSink, and with JSON read_chat. ONNX2LITE_WITH_SELF_CHECK adds SelfCheck.
// ONNX2LITE_WITH_AUDIO adds AudioFrontEnd, and with JSON read_audio_options.
// ONNX2LITE_WITH_TASK adds TaskMetadata, and with JSON complete_task.
// ONNX2LITE_WITH_MICRO_RESOLVER adds MicroBuiltins.
// ONNX2LITE_THIN only declares convert(), for a program that compiles it once.
#pragma once
"""
BUILTIN_NAMES = """\
// Generated from LiteRT's schema by scripts/generate.py.
#pragma once

#include <string_view>

namespace onnx2lite::command {

/// By code. A file of another converter may hold any, and not just those that the library writes.
inline constexpr std::string_view kBuiltinNames[] = {
%s};

}  // namespace onnx2lite::command
"""


def inlined(header: str) -> str:
    own = OWN_INCLUDE.sub("", text_of(header)).replace("#pragma once\n", "")
    return heading(header) + re.sub(r"\n{3,}", "\n\n", own)


def backend_list() -> str:
    folders = sorted(path.parent.name for path in BACKENDS.glob("*/backend.hpp"))
    headers = sorted([*(f"{folder}/backend" for folder in folders), "registry"])
    includes = "".join(f'#include "onnx2lite/backends/{header}.hpp"\n' for header in headers)
    definitions = ",\n".join(f"    {folder}::Definition" for folder in folders)
    return (
        f"// Every back end. Generated from backends/ by scripts/generate.py.\n"
        f"#pragma once\n\n{includes}\nONNX2LITE_DETAIL_BEGIN\n\n// clang-format off\n"
        f"using Backends = Registry<\n{definitions}>;\n// clang-format on\n\nONNX2LITE_DETAIL_END\n"
    )


def single_header() -> str:
    parts = {
        "": ["onnx2lite", "extend"],
        "defined(ONNX2LITE_WITH_MICRO_RESOLVER)": ["micro_resolver"],
        "defined(ONNX2LITE_WITH_LANGUAGE)": ["language"],
        "defined(ONNX2LITE_WITH_AUDIO)": ["audio"],
        "defined(ONNX2LITE_WITH_TASK)": ["task"],
        "defined(ONNX2LITE_WITH_SELF_CHECK)": ["self_check"],
        "defined(ONNX2LITE_WITH_THREADS)": ["threads"],
        "defined(ONNX2LITE_WITH_CALIBRATION)": ["calibration"],
        "defined(ONNX2LITE_WITH_JSON)": ["calibration_json", "report"],
        "defined(ONNX2LITE_WITH_LANGUAGE) && defined(ONNX2LITE_WITH_JSON)": ["language_json"],
        "defined(ONNX2LITE_WITH_AUDIO) && defined(ONNX2LITE_WITH_JSON)": ["audio_json"],
        "defined(ONNX2LITE_WITH_TASK) && defined(ONNX2LITE_WITH_JSON)": ["task_json"],
    }
    # A header is there under any of the conditions whose parts include it.
    conditions: dict[str, list[str]] = {}
    interface = with_includes(THIN)[:-1]
    for condition, headers in parts.items():
        for header in with_includes(*(f"onnx2lite/{name}.hpp" for name in headers)):
            if header not in interface:
                conditions.setdefault(header, []).append(condition)
    text = ""
    for anyone, group in groupby(conditions, lambda h: conditions[h] if conditions[h][0] else []):
        part = "".join(map(inlined, group))
        either = " || ".join(f"({one})" if "&&" in one else one for one in anyone)
        text += f"\n#if {either}\n{part}#endif\n" if anyone else part
    before, after = frame()
    thin = f"{''.join(map(inlined, interface))}\n#ifdef ONNX2LITE_THIN{inlined(THIN)}"
    return f"{BANNER}{before}{thin}#else\n{text}#endif  // ONNX2LITE_THIN\n{after}"


def output_of(*command: str, given: str | None = None) -> str:
    return subprocess.check_output(command, input=given, encoding="utf-8")


def with_keywords(module: str, command: str) -> str:
    """The module with the command's flags as the keywords of convert()."""
    first = "# Generated from the command's table of flags by scripts/generate.py.\n"
    last = "# End of the generated lines.\n"
    text = (ROOT / module).read_text(encoding="utf-8")
    keywords = output_of(command, "--list-keywords")
    text = text.split(first)[0] + first + keywords + last + text.split(last)[1]
    return output_of(
        sys.executable, "-m", "ruff", "format", "--stdin-filename", str(ROOT / module), given=text
    )


def builtin_names() -> str:
    names = {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}
    return BUILTIN_NAMES % "".join(f'    "{names[code]}",\n' for code in range(len(names)))


def with_listing(page: str, command: str, flag: str, fence: str = "") -> str:
    """The page with what the command prints in the place of everything after its marker."""
    printed = output_of(command, flag)
    marker = f"<!-- Generated from `onnx2lite {flag}` by scripts/generate.py. -->\n"
    start = (ROOT / page).read_text(encoding="utf-8").split(marker)[0]
    lines = "\n".join(line.rstrip() for line in printed.strip().splitlines())
    return start + marker + (f"```{fence}\n{lines}\n```\n" if fence else f"\n{lines}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--command", default=str(ROOT / "build" / "onnx2lite"))
    arguments = parser.parse_args()
    command = arguments.command
    # In this order, since the single header holds the first two.
    writers: dict[str, Callable[[], str]] = {
        "include/onnx2lite/driver/backends.hpp": backend_list,
        "include/onnx2lite/driver/produced_builtins.hpp": produced_builtins,
        "single_include/onnx2lite/onnx2lite.hpp": single_header,
        "docs/operators.md": lambda: with_listing("docs/operators.md", command, "--list-ops"),
        "docs/rules.md": lambda: with_listing("docs/rules.md", command, "--list-rules"),
        "docs/command.md": lambda: with_listing("docs/command.md", command, "--help", "text"),
        PYTHON_MODULE: lambda: with_keywords(PYTHON_MODULE, command),
        "tools/command/builtin_names.hpp": builtin_names,
    }
    is_fresh = True
    for name, writer in writers.items():
        text = writer()
        if (ROOT / name).read_text("utf-8") == text:
            continue
        is_fresh = False
        if arguments.check:
            print(f"{name} is stale; run scripts/generate.py")
        else:
            (ROOT / name).write_text(text, encoding="utf-8")
    return 1 if arguments.check and not is_fresh else 0


if __name__ == "__main__":
    sys.exit(main())
