"""The syntax tree of a CEL expression. The CEL library checks the source, but exposes no tree."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["name", "literal", "field", "index", "call", "loop", "list", "map", "operator"]

STRING = r"""(?<!\w)[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')|"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""  # noqa: E501
LOOPS = ("all", "exists", "exists_one", "existsOne", "map", "filter")
# Whatever walks a tree does so by recursion.
MAX_DEPTH = 120

_NUMBER = r"0[xX]\w+|(?:\d+\.\d+|\.\d+|\d+)(?:[eE][-+]?\d+)?[uU]?"
_TOKEN = re.compile(rf"//[^\n]*|(?:\b[bB])?(?:{STRING})|{_NUMBER}|\w+|&&|\|\||[<>=!]=|\S", re.S)
# From the loosest binding to the tightest.
_OPERATORS = (("||", "&&"), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "/", "%"))


@dataclass(frozen=True)
class Node:
    """A method's receiver is its first part. A map's parts are a key, its value, the next key, and so on."""

    kind: Kind
    # The name, the literal as written, the function, or the operators between the parts.
    text: str
    parts: tuple["Node", ...] = ()

    @property
    def key(self) -> str | None:
        """The key that `a.key` or `a['key']` selects."""
        if self.kind == "field":
            return self.text
        if self.kind == "index" and self.parts[1].kind == "literal":
            quoted = re.fullmatch(r"""(["'])([^"'\\]*)\1""", self.parts[1].text)
            return quoted[2] if quoted else None
        return None


def parse(source: str) -> Node:
    """Raises `ValueError` for syntax that tables do not support."""
    parser = _Parser([token for token in _TOKEN.findall(source) if not token.startswith("//")])
    tree = parser.expression()
    parser.expect("")
    level = [tree]
    for _ in range(MAX_DEPTH):
        if not (level := [part for node in level for part in node.parts]):
            return tree
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = ["", *reversed(tokens)]

    def expression(self) -> Node:
        first = self._operation(0)
        if not self._take("?"):
            return first
        chosen = self._operation(0)
        self.expect(":")
        return Node("operator", "?", (first, chosen, self.expression()))

    def expect(self, token: str) -> None:
        if (found := self._tokens.pop()) != token:
            raise ValueError(f"{found!r} is not supported here")

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in wanted else ""

    def _operation(self, level: int) -> Node:
        if level == len(_OPERATORS):
            signs = "".join(iter(lambda: self._take("!", "-"), ""))
            return Node("operator", signs[0], (self._member(),)) if signs else self._member()
        parts, operators = [self._operation(level + 1)], []
        while operator := self._take(*_OPERATORS[level]):
            operators.append(operator)
            parts.append(self._operation(level + 1))
        return Node("operator", " ".join(dict.fromkeys(operators)), tuple(parts)) if operators else parts[0]

    def _member(self) -> Node:
        node = self._primary()
        while opening := self._take(".", "["):
            if opening == "[":
                node = Node("index", "", (node, *self._items("]")))
                continue
            name = self._tokens.pop()
            if self._take("("):
                node = Node("loop" if name in LOOPS else "call", name, (node, *self._items(")")))
            else:
                node = Node("field", name, (node,))
        return node

    def _primary(self) -> Node:
        token = self._tokens.pop()
        if token == "(":
            return self._items(")")[0]
        if token in ("[", "{"):
            return Node("list", "", self._items("]")) if token == "[" else Node("map", "", self._items("}"))
        if token.isidentifier() and token not in ("true", "false", "null"):
            return Node("call", token, self._items(")")) if self._take("(") else Node("name", token)
        if not (token[-1:].isalnum() or token.endswith(("'", '"'))):
            raise ValueError(f"{token!r} is not supported here")
        return Node("literal", token)

    def _items(self, closing: str) -> tuple[Node, ...]:
        items = []
        while not self._take(closing):
            items.append(self.expression())
            self._take(",", ":")
        return tuple(items)
