"""Which of TFLite Micro's builtins each operator and each pass can put into a file.

A node is made from a Primitive, so those are the ones whose Primitive its code can reach."""

import re
import textwrap

from .dependencies import builtins_named_in, defines_primitive, is_pass
from .headers import text_of
from .names import groups_of, name_of, read_library
from .pieces import Piece

HEADER = """\
// Which of TFLite Micro's builtins the code of each operator and pass can emit, beside those that
// every converter can. Generated from the library's source by scripts/generate.py.
#pragma once

#include "onnx2lite/driver/pipeline.hpp"
#include "onnx2lite/ops/all.hpp"

ONNX2LITE_DETAIL_BEGIN
namespace produced {

using B = Builtin;
namespace ops = onnx2lite::ops;
struct EveryConverter;

template <class Source, Builtin... kBuiltins>
struct Produces {};

template <class... Rows>
struct TableOf : Rows... {};

// clang-format off
using Table = TableOf<
%s>;
// clang-format on

}  // namespace produced
ONNX2LITE_DETAIL_END
"""
# A converter takes only the members that it names from these.
LISTS = ("AllOps", "pipeline::All", "Backends")


def produced_builtins() -> str:
    library = read_library(["onnx2lite", "language", "audio", "task", "self_check"])
    named: dict[str, list[Piece]] = groups_of(library)
    for piece in library.pieces:
        named[name_of(piece)].append(piece)
    lists = [piece for name in LISTS for piece in named[name]]
    of_micro = set(builtins_named_in(named["micro::kKernels"][0])) - {"Custom"}
    primitives = set(filter(defines_primitive, library.pieces))
    always = ["onnx2lite/convert.hpp", "micro::Definition", "open sizes"]
    always += [name for name in named if name.startswith("rule ")]

    def builtins_of(*names: str) -> set[str]:
        reached = library.needed_by([p for name in (*always, *names) for p in named[name]], lists)
        return of_micro & {
            name for piece in reached & primitives for name in builtins_named_in(piece)
        }

    rows = {"EveryConverter": builtins_of()}
    for operator in sorted(set(re.findall(r"ops::[\w:]+", text_of("onnx2lite/ops/all.hpp")))):
        rows[operator] = builtins_of(operator) - rows["EveryConverter"]
    for piece in sorted(filter(is_pass, library.pieces), key=name_of):
        rows[name_of(piece)] = builtins_of(f"pass {piece.names[0]}") - rows["EveryConverter"]
    return HEADER % ",\n".join(row(source, builtins) for source, builtins in rows.items())


def row(source: str, builtins: set[str]) -> str:
    text = f"Produces<{', '.join([source, *(f'B::{name}' for name in sorted(builtins))])}>"
    return textwrap.fill(text, 98, initial_indent=" " * 4, subsequent_indent=" " * 8)
