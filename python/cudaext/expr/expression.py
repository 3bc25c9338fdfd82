"""Parses the part of C's expression syntax that can be compiled for a whole grid."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from cudaext.expr.bytecode import Unsupported

_TOKEN = re.compile(
    r"""0[xX]\w+ | \.?\d(?:[eE][-+]|[\w.])* | [$A-Za-z_][\w$]*(?:::[A-Za-z_]\w*)*
    | '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*"
    | <<= | >>= | [-+*/%&|^=!<>]= | -> | \+\+ | -- | && | \|\| | << | >> | \S""",
    re.VERBOSE,
)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: level for level, row in enumerate(_LEVELS) for op in row.split()}
_TYPE_WORD = re.compile(r"signed|unsigned|char|short|int|long|float|double|size_t|u?int\d+_t")
_NAME = re.compile(r"[A-Za-z_][\w:]*")
_CHANGES = re.compile(r"\+\+|--|(?:[-+*/%&|^]|<<|>>)?=")
_MOST_TOKENS = 20_000

Kind = Literal[
    "name", "integer", "real", "unary", "binary", "choice", "cast", "index", "member", "test"
]


class Node(NamedTuple):
    kind: Kind
    #: The name, literal, operator, type, member (with its `.` or `->`) or `$isnan`/`$isinf`.
    word: str
    operands: tuple[Node, ...] = ()

    def spell(self, operands: list[str]) -> str:
        """Return this node as text in which no precedence is left to chance."""
        forms = {
            "unary": "({w} {0})",
            "binary": "({0} {w} {1})",
            "choice": "({0} ? {1} : {2})",
            "cast": "(({w}) {0})",
            "index": "{0}[{1}]",
            "member": "{0}{w}",
            "test": "{w}({0})",
        }
        return forms.get(self.kind, "{w}").format(*operands, w=self.word)

    def __str__(self) -> str:
        return self.spell([str(operand) for operand in self.operands])


def changes_state(text: str) -> bool:
    """Whether the expression assigns, increments or decrements."""
    return any(_CHANGES.fullmatch(token) for token in _TOKEN.findall(text))


def convenience_variables(text: str) -> set[str]:
    return {token for token in _TOKEN.findall(text) if token.startswith("$")}


def beginnings(text: str) -> list[str]:
    """Return each part that ends at an `&&` and must hold for the whole to, the longest first.

    The rest of `text` need not be something that `parse` takes.
    """
    found: list[str] = []
    depth = 0
    for token in _TOKEN.finditer(text):
        word = token[0]
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth == 0 and (word in ("||", "?", ",") or _CHANGES.fullmatch(word)):
            return []
        if depth == 0 and word == "&&":
            found.insert(0, text[: token.start()])
    return found


def parse(text: str, given: Collection[str] = ()) -> Node:
    """Raise Unsupported for whatever is left to gdb, syntax errors included.

    `given` are the convenience variables that count as names.
    """
    tokens = _TOKEN.findall(text)
    if len(tokens) > _MOST_TOKENS:
        raise Unsupported("the expression is too long")
    parser = _Parser(tokens, given)
    try:
        tree = parser.choice()
    except RecursionError:
        raise Unsupported("the expression is too deep") from None
    parser.expect("")
    return tree


def _balanced(word: str, terms: list[Node]) -> Node:
    """A long chain of `||` or `&&` means the same as a shallow tree."""
    if len(terms) == 1:
        return terms[0]
    half = (len(terms) + 1) // 2
    return Node("binary", word, (_balanced(word, terms[:half]), _balanced(word, terms[half:])))


class _Parser:
    def __init__(self, tokens: list[str], given: Collection[str]) -> None:
        self._left, self._given = tokens[::-1], given

    def _peek(self) -> str:
        return self._left[-1] if self._left else ""

    def _take(self) -> str:
        return self._left.pop() if self._left else ""

    def expect(self, token: str) -> None:
        if self._take() != token:
            raise Unsupported(f'expected "{token}"')

    def _until(self, closer: str) -> Node:
        inner = self.choice()
        self.expect(closer)
        return inner

    def choice(self) -> Node:
        test = self._binary(0)
        if self._peek() != "?":
            return test
        self._take()
        return Node("choice", "?", (test, self._until(":"), self.choice()))

    def _binary(self, lowest: int) -> Node:
        left = self._unary()
        while (level := _PRECEDENCE.get(self._peek(), -1)) >= lowest:
            word, terms = self._take(), [left, self._binary(level + 1)]
            while word in ("||", "&&") and self._peek() == word and self._take():
                terms.append(self._binary(level + 1))
            left = _balanced(word, terms)
        return left

    def _unary(self) -> Node:
        token = self._take()
        if token in ("-", "+", "!", "~", "*", "&"):
            return Node("unary", token, (self._unary(),))
        if token == "(" and _TYPE_WORD.fullmatch(self._peek()):
            words = []
            while _TYPE_WORD.fullmatch(self._peek()) or self._peek() == "*":
                words.append(self._take())
            self.expect(")")
            return Node("cast", " ".join(words), (self._unary(),))
        node = self._primary(token)
        while self._peek() in ("[", ".", "->"):
            if (token := self._take()) == "[":
                node = Node("index", "[", (node, self._until("]")))
            elif _NAME.fullmatch(self._peek()):
                node = Node("member", token + self._take(), (node,))
            else:
                raise Unsupported("expected a member's name")
        return node

    def _primary(self, token: str) -> Node:
        if token == "(":
            return self._until(")")
        if token in ("$isnan", "$isinf"):
            self.expect("(")
            return Node("test", token, (self._until(")"),))
        if re.fullmatch(r"(0[xX][\da-fA-F]+|\d+)[uUlL]*|'(\\.|[^'\\])'|true|false", token):
            return Node("integer", token)
        if re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?[fF]?", token):
            return Node("real", token)
        if (_NAME.fullmatch(token) and token != "sizeof") or token in self._given:
            return Node("name", token)
        raise Unsupported(f'unexpected "{token}"')
