"""The syntax tree of a CEL expression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from agentflow.machine.data.cel.tokens import TOKEN, BadSyntax, described, number_of, text_of

Kind = Literal["name", "literal", "field", "index", "call", "method", "loop", "list", "map", "operator"]

LOOPS = ("all", "exists", "exists_one", "existsOne", "map", "filter")
# Trees are built and walked by recursion.
MAX_BRACKETS, MAX_DEPTH = 32, 120

_WORDS = {"true": True, "false": False, "null": None}
# From the loosest binding to the tightest.
_OPERATORS = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "/", "%"))


@dataclass(frozen=True)
class Node:
    """A method's receiver is its first part. A map's parts are a key, its value, the next key, and so on."""

    kind: Kind
    # The name, the literal as written, the function, or each different operator between the parts.
    text: str
    parts: tuple["Node", ...] = ()
    # A literal's value, or all of the operators in their order.
    value: Any = None

    @property
    def key(self) -> str | None:
        """The key that `a.key` or `a['key']` selects."""
        if self.kind == "field":
            return self.text
        return self.parts[1].quoted if self.kind == "index" else None

    @property
    def quoted(self) -> str | None:
        return self.value if self.kind == "literal" and isinstance(self.value, str) else None

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def free_names(self) -> frozenset[str]:
        """The names that no loop of its own declares."""
        if self.kind == "name":
            return frozenset({self.text})
        names = [part.free_names() for part in self.parts]
        if self.kind == "loop":
            return names[0] | (frozenset().union(*names[2:]) - names[1])
        return frozenset().union(*names)


def parse(source: str) -> Node:
    """Raises `BadSyntax`."""
    parser = _Parser(source)
    tree = parser.expression()
    parser.expect("")
    level = [tree]
    for _ in range(MAX_DEPTH):
        if not (level := [part for node in level for part in node.parts]):
            return tree
    raise BadSyntax(f"it may be nested {MAX_DEPTH} levels deep at most", 0)


class _Parser:
    def __init__(self, source: str) -> None:
        found = [(t[0], t.lastgroup, t.start()) for t in TOKEN.finditer(source) if not t["comment"]]
        self._tokens = [("", None, len(source)), *reversed(found)]
        self._brackets = 0

    def expression(self) -> Node:
        first = self._operation(0)
        if not self._take("?"):
            return first
        chosen = self._operation(0)
        self.expect(":")
        return Node("operator", "?", (first, chosen, self.expression()))

    def expect(self, token: str) -> None:
        if self._tokens[-1][0] != token:
            raise self._unexpected()
        self._tokens.pop()

    def _unexpected(self) -> BadSyntax:
        token, _, at = self._tokens[-1]
        return BadSyntax(f"{described(token)} does not belong here" if token else "it ends too early", at)

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop()[0] if self._tokens[-1][0] in wanted else ""

    def _take_kind(self, kind: str) -> str:
        return self._tokens.pop()[0] if self._tokens[-1][1] == kind else ""

    def _operation(self, level: int) -> Node:
        if level == len(_OPERATORS):
            signs = list(iter(lambda: self._take("!", "-"), ""))
            # The lowest whole number has no positive twin, so its sign is part of it.
            sign = signs.pop() if signs[-1:] == ["-"] and self._tokens[-1][1] == "number" else ""
            operand = self._member(self._primary(sign))
            return Node("operator", signs[0], (operand,), tuple(signs)) if signs else operand
        parts, operators = [self._operation(level + 1)], []
        while operator := self._take(*_OPERATORS[level]):
            operators.append(operator)
            parts.append(self._operation(level + 1))
        if not operators:
            return parts[0]
        return Node("operator", " ".join(dict.fromkeys(operators)), tuple(parts), tuple(operators))

    def _member(self, node: Node) -> Node:
        while opening := self._take(".", "["):
            at = self._tokens[-1][2]
            if opening == "[":
                node = Node("index", "", (node, self._enclosed("]")))
            elif not (name := self._take_kind("name") or self._take_kind("field").strip("`")):
                raise self._unexpected()
            elif self._take("("):
                node = _macro(Node("method", name, (node, *self._items(")"))), at)
            else:
                node = Node("field", name, (node,))
        return node

    def _primary(self, sign: str) -> Node:
        token, kind, at = self._tokens[-1]
        if self._take("("):
            return self._enclosed(")")
        if self._take("[", "{"):
            return Node("list", "", self._items("]")) if token == "[" else Node("map", "", self._items("}"))
        if self._take(*_WORDS):
            return Node("literal", token, value=_WORDS[token])
        if token != "in" and self._take_kind("name"):
            return (
                _macro(Node("call", token, self._items(")")), at) if self._take("(") else Node("name", token)
            )
        if not (self._take_kind("number") or self._take_kind("text")):
            raise self._unexpected()
        try:
            return Node(
                "literal", sign + token, value=(text_of if kind == "text" else number_of)(sign + token)
            )
        except ValueError as error:
            raise BadSyntax(str(error), at) from None

    def _enclosed(self, closing: str) -> Node:
        node = self._nested()
        self.expect(closing)
        return node

    def _nested(self) -> Node:
        self._brackets += 1
        if self._brackets > MAX_BRACKETS:
            raise BadSyntax(f"brackets may be nested {MAX_BRACKETS} deep at most", self._tokens[-1][2])
        node = self.expression()
        self._brackets -= 1
        return node

    def _items(self, closing: str) -> tuple[Node, ...]:
        items: list[Node] = []
        while not self._take(closing):
            items.append(self._nested())
            if closing == "}":
                self.expect(":")
                items.append(self._nested())
            if self._tokens[-1][0] != closing:
                self.expect(",")
        return tuple(items)


def _macro(node: Node, at: int) -> Node:
    """`has` and the loops look like functions, but take their arguments as they are written."""
    if (node.kind, node.text) == ("call", "has") and [part.kind for part in node.parts] != ["field"]:
        raise BadSyntax("has takes one key, as in has(context.key)", at)
    if node.kind == "call" or node.text not in LOOPS:
        return node
    if len(node.parts) not in ((3, 4) if node.text == "map" else (3,)) or node.parts[1].kind != "name":
        raise BadSyntax(f"{node.text} takes a name and an expression, as in items.{node.text}(x, x > 0)", at)
    return replace(node, kind="loop")
