"""Writes the table from which `onnx2lite --emit-header` cuts, as C++. The build runs it.

The structs are those of tools/command/library_index.hpp."""

import sys
from collections.abc import Iterator
from pathlib import Path

from library.dependencies import DETAIL, Dependencies, gate_of, is_public
from library.headers import ROOT, THIN, frame, heading
from library.names import groups_of, name_of, read_library
from library.pieces import Header, Kind, Piece
from library.tokens import without_comments

ENTRIES = [
    "thin",
    "onnx2lite",
    "micro_resolver",
    "language",
    "audio",
    "task",
    "calibration",
    "calibration_json",
]
ALWAYS = -1
# What a cut leaves out may have been the only reader of a variable.
QUIET = """
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-but-set-parameter"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#endif
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunused"
#endif
"""
LOUD = "\n#ifdef __GNUC__\n#pragma GCC diagnostic pop\n#endif\n"
SOURCE = """\
#include "library_index.hpp"
#include "onnx2lite/calibration/method.hpp"
#include "onnx2lite/thin.hpp"

namespace onnx2lite::command {{
constexpr LibraryIndex::Piece kPieces[] = {{{pieces}}};
constexpr int kNeeds[] = {{{needs}}};
constexpr LibraryIndex::Segment kSegments[] = {{{segments}}};
constexpr LibraryIndex::Enumerator kEnumerators[] = {{{enumerators}}};
constexpr LibraryIndex::Backend kBackends[] = {{{backends}}};
const LibraryIndex kLibrary{{
    {{kPieces, std::size(kPieces)}}, {{kNeeds, std::size(kNeeds)}},
    {{kSegments, std::size(kSegments)}}, {{kEnumerators, std::size(kEnumerators)}},
    {{kBackends, std::size(kBackends)}},
    {text},
    {licence}}};
}}
"""


def shown(piece: Piece, start: int, end: int) -> str:
    """The comments of inner code stay behind, since they speak of much that a cut leaves out."""
    text = piece.header.text[start:end]
    is_inner_file = piece.kind is Kind.FILE and not any(map(is_public, piece.walk()))
    return without_comments(text) if is_inner_file or piece.scope[:2] == DETAIL else text


def segments_of(piece: Piece) -> Iterator[tuple[Piece, str]]:
    at = piece.start
    for child in piece.children:
        yield piece, shown(piece, at, child.start)
        yield from segments_of(child)
        at = child.end
    yield piece, shown(piece, at, piece.end)


def all_segments(headers: list[Header], numbers: dict[Piece, int]) -> Iterator[tuple[int, str]]:
    before, after = frame()
    yield ALWAYS, before + QUIET
    for header in headers:
        if header.path == THIN:
            yield ALWAYS, "\n#ifdef ONNX2LITE_THIN"
        yield numbers[header.root], heading(header.path)
        yield from ((numbers[piece], text) for piece, text in segments_of(header.root) if text)
        if header.path == THIN:
            yield ALWAYS, "#else\n"
    yield ALWAYS, "#endif  // ONNX2LITE_THIN\n" + LOUD + after


def enumerators_of(library: Dependencies) -> Iterator[str]:
    for piece in library.pieces:
        is_of_options = piece.header.path in library.included[THIN] or "method" in piece.header.path
        if is_of_options and name_of(piece) and is_public(piece) and piece.tokens[0].text == "enum":
            for name in piece.header.enumerators(piece):
                value = f"{name_of(piece)}::{name}"
                yield f'{{"{name_of(piece)}", static_cast<int>({value}), "{name}"}}'


def backends_of(library: Dependencies) -> Iterator[str]:
    for definition in library.declared["Definition"]:
        words = [token.text for token in definition.tokens]
        yield f'{{Target::{words[words.index("Target") + 2]}, "{name_of(definition)}"}}'


def literal(text: str) -> str:
    plain = range(ord(" "), ord("~") + 1)
    spelt = (chr(b) if b in plain and chr(b) not in '"\\?' else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(spelt)}"'


def piece_table(library: Dependencies, numbers: dict[Piece, int]) -> tuple[list[str], list[str]]:
    """The pieces and then the groups, and the numbers of what they need."""
    rows = [(name_of(p), p.parent, gate_of(p), library.needs[p]) for p in library.pieces]
    rows += [(name, None, None, members) for name, members in groups_of(library).items()]
    pieces: list[str] = []
    needs: list[str] = []
    for name, parent, gate, needed in rows:
        first = len(needs)
        needs += map(str, sorted({numbers[piece] for piece in needed}))
        around = numbers[parent] if parent else ALWAYS
        follows_parent = "true" if gate else "false"
        pieces.append(f"{{{literal(name)}, {around}, {follows_parent}, {first}, {len(needs)}}}")
    return pieces, needs


def index_source() -> str:
    library = read_library(ENTRIES)
    numbers = {piece: number for number, piece in enumerate(library.pieces)}
    pieces, needs = piece_table(library, numbers)
    segments = list(all_segments(library.headers, numbers))
    rows = ",\n".join
    return SOURCE.format(
        pieces=rows(pieces),
        needs=rows(needs),
        segments=rows(f"{{{number}, {len(text.encode())}}}" for number, text in segments),
        enumerators=rows(enumerators_of(library)),
        backends=rows(backends_of(library)),
        text="\n".join(literal(text) for _, text in segments),
        licence=literal((ROOT / "LICENSE").read_text(encoding="utf-8")),
    )


if __name__ == "__main__":
    output, dependency_file = map(Path, sys.argv[1:])
    output.write_text(index_source(), encoding="utf-8")
    sources = [
        *(ROOT / "include").rglob("*.hpp"),
        *ROOT.glob("scripts/library/*.py"),
        ROOT / "LICENSE",
    ]
    escaped = (path.as_posix().replace(" ", "\\ ") for path in sorted(sources))
    dependency_file.write_text(f"{output.as_posix()}: {' '.join(escaped)}\n", encoding="utf-8")
