"""The library as pieces, and the names by which they are asked for."""

import json
from collections import defaultdict

from .dependencies import Dependencies, is_pass, is_public
from .headers import text_of, with_includes
from .inner_pieces import add_inner_pieces
from .pieces import Header, Kind, Piece


def read_library(entries: list[str]) -> Dependencies:
    """All that these headers include."""
    paths = with_includes(*(f"onnx2lite/{entry}.hpp" for entry in entries))
    headers = [Header(path, text_of(path)) for path in paths]
    for header in headers:
        add_inner_pieces(header)
    return Dependencies(headers)


def name_of(piece: Piece) -> str:
    """As code in onnx2lite::detail would spell it."""
    if piece.is_member or not piece.names:
        return ""
    return "::".join(
        [*(n for n in piece.scope if n not in ("onnx2lite", "detail")), piece.names[0]]
    )


def rule_name(rule: Piece, library: Dependencies) -> str:
    """An element has its name as its first text, or is a constant that has."""
    constants = library.declared.get(
        rule.header.word(rule.last - 1 - (rule.tokens[-1].text == ",")), []
    )
    sources = (
        [rule] if rule.tokens[0].text == "{" else [c for c in constants if c in library.needs[rule]]
    )
    return str(json.loads(next(t.text for t in sources[0].tokens if t.text.startswith('"'))))


def groups_of(library: Dependencies) -> dict[str, list[Piece]]:
    """What may be asked for, beside single declarations. A header that users include stands for
    the public names that it brings."""
    entries = [path for path in library.included if path.count("/") == 1]
    groups: dict[str, list[Piece]] = defaultdict(list)
    for piece in library.pieces:
        if piece.kind is Kind.OPEN_SIZES:
            groups["open sizes"].append(piece)
        elif piece.kind is Kind.RULE:
            groups[f"rule {rule_name(piece, library)}"].append(piece)
        elif is_pass(piece):
            groups[f"pass {piece.names[0]}"] += [piece, *piece.children]
        elif piece.scope == ("onnx2lite", "ops") and piece.names:
            # An alias of an operator, which comes before its definition.
            groups[name_of(piece)] += library.declared[piece.tokens[-2].text]
        elif is_public(piece) and not piece.is_member:
            # The named sets would bring every operator.
            for entry in entries if piece.header.path != "onnx2lite/ops/all.hpp" else []:
                if piece.header.path in library.included[entry]:
                    groups[entry].append(piece)
    return groups
