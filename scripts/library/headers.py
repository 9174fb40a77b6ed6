"""What the single header and the cut ones share: the order of the headers, and the frame."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OWN_INCLUDE = re.compile(r'#include "(onnx2lite/[^"]+)"')
THIN = "onnx2lite/thin.hpp"
FOREIGN_MACROS = {
    "Arduino": "F abs bit constrain degrees max min radians round sq word",
    "windows.h": "far near small",
    "X11": "Always Bool Complex False None Status Success True",
}


def text_of(header: str) -> str:
    return (ROOT / "include" / header).read_text(encoding="utf-8")


def with_includes(*headers: str) -> list[str]:
    """Each once, after all that it includes."""
    order: list[str] = []

    def add(header: str) -> None:
        if header not in order:
            for included in OWN_INCLUDE.findall(text_of(header)):
                add(included)
            order.append(header)

    for header in headers:
        add(header)
    return order


def heading(header: str) -> str:
    return f"\n// ---- {header.removeprefix('onnx2lite/')}\n"


def frame() -> tuple[str, str]:
    """What comes before the first header, and after the last."""
    before = """\
#if __cplusplus < 201703L && (!defined(_MSVC_LANG) || _MSVC_LANG < 201703L)
#error "onnx2lite needs C++17; add -std=c++17"
#else
"""
    after = "\n"
    for owner, names in FOREIGN_MACROS.items():
        before += f"\n// The macros of {owner} come back at the end.\n"
        for name in names.split():
            before += f'#pragma push_macro("{name}")\n#undef {name}\n'
            after += f'#pragma pop_macro("{name}")\n'
    return before, f"{after}#endif\n"
