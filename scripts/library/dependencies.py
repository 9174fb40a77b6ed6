"""Which pieces each piece needs. It goes by names, so all overloads in sight stay together."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from .headers import OWN_INCLUDE
from .inner_pieces import FIXED_FACTS
from .pieces import Header, Kind, Piece, Scope
from .tokens import Token, after

DETAIL = ("onnx2lite", "detail")
INNER = (Kind.OPEN_SIZES, Kind.RULE, Kind.CURE, Kind.ENTRY, Kind.KERNEL)
# The language or the standard library calls these without a word in our source.
CALLED_UNSEEN = {"begin", "end", "data", "size", "push_back", "swap", "get"}
# After these, a name is an expression and not that of a new variable.
BEFORE_EXPRESSIONS = {"return", "else", "case", "throw", "new", "typename", "using", "struct"}


def is_public(piece: Piece) -> bool:
    is_declaration = bool(piece.names) or piece.kind in (Kind.USING_NAMESPACE, Kind.OPERATOR)
    return is_declaration and piece.scope[:2] != DETAIL


def is_pass(piece: Piece) -> bool:
    """Or the declaration of one that an optional header defines."""
    return piece.scope == (*DETAIL, "passes") and piece.tokens[0].text == "struct"


def is_operator(piece: Piece) -> bool:
    """Or the alias that gives one its public name."""
    is_inner = not piece.is_member and piece.scope[:3] == (*DETAIL, "ops")
    return is_inner or piece.scope == ("onnx2lite", "ops")


def builtins_named_in(piece: Piece) -> list[str]:
    words = [token.text for token in piece.tokens]
    return [words[at] for at in range(2, len(words)) if words[at - 2 : at] == ["Builtin", "::"]]


def namespaces_opened_in(piece: Piece) -> set[str]:
    words = [token.text for token in piece.tokens]
    directives = (at for at, word in enumerate(words[:-1]) if word == "using")
    return {words[words.index(";", at) - 1] for at in directives if words[at + 1] == "namespace"}


def defines_primitive(piece: Piece) -> bool:
    own = " ".join(map(piece.header.word, piece.own_positions()))
    return re.search(r"constexpr Primitive \w+ =", own) is not None


def is_optional_member(member: Piece) -> bool:
    """Whether a class may be kept without it. Its layout and its conversions never change."""
    assert member.parent
    if is_pass(member.parent):
        # The pipeline names every pass, but asks no more of those that it does not run.
        return bool(member.names) and member.names[0] not in ("name", "slot", "is_core")
    if member.kind is not Kind.FUNCTION or is_public(member):
        return False
    is_virtual = any(token.text in ("virtual", "override", "friend") for token in member.tokens)
    return not is_virtual and member.names[0] not in (*CALLED_UNSEEN, *member.parent.names)


def is_generic(piece: Piece) -> bool:
    is_template = piece.header.word(piece.first) == "template"
    return is_template or (
        piece.is_member and piece.parent is not None and is_generic(piece.parent)
    )


def gate_of(piece: Piece) -> Piece | None:
    """A piece is left out with its gate. Any other piece brings what is around it."""
    return piece.parent if piece.is_member or piece.kind in INNER else None


def declares_variable(tokens: list[Token], at: int) -> bool:
    before, following = tokens[at - 1], tokens[at + 1].text
    if before.text in ("&", "*", ">"):
        # As clang-format writes a type, and no operator.
        is_after_type = tokens[at - 2].end == before.start and before.end < tokens[at].start
    else:
        is_after_type = before.kind == "name" and before.text not in BEFORE_EXPRESSIONS
    return is_after_type and following in ("=", ",", ";", ":", ")", "{", "[")


class Dependencies:
    def __init__(self, headers: list[Header]) -> None:
        self.headers = headers
        self.pieces = [piece for header in headers for piece in header.root.walk()]
        self.included: dict[str, set[str]] = {}
        for header in headers:
            direct = OWN_INCLUDE.findall(header.text)
            self.included[header.path] = {header.path}.union(
                *map(self.included.__getitem__, direct)
            )
        self.declared: dict[str, list[Piece]] = defaultdict(list)
        self.members: dict[str, list[Piece]] = defaultdict(list)
        self.directives: dict[Scope, list[Piece]] = defaultdict(list)
        self.includes: dict[str, list[Piece]] = defaultdict(list)
        self.namespaces: dict[str, list[Piece]] = {}
        for piece in self.pieces:
            if piece.kind is Kind.NAMESPACE and piece.children:
                for name in piece.children[0].scope:
                    self.namespaces.setdefault(name, []).append(piece)
            if piece.kind is Kind.INCLUDE and piece.tokens[0].text.endswith(">"):
                self.includes[piece.tokens[0].text].append(piece)
            if piece.kind is Kind.USING_NAMESPACE:
                self.directives[piece.scope].append(piece)
            for name in piece.names:
                is_of_class = piece.is_member or (piece.qualifier and piece.kind is Kind.FUNCTION)
                (self.members if is_of_class else self.declared)[name].append(piece)
        for fact in FIXED_FACTS:
            name = next(word for word in fact if word.isidentifier())
            scopes = {piece.scope for piece in self.declared[name] + self.members[name]}
            assert len(scopes) == 1, (
                f"{name} must mean one thing, since a cut takes it for a constant"
            )
        self.found_by_argument: set[Piece] = set()
        self.needs = {
            piece: [*self.surroundings(piece), *self.named_in(piece)] for piece in self.pieces
        }
        for piece in self.pieces:
            self.follow_class(piece)
        rows = {builtins_named_in(p)[0]: p for p in self.pieces if p.kind is Kind.KERNEL}
        for primitive in filter(defines_primitive, self.pieces):
            self.needs[primitive] += [rows[builtin] for builtin in builtins_named_in(primitive)]

    def needed_by(self, roots: list[Piece], opaque: list[Piece]) -> set[Piece]:
        """With the roots, and without what only the opaque ones need."""
        wanted, queue = set(roots), list(roots)
        kept: set[Piece] = set()
        waiting: dict[Piece, list[Piece]] = defaultdict(list)
        while queue:
            piece = queue.pop()
            if (gate := gate_of(piece)) and gate not in kept:
                waiting[gate].append(piece)
            elif piece not in opaque:
                kept.add(piece)
                new = set(self.needs[piece]) - wanted
                wanted |= new
                queue += [*waiting.pop(piece, []), *new]
        return kept

    def surroundings(self, piece: Piece) -> Iterator[Piece]:
        for child in piece.children:
            if child.kind is Kind.CONDITIONAL or (
                child.is_member and not is_optional_member(child)
            ):
                yield child
        if piece.children and piece.children[0].kind is Kind.RULE:
            yield piece.children[0]  # An array cannot be empty.
        if piece.kind is Kind.USING_NAMESPACE:
            yield from self.namespaces.get(piece.tokens[-2].text, [])[:1]
        if piece.kind is Kind.FILE:
            # A header may count on what another one includes.
            for includes in self.includes.values():
                if any(i.header.path in self.included[piece.header.path] for i in includes):
                    yield includes[0]

    def follow_class(self, piece: Piece) -> None:
        """What no name leads to comes with a class: its operators, the definitions of its
        members, and its entries in the lists of all passes and operators."""
        if piece.is_member or not piece.parent:
            return
        if piece.kind is Kind.ENTRY:
            subjects = [s for s in self.needs[piece] if is_pass(s) or is_operator(s)]
            assert subjects, f"no cut would keep {piece.header.text[piece.start : piece.end]}"
            # The list sees only the declaration of a pass that an optional header defines.
            names = [subject.names[0] for subject in subjects if is_pass(subject)]
            subjects += [s for name in names for s in self.declared[name] if is_pass(s)]
            for subject in dict.fromkeys(subjects):
                # A pass that is only named, and cannot run, needs no entry.
                runs = [c for c in subject.children if is_pass(subject) and c.names == ["run"]]
                self.needs[runs[0] if runs else subject].append(piece)
        elif piece.kind is Kind.OPERATOR or piece in self.found_by_argument:
            self.needs[max(self.parameter_types(piece), key=self.pieces.index)].append(piece)
        elif piece.qualifier and piece.kind is Kind.FUNCTION:
            for member in self.members[piece.names[0]]:
                if member.is_member and member.scope[-1] == piece.qualifier:
                    self.needs[member].append(piece)
        elif piece.kind is Kind.FUNCTION and piece.tokens[-1].text == ";":
            self.needs[piece] += [
                d for d in self.declared[piece.names[0]] if d.scope == piece.scope
            ]

    def named_in(self, piece: Piece) -> Iterator[Piece]:
        tokens = piece.header.tokens
        if piece.kind in (Kind.FILE, Kind.NAMESPACE, Kind.INCLUDE):
            return
        if tokens[piece.first].kind == "directive":
            yield from (f for f in self.named_in_macro(tokens[piece.first]) if f.names[0].isupper())
            return
        whole = piece.parent if piece.kind in INNER and piece.parent else piece
        local_uses = set() if piece.kind is Kind.CLASS else self.uses_of_locals(whole)
        opened = namespaces_opened_in(whole)
        for at in piece.own_positions():
            if tokens[at].kind == "directive":
                found_in_macro = self.named_in_macro(tokens[at])
                yield from (found for found in found_in_macro if found.header is piece.header)
            elif tokens[at].kind == "name" and at not in local_uses:
                for found in self.lookup(whole, at, opened):
                    if found is piece:
                        continue
                    if found.header.path not in self.included[piece.header.path]:
                        yield from self.instantiated_later(whole, found)
                        continue
                    yield found
                    if tokens[at - 1].text in (".", "->"):
                        yield from self.class_behind_pointer(found)
                    if piece.names == ["faults"]:
                        yield from found.children
                    # A pass that is needed or built on is whole.
                    if is_pass(found) and (piece.names in (["Needs"], ["Core"]) or is_pass(piece)):
                        yield from found.children

    def class_behind_pointer(self, member: Piece) -> Iterator[Piece]:
        """Code may reach into a class that it never names, by a pointer that an earlier header
        has to it."""
        owner = member.parent
        if owner and any(
            other.scope == owner.scope and other.header is not owner.header
            for other in self.declared.get(owner.names[0], [])
        ):
            yield owner

    def named_in_macro(self, directive: Token) -> Iterator[Piece]:
        for name in re.findall(r"\w+", directive.text):
            yield from self.declared.get(name, []) + self.members.get(name, [])

    def instantiated_later(self, piece: Piece, found: Piece) -> Iterator[Piece]:
        """A header knows only what it includes, but a template sees later classes too."""
        if is_generic(piece) and found.is_member:
            yield found
        elif is_generic(piece) and self.takes_own_class(found):
            overloads = self.declared[found.names[0]]
            if any(other.header.path in self.included[piece.header.path] for other in overloads):
                self.found_by_argument.add(found)

    def uses_of_locals(self, piece: Piece) -> set[int]:
        """The positions of names that stand for a parameter or a local variable."""
        tokens = piece.header.tokens
        uses: set[int] = set()
        brackets: list[int] = []
        visible: dict[str, tuple[int, bool]] = {}  # Up to where, and whether it may be called.
        for at in range(piece.first, piece.last):
            token = tokens[at]
            if token.partner >= 0:
                brackets.append(at) if token.partner > at else brackets.pop()
            if token.kind != "name" or tokens[at - 1].text in (".", "->", "::"):
                continue
            end, may_be_called = visible.get(token.text, (0, False))
            if brackets and declares_variable(tokens, at):
                is_parameter = tokens[brackets[-1]].text != "{"
                blocks = [tokens[i].partner for i in brackets if tokens[i].text == "{"]
                # A parameter is taken to last to the end of the block, so it hides no call.
                visible[token.text] = (blocks[-1] if blocks else piece.last, not is_parameter)
                uses.add(at)
            elif at < end and tokens[at + 1].text not in (["::"] if may_be_called else ["::", "("]):
                uses.add(at)
        return uses

    def lookup(self, piece: Piece, at: int, opened: set[str]) -> Iterator[Piece]:
        tokens = piece.header.tokens
        name = tokens[at].text
        before = at - 2 if tokens[at - 1].text == "template" else at - 1
        members = self.members.get(name, [])
        of_any_class = [m for m in members if m.is_member and m.parent and not is_pass(m.parent)]
        if tokens[before].text in (".", "->"):
            yield from of_any_class
        elif tokens[before].text == "::":
            qualifier = tokens[before - 1].text
            if qualifier in self.namespaces:
                yield from self.in_namespace(qualifier, name)
            elif qualifier != "std":
                yield from [m for m in members if m.scope[-1] == qualifier] or of_any_class
        else:
            own = [m for m in members if m.is_member and piece.scope[: len(m.scope)] == m.scope]
            if own:
                yield from own
                return
            if piece.is_member or piece.qualifier:
                yield from of_any_class  # It may be inherited.
            yield from self.in_sight(piece, name, opened, tokens[after(tokens, at)].text == "(")

    def in_namespace(self, namespace: str, name: str) -> Iterator[Piece]:
        for found in self.declared.get(name, []):
            if found.scope[-1:] == (namespace,):
                yield found
        # The namespace itself may be an alias, or be opened in another.
        yield from self.declared.get(namespace, []) if namespace == "passes" else []

    def in_sight(self, piece: Piece, name: str, opened: set[str], is_call: bool) -> Iterator[Piece]:
        around = [piece.scope[:depth] for depth in range(len(piece.scope) + 1)]
        directives = [directive for scope in around for directive in self.directives.get(scope, [])]
        for found in self.declared.get(name, []):
            innermost = found.scope[-1] if found.scope else ""
            opening = [d for d in directives if d.tokens[-2].text == innermost]
            is_by_argument = is_call and self.takes_own_class(found)
            if found.scope in around or innermost in opened or opening or is_by_argument:
                yield found
                yield from opening

    def takes_own_class(self, function: Piece) -> bool:
        """Whether a call from anywhere may find it through the type of an argument."""
        return function.kind is Kind.FUNCTION and any(
            found.scope == function.scope for found in self.parameter_types(function)
        )

    def parameter_types(self, function: Piece) -> Iterator[Piece]:
        tokens = function.header.tokens
        opening = next(at for at in range(function.first, function.last) if tokens[at].text == "(")
        for token in tokens[opening : tokens[opening].partner]:
            for found in self.declared.get(token.text, []):
                is_type = found.kind is not Kind.FUNCTION and token.text[0].isupper()
                if is_type and found.header.path in self.included[function.header.path]:
                    yield found
