"""The tokens of a C++ header, with its brackets paired."""

import re
from dataclasses import dataclass

TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
      | (?P<directive>^\#(?:\\\n|[^\n])*)
      | (?P<literal>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d[\w'.]*)
      | (?P<name>[A-Za-z_]\w*)
      | (?P<symbol>::|->|&&|\|\||[<>=!]=|\S)""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
OPENING = ("(", "[", "{")
CLOSING = (")", "]", "}")


@dataclass
class Token:
    kind: str
    text: str
    start: int
    end: int
    partner: int = -1  # For a bracket, the position of the other one.


def tokenize(text: str) -> list[Token]:
    """Leaves out comments, and ends with an empty token."""
    tokens: list[Token] = []
    open_brackets: list[int] = []
    for match in TOKEN.finditer(text):
        if match.lastgroup == "comment":
            continue
        token = Token(match.lastgroup or "", match.group(), match.start(), match.end())
        if token.text in OPENING:
            open_brackets.append(len(tokens))
        elif token.text in CLOSING:
            token.partner = open_brackets.pop()
            tokens[token.partner].partner = len(tokens)
        tokens.append(token)
    return [*tokens, Token("end", "", len(text), len(text))]


def without_comments(text: str) -> str:
    """Those that name an argument stay."""
    marked = TOKEN.sub(
        lambda match: "\0" if match.group().startswith("//") else match.group(), text
    )
    return re.sub(r"^ *\0\n| *\0", "", marked, flags=re.MULTILINE)


def after(tokens: list[Token], at: int) -> int:
    """The position after a token, or after the whole bracket that it opens."""
    return max(at, tokens[at].partner) + 1


def after_angles(tokens: list[Token], at: int) -> int:
    """The position after the template arguments that begin at `at`."""
    depth = 0
    while True:
        depth += {"<": 1, ">": -1}.get(tokens[at].text, 0)
        at = after(tokens, at)
        if depth == 0:
            return at


def outermost(tokens: list[Token], begin: int, end: int) -> list[int]:
    """The positions of the tokens that no bracket of the range encloses."""
    positions = []
    while begin < end:
        positions.append(begin)
        begin = after(tokens, begin)
    return positions
