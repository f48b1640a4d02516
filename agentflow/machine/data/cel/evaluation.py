"""Working out the value of a syntax tree."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from agentflow.machine.data.cel import functions
from agentflow.machine.data.cel.operators import binary, item_of, truth, unary
from agentflow.machine.data.cel.syntax import Node
from agentflow.machine.data.cel.types import TYPES, Failed, MissingKey, as_key, keys_in_order, unfit
from agentflow.machine.data.cel.work import Work
from agentflow.machine.data.values import kind_of

# What the loops around a node have named.
Items = dict[str, Any]


class Evaluation:
    """Raises `Failed` or `TooMuchWork`. Only loops and long values cost steps, since a tree is small."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = variables
        self._work = Work()

    def value(self, node: Node, items: Items) -> Any:
        return _BY_KIND[node.kind](self, node, items)

    def _literal(self, node: Node, items: Items) -> Any:
        return node.value

    def _name(self, node: Node, items: Items) -> Any:
        for names in (items, self._variables, TYPES):
            if node.text in names:
                return names[node.text]
        raise Failed(f"there is no variable {node.text!r}")

    def _field(self, node: Node, items: Items) -> Any:
        holder = self._holder(node, items)
        if node.text not in holder:
            raise MissingKey(repr(node.text))
        return holder[node.text]

    def _holder(self, field: Node, items: Items) -> dict[Any, Any]:
        holder = self.value(field.parts[0], items)
        if type(holder) is not dict:
            raise Failed(f"{kind_of(holder)} has no key {field.text!r}")
        return holder

    def _index(self, node: Node, items: Items) -> Any:
        return item_of(*self._list(node, items))

    def _list(self, node: Node, items: Items) -> list[Any]:
        return [self.value(part, items) for part in node.parts]

    def _map(self, node: Node, items: Items) -> dict[Any, Any]:
        values = self._list(node, items)
        if any(type(key) is float for key in values[::2]):
            raise Failed("a map's key cannot be a number with decimals")
        made = dict(zip(map(as_key, values[::2]), values[1::2], strict=True))
        if 2 * len(made) < len(values):
            raise Failed("a map has the same key twice")
        return made

    def _call(self, node: Node, items: Items) -> Any:
        if (node.kind, len(node.parts)) not in functions.FORMS.get(node.text, ()):
            raise Failed(f"there is no such function as this {node.text}")
        if node.text == "has":
            return node.parts[0].text in self._holder(node.parts[0], items)
        return functions.call(node.text, self._list(node, items), self._work)

    def _operator(self, node: Node, items: Items) -> Any:
        parts = node.parts
        if node.text in ("||", "&&"):
            return self._either(((part, items) for part in parts), node.text == "||", node.text)
        value = self.value(parts[0], items)
        if node.text == "?":
            return self.value(parts[1 if truth(value, "?") else 2], items)
        if len(parts) == 1:
            for sign in reversed(node.value):
                value = unary(sign, value)
            return value
        for n, sign in enumerate(node.value, 1):
            value = binary(sign, value, self.value(parts[n], items), self._work)
        return value

    def _either(self, tests: Iterable[tuple[Node, Items]], decisive: bool, operation: str) -> bool:
        """One decisive answer outweighs an error in any of the others, in whichever order they come."""
        failure = None
        for node, items in tests:
            try:
                if truth(self.value(node, items), operation) == decisive:
                    return decisive
            except Failed as failed:
                self._work.spend(5)
                failure = failure or failed
        if failure:
            raise failure
        return not decisive

    def _loop(self, node: Node, items: Items) -> Any:
        _, name, test, *_ = node.parts
        rounds = self._rounds(node, items)
        if node.text in ("all", "exists"):
            return self._either(((test, each) for each in rounds), node.text == "exists", node.text)
        if node.text != "map" or len(node.parts) == 4:
            rounds = (each for each in rounds if truth(self.value(test, each), node.text))
        results = [self.value(node.parts[-1] if node.text == "map" else name, each) for each in rounds]
        return results if node.text in ("map", "filter") else len(results) == 1

    def _rounds(self, loop: Node, items: Items) -> Iterator[Items]:
        over = self.value(loop.parts[0], items)
        if type(over) is dict:
            self._work.spend(len(over))
            over = keys_in_order(over)
        if type(over) is not list:
            raise unfit(loop.text, over)
        name, steps = loop.parts[1].text, 1 + sum(body.size for body in loop.parts[2:])
        for item in over:
            self._work.spend(steps)
            yield items | {name: item}


_BY_KIND: dict[str, Callable[[Evaluation, Node, Items], Any]] = {
    "literal": Evaluation._literal,
    "name": Evaluation._name,
    "field": Evaluation._field,
    "index": Evaluation._index,
    "list": Evaluation._list,
    "map": Evaluation._map,
    "call": Evaluation._call,
    "method": Evaluation._call,
    "operator": Evaluation._operator,
    "loop": Evaluation._loop,
}
