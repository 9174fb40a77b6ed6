"""Splits a header into the pieces that a cut may keep or leave out.

It is no C++ parser: it knows the forms that the library has, as clang-format lays them out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from .tokens import Token, after, after_angles, outermost, tokenize

Scope = tuple[str, ...]
NO_NAMES = {"alignas", "decltype", "noexcept", "__attribute__"}
LINE_END = re.compile(r" *(//[^\n]*)?\n?")
FILE_COMMENT = re.compile(r"(//[^\n]*\n)*")


class Kind(Enum):
    FILE = auto()
    NAMESPACE = auto()
    CLASS = auto()
    FUNCTION = auto()
    OPERATOR = auto()
    OTHER = auto()  # A variable, an alias, an enumeration, a label or a macro.
    INCLUDE = auto()
    CONDITIONAL = auto()  # A line of #if, #else or #endif, or a directive between those.
    USING_NAMESPACE = auto()
    OPEN_SIZES = auto()  # Code that never runs under ONNX2LITE_FIXED_SIZES.
    RULE = auto()  # An element of an array of rules.
    CURE = auto()  # The last fields of a Fault.
    ENTRY = auto()  # Of a pass or an operator, in a list of all.
    KERNEL = auto()  # The row of a builtin.


@dataclass(eq=False)
class Piece:
    kind: Kind
    header: Header
    parent: Piece | None
    scope: Scope  # The namespaces and classes around it.
    first: int = 0  # Its tokens, without `last`.
    last: int = 0
    start: int = 0  # Its text, with the comments before it.
    end: int = 0
    names: list[str] = field(default_factory=list)
    qualifier: str = ""  # The class of a member that is defined outside it.
    children: list[Piece] = field(default_factory=list)

    @property
    def tokens(self) -> list[Token]:
        return self.header.tokens[self.first : self.last]

    @property
    def is_member(self) -> bool:
        return self.parent is not None and self.parent.kind is Kind.CLASS

    def own_positions(self) -> Iterator[int]:
        """Of the tokens that are in none of its children."""
        at = self.first
        for child in self.children:
            yield from range(at, child.first)
            at = child.last
        yield from range(at, self.last)

    def walk(self) -> Iterator[Piece]:
        yield self
        for child in self.children:
            yield from child.walk()


class Header:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.tokens = tokenize(text)
        self.root = Piece(Kind.FILE, self, None, (), 0, len(self.tokens) - 1, 0, len(text))
        comment = FILE_COMMENT.match(text)
        self.split(self.root, (), 0, self.root.last, comment.end() if comment else 0)

    def word(self, at: int) -> str:
        return self.tokens[at].text

    def words(self, first: int, last: int) -> list[str]:
        """Of the tokens that no bracket of the range encloses."""
        return [self.word(at) for at in outermost(self.tokens, first, last)]

    def line_end(self, at: int) -> int:
        """Where a token's line ends, if nothing but a comment follows on it."""
        rest = LINE_END.match(self.text, self.tokens[at].end)
        return rest.end() if rest else self.tokens[at].end

    def split(self, parent: Piece, scope: Scope, at: int, last: int, start: int) -> None:
        while at < last:
            piece = Piece(Kind.OTHER, self, parent, scope, at, start=start)
            self.read(piece)
            at = piece.last
            start = piece.end = self.line_end(at - 1)
            parent.children.append(piece)

    def read(self, piece: Piece) -> None:
        """Finds the piece's kind, its end, its names and its children."""
        at = piece.first
        word = self.word(at)
        if self.tokens[at].kind == "directive":
            self.read_directive(piece)
        elif word == "ONNX2LITE_DETAIL_BEGIN":
            words = [token.text for token in self.tokens]
            self.read_namespace(
                piece, ("onnx2lite", "detail"), at, words.index("ONNX2LITE_DETAIL_END", at)
            )
        elif word in ("public", "protected", "private"):
            piece.last = at + 2
        elif word == "inline" and self.word(at + 1) == "namespace":
            self.read_namespace(piece, (), at + 3, self.tokens[at + 3].partner)
        elif word == "namespace" and self.word(at + 2) != "=":
            brace = next(i for i in range(at, len(self.tokens)) if self.word(i) == "{")
            path = tuple(self.word(i) for i in range(at + 1, brace, 2))
            self.read_namespace(piece, path, brace, self.tokens[brace].partner)
        else:
            piece.last = self.end_of_declaration(at)
            self.read_declaration(piece)

    def read_directive(self, piece: Piece) -> None:
        line = self.word(piece.first)
        piece.last = piece.first + 1
        earlier = [token.text for token in self.tokens[: piece.first] if token.kind == "directive"]
        depth = sum(text.startswith("#if") - text.startswith("#endif") for text in earlier)
        if line.startswith(("#include", "#pragma once")) and depth == 0:
            piece.kind = Kind.INCLUDE
        elif line.startswith("#define") and depth == 0:
            piece.names = re.findall(r"\w+", line)[1:2]
        else:
            piece.kind = Kind.CONDITIONAL
            piece.names = re.findall(r"#define (\w+)", line)

    def read_namespace(self, piece: Piece, path: Scope, opening: int, closing: int) -> None:
        piece.kind = Kind.NAMESPACE
        piece.last = closing + 1
        self.split(piece, piece.scope + path, opening + 1, closing, self.line_end(opening))

    def end_of_declaration(self, at: int) -> int:
        while True:
            word, at = self.word(at), after(self.tokens, at)
            ends_line = "\n" in self.text[self.tokens[at - 1].end : self.tokens[at].start]
            if word == ";" or (word == "{" and ends_line and self.word(at) not in (".", "?", ":")):
                return at

    def read_declaration(self, piece: Piece) -> None:
        at = piece.first
        while self.word(at) == "template":
            at = after_angles(self.tokens, at + 1)
        words = self.words(at, piece.last)
        if words[:2] == ["using", "namespace"]:
            piece.kind = Kind.USING_NAMESPACE
            return
        if "operator" in words:
            piece.kind = Kind.OPERATOR
        else:
            name, following = self.name_in(at)
            piece.names = [self.word(name)]
            piece.qualifier = self.word(name - 2) if self.word(name - 1) == "::" else ""
            if words[0] in ("struct", "class", "union") and "{" in words:
                return self.read_class(piece)
            if words[0] == "enum" and words[1] != "class":
                piece.names += self.enumerators(piece)
            is_pointer = self.word(following + 1) == "*"
            if self.word(following) == "(" and not is_pointer:
                piece.kind = Kind.FUNCTION

    def name_in(self, at: int) -> tuple[int, int]:
        """The positions of the name that is declared, and of what follows it."""
        name = at
        while True:
            word = self.word(at)
            is_attribute = word == "[" and self.word(at + 1) == "["
            if word in NO_NAMES:
                at = after(self.tokens, at + 1)
            elif word == "<":
                at = after_angles(self.tokens, at)
            elif word in ("(", "{", "[", "=", ";", ":", "final") and not is_attribute:
                return name, at
            else:
                name = at if self.tokens[at].kind == "name" else name
                at = after(self.tokens, at)

    def body_of(self, piece: Piece) -> int:
        inside = outermost(self.tokens, piece.first, piece.last)
        return next(at for at in inside if self.word(at) == "{")

    def enumerators(self, piece: Piece) -> list[str]:
        brace = self.body_of(piece)
        inside = outermost(self.tokens, brace + 1, self.tokens[brace].partner)
        return [self.word(at) for at in inside if self.word(at - 1) in ("{", ",")]

    def read_class(self, piece: Piece) -> None:
        piece.kind = Kind.CLASS
        brace = self.body_of(piece)
        closing = self.tokens[brace].partner
        self.split(piece, (*piece.scope, piece.names[0]), brace + 1, closing, self.line_end(brace))
