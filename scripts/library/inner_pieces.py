"""The parts of a declaration that a cut may leave out: code for open sizes, and rows of tables."""

from __future__ import annotations

from collections.abc import Iterator

from .pieces import Header, Kind, Piece
from .tokens import after, after_angles, outermost

# What these are under ONNX2LITE_FIXED_SIZES, by the tokens that they end in.
FIXED_FACTS = {
    ("kHasOpenSizes",): False,
    (".", "is_known", "("): True,
    (".", "is_symbolic", "("): False,
    ("all_known", "("): True,
}
LISTS_OF_ALL = [("pipeline", "Order"), ("produced", "Table"), ("Definition", "OwnPasses")]
POSTFIX = {".", "->", "(", "["}


def split_at(header: Header, separator: str, first: int, last: int) -> list[tuple[int, int]]:
    cuts = [at for at in outermost(header.tokens, first, last) if header.word(at) == separator]
    return list(zip([first, *(at + 1 for at in cuts)], [*cuts, last], strict=True))


def truth_if_fixed(header: Header, first: int, last: int) -> bool | None:
    """None if it is not known, or if an operand that is not known would be evaluated."""
    words = header.words(first, last)
    if "?" in words or ";" in words:
        return None
    for operator, decisive in (("||", True), ("&&", False)):
        if operator in words:
            for operand in split_at(header, operator, first, last):
                truth = truth_if_fixed(header, *operand)
                if truth is None or truth == decisive:
                    return truth
            return not decisive
    if words[0] == "!":
        truth = truth_if_fixed(header, first + 1, last)
        return None if truth is None else not truth
    if not all(word.isidentifier() or word in POSTFIX for word in words):
        return None
    return next((v for end, v in FIXED_FACTS.items() if tuple(words[-len(end) :]) == end), None)


def end_of_statement(header: Header, at: int) -> int:
    if header.word(at) == "{":
        return after(header.tokens, at)
    if header.word(at) in ("if", "for", "while", "switch"):
        parenthesis = at + 2 if header.word(at + 1) == "constexpr" else at + 1
        end = end_of_statement(header, after(header.tokens, parenthesis))
        return end_of_statement(header, end + 1) if header.word(end) == "else" else end
    while header.word(at) != ";":
        at = after(header.tokens, at)
    return at + 1


def ends_in_return(header: Header, first: int, last: int) -> bool:
    if header.word(first) != "{":
        return header.word(first) == "return"
    at = first + 1
    while end_of_statement(header, at) < last - 1:
        at = end_of_statement(header, at)
    return header.word(at) == "return"


def inner(kind: Kind, parent: Piece, first: int, last: int) -> Piece:
    """With the comments and the white space before it."""
    header = parent.header
    start, end = header.line_end(first - 1), header.line_end(last - 1)
    return Piece(kind, header, parent, parent.scope, first, last, start, end)


def code_for_open_sizes(function: Piece) -> Iterator[Piece]:
    """An `if` that never holds, and all that follows a `return` under one that always does."""
    header, at = function.header, function.first
    while at < function.last:
        begins_if = header.word(at - 1) in (";", "{", "}") and header.words(at, at + 2) == [
            "if",
            "(",
        ]
        if not begins_if:
            at += 1
            continue
        body = after(header.tokens, at + 1)
        truth = truth_if_fixed(header, at + 2, body - 1)
        end = end_of_statement(header, body)
        has_else = header.word(end) == "else"
        if truth is False and not has_else:
            yield inner(Kind.OPEN_SIZES, function, at, end)
            at = end
        elif truth and ends_in_return(header, body, end) and not has_else:
            rest = outermost(header.tokens, end, function.last)
            closing = next(i for i in rest if header.word(i) in ("}", "case", "default"))
            test = inner(Kind.OPEN_SIZES, function, at, body)
            test.start, test.end = header.tokens[at].start, header.tokens[body].start
            yield test
            if closing > end:
                yield inner(Kind.OPEN_SIZES, function, end, closing)
            at = closing
        else:
            at += 1


def elements_of(array: Piece) -> list[tuple[int, int]]:
    header = array.header
    brace = header.body_of(array)
    elements = split_at(header, ",", brace + 1, header.tokens[brace].partner)
    return [(first, last) for first, last in elements if first < last]


def rows_in(array: Piece, kind: Kind) -> Iterator[Piece]:
    for first, last in elements_of(array):
        has_comma = array.header.word(last) == ","
        yield inner(kind, array, first, last + has_comma)


def cures_in(array: Piece) -> Iterator[Piece]:
    header = array.header
    for first, last in elements_of(array):
        fields = outermost(header.tokens, first + 1, last - 1)
        commas = [at for at in fields if header.word(at) == ","]
        cure = inner(Kind.CURE, array, commas[3], last - 1)
        cure.end = header.tokens[last - 1].start
        yield cure


def entries_in(alias: Piece) -> Iterator[Piece]:
    """Of lists of types. Each takes the comma before it along, so the first of a list stays."""
    header, at = alias.header, alias.first
    while at < alias.last:
        is_row = header.word(at + 1) == "Produces"
        after_name = at + (4 if header.word(at + 1) == "passes" else 2)
        last = after_angles(header.tokens, at + 2) if is_row else after_name
        if header.word(at) == "," and header.word(last) in (",", ">"):
            start, end = header.tokens[at].start, header.tokens[last - 1].end
            yield Piece(Kind.ENTRY, header, alias, alias.scope, at, last, start, end)
        at = last if is_row else at + 1


def add_inner_pieces(header: Header) -> None:
    for piece in list(header.root.walk()):
        words = header.words(piece.first, piece.last)
        element_type = words[words.index("[") - 2] if "[" in words[2:] else ""
        if piece.kind in (Kind.FUNCTION, Kind.OPERATOR):
            piece.children = list(code_for_open_sizes(piece))
        elif piece.kind is Kind.OTHER and element_type == "Rule":
            piece.children = list(rows_in(piece, Kind.RULE))
        elif piece.kind is Kind.OTHER and element_type == "Kernel":
            piece.children = list(rows_in(piece, Kind.KERNEL))
        elif piece.kind is Kind.OTHER and element_type == "Fault":
            piece.children = list(cures_in(piece))
        elif (*piece.scope[-1:], *piece.names) in LISTS_OF_ALL:
            piece.children = list(entries_in(piece))
