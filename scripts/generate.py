"""Writes the generated files, or with --check says which are stale."""

import argparse
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from ai_edge_litert.schema_py_generated import BuiltinOperator

ROOT = Path(__file__).resolve().parent.parent
PYTHON_MODULE = "tools/python/onnx2lite/_convert.py"
BACKENDS = ROOT / "include" / "onnx2lite" / "backends"
OWN_INCLUDE = re.compile(r'#include "(onnx2lite/[^"]+)"')
BANNER = """\
// onnx2lite in one file. MIT licence. Generated from include/ by scripts/generate.py.
// Define ONNX2LITE_WITH_CALIBRATION for Calibration, which needs a heap, and ONNX2LITE_WITH_JSON
// for that, Report and saved calibrations, which need nlohmann/json. ONNX2LITE_WITH_LANGUAGE
// adds KvCache and LiteRtLmSink, and with JSON read_chat. ONNX2LITE_WITH_SELF_CHECK adds SelfCheck.
#pragma once
#if __cplusplus < 201703L && (!defined(_MSVC_LANG) || _MSVC_LANG < 201703L)
#error "onnx2lite needs C++17; add -std=c++17"
#else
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
FOREIGN_MACROS = {
    "Arduino": "F abs bit constrain degrees max min radians round sq word",
    "windows.h": "far near small",
    "X11": "Always Bool Complex False None Status Success True",
}


def without_foreign_macros(text: str) -> str:
    before = after = ""
    for owner, names in FOREIGN_MACROS.items():
        before += f"\n// The macros of {owner} come back at the end.\n"
        for name in names.split():
            before += f'#pragma push_macro("{name}")\n#undef {name}\n'
            after += f'#pragma pop_macro("{name}")\n'
    return f"{before}{text}\n{after}"


def text_of(header: str) -> str:
    return (ROOT / "include" / header).read_text(encoding="utf-8")


def add_with_includes(header: str, order: list[str]) -> None:
    if header in order:
        return
    for included in OWN_INCLUDE.findall(text_of(header)):
        add_with_includes(included, order)
    order.append(header)


def inlined(header: str) -> str:
    own = OWN_INCLUDE.sub("", text_of(header)).replace("#pragma once\n", "")
    return f"\n// ---- {header}\n" + re.sub(r"\n{3,}", "\n\n", own)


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
        "defined(ONNX2LITE_WITH_LANGUAGE)": ["language"],
        "defined(ONNX2LITE_WITH_SELF_CHECK)": ["self_check"],
        "defined(ONNX2LITE_WITH_CALIBRATION)": ["calibration"],
        "defined(ONNX2LITE_WITH_JSON)": ["calibration_json", "report"],
        "defined(ONNX2LITE_WITH_LANGUAGE) && defined(ONNX2LITE_WITH_JSON)": ["language_json"],
    }
    # A header is there under any of the conditions whose parts include it.
    conditions: dict[str, list[str]] = {}
    for condition, headers in parts.items():
        order: list[str] = []
        for header in headers:
            add_with_includes(f"onnx2lite/{header}.hpp", order)
        for header in order:
            conditions.setdefault(header, []).append(condition)
    text = ""
    for anyone, group in groupby(conditions, lambda h: conditions[h] if conditions[h][0] else []):
        part = "".join(map(inlined, group))
        either = " || ".join(f"({one})" if "&&" in one else one for one in anyone)
        text += f"\n#if {either}\n{part}#endif\n" if anyone else part
    return f"{BANNER}{without_foreign_macros(text)}#endif\n"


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
    files = {
        "include/onnx2lite/driver/backends.hpp": backend_list(),
        "single_include/onnx2lite/onnx2lite.hpp": single_header(),
        "docs/operators.md": with_listing("docs/operators.md", arguments.command, "--list-ops"),
        "docs/rules.md": with_listing("docs/rules.md", arguments.command, "--list-rules"),
        "docs/command.md": with_listing("docs/command.md", arguments.command, "--help", "text"),
        PYTHON_MODULE: with_keywords(PYTHON_MODULE, arguments.command),
        "tools/command/builtin_names.hpp": builtin_names(),
    }
    stale = [name for name, text in files.items() if (ROOT / name).read_text("utf-8") != text]
    for name in stale:
        if arguments.check:
            print(f"{name} is stale; run scripts/generate.py")
        else:
            (ROOT / name).write_text(files[name], encoding="utf-8")
    return 1 if stale and arguments.check else 0


if __name__ == "__main__":
    sys.exit(main())
