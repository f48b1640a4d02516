"""A value that is too long for one page, split into parts that together show all of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

from agentflow.machine.data.secrets import mask
from agentflow.machine.data.values import Data, dumps

# In characters of JSON. Each value counts for more, as markup is most of its cost.
PART_WEIGHT, VALUE_WEIGHT = 100_000, 30
# What lies deeper in a long value is shown as JSON.
MAX_DEPTH = 5
# Among this many keys, the short values are put before the long ones.
FEW_KEYS = 200
LONGEST_NAME = 100


@dataclass(frozen=True)
class Piece:
    # The keys and the item numbers that lead to it.
    names: tuple[str, ...]
    value: Any
    weight: int
    # For some of the items of a list, or characters of a text: the first, the last, and how many there are.
    span: tuple[int, int, int] | None = None


def weight_of(value: Any) -> int:
    text = dumps(value)
    return len(text) + VALUE_WEIGHT * (text.count('":') + text.count(",") * (not isinstance(value, str)))


def is_long(value: Any) -> bool:
    """The count of its values often tells, long before all of it has been read."""
    values = [value]
    for each in values:
        values += each.values() if isinstance(each, dict) else each if isinstance(each, list | tuple) else ()
        if len(values) > PART_WEIGHT // 2:
            return True
    return weight_of(value) > PART_WEIGHT


def split(data: Data) -> list[list[Piece]]:
    parts, room = list[list[Piece]](), -1
    for piece in _pieces((), data):
        if piece.weight > room:
            parts.append([])
            room = PART_WEIGHT * 5 // 4
        parts[-1].append(piece)
        room -= piece.weight
    return parts


def _pieces(names: tuple[str, ...], value: Any) -> Iterator[Piece]:
    if not is_long(value):
        yield Piece(names, value, weight_of(value))
    elif not isinstance(value, dict | list) or len(names) == MAX_DEPTH:
        text = mask(value if isinstance(value, str) else dumps(value))
        for start in range(0, len(text), PART_WEIGHT):
            some = text[start : start + PART_WEIGHT]
            yield Piece(names, some, len(some), (start + 1, start + len(some), len(text)))
    elif isinstance(value, list):
        yield from _runs(names, value, range(len(value)), weight_of(value))
    else:
        items = list(value.items())
        if len(items) <= FEW_KEYS:
            items.sort(key=lambda item: is_long(item[1]))
            short = sum(not is_long(each) for _, each in items)
            yield from _pieces(names, dict(items[:short])) if 0 < short < len(items) else ()
            items = items[short:] if short < len(items) else items
        yield from _runs(names, items, range(len(items)), len(items) * VALUE_WEIGHT)


def _runs(names: tuple[str, ...], items: list[Any], places: range, weight: int) -> Iterator[Piece]:
    """`items` are those of a list, or the pairs of an object. Those at `places` are too heavy together."""
    are_pairs = isinstance(items[0], tuple)
    if len(places) == 1:
        name, value = items[places[0]] if are_pairs else (str(places[0] + 1), items[places[0]])
        if len(name) > LONGEST_NAME:
            yield from _pieces(names, name)
            name = f"{name[:LONGEST_NAME]}…"
        yield from _pieces((*names, name), value)
        return
    size = ceil(len(places) / max(ceil(1.1 * weight / PART_WEIGHT), 2))
    for some in (places[start : start + size] for start in range(0, len(places), size)):
        value = dict(items[some.start : some.stop]) if are_pairs else items[some.start : some.stop]
        if (own := weight_of(value)) > PART_WEIGHT:
            yield from _runs(names, items, some, own)
        else:
            yield Piece(names, value, own, None if are_pairs else (some.start + 1, some.stop, len(items)))
