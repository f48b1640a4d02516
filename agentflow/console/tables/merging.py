"""Merging two admins' changes to one draft. Where both changed the same thing, the later one chooses."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from agentflow.console.tables.fields import STATE, TABLE
from agentflow.machine.data.values import Data, digest

MINE, THEIRS = "mine", "theirs"
_ROWS = "transitions"
# A row's number in the draft that both began from. A new one has its state and event, and a count of those.
RowName = int | tuple[Any, ...]
_LABELS = {field.path: field.label for field in (*TABLE, *STATE)}


@dataclass(frozen=True)
class Clash:
    # It changes with either value, so a choice holds only for what was shown.
    id: str
    place: str
    # None where that side has removed it.
    mine: Any
    theirs: Any
    chosen: str


class Merge:
    """The documents are as the editor's form gives them. `choices` has MINE or THEIRS by a clash's id."""

    def __init__(self, base: Data, mine: Data, theirs: Data, choices: Mapping[str, Any]) -> None:
        self.clashes, self._choices = list[Clash](), choices
        rest = ({key: value for key, value in side.items() if key != _ROWS} for side in (base, mine, theirs))
        rows = self._rows(base[_ROWS], mine[_ROWS], theirs[_ROWS])
        self.document: Data = self._value((), *rest) | {_ROWS: rows}

    @property
    def is_settled(self) -> bool:
        return all(clash.chosen for clash in self.clashes)

    def _value(self, path: tuple[str, ...], base: Any, mine: Any, theirs: Any) -> Any:
        if mine == theirs or theirs == base:
            return mine
        if mine == base:
            return theirs
        if not all(side is None or isinstance(side, dict) for side in (base, mine, theirs)):
            return self._choose(_place(path), mine, theirs)
        sides = [side or {} for side in (base, mine, theirs)]
        merged = {
            key: self._value((*path, key), *(side.get(key) for side in sides)) for key in sides[1] | sides[2]
        }
        return {key: value for key, value in merged.items() if value is not None}

    def _rows(self, base: list[Data], mine: list[Data], theirs: list[Data]) -> list[Data]:
        """Each row is merged by itself, and then their order is."""
        if mine == theirs or base in (mine, theirs):
            return theirs if mine == base else mine
        ours, others = _named(base, mine), _named(base, theirs)
        merged = {}
        for name in ours | others:
            was, sides = base[name] if isinstance(name, int) else None, (ours.get(name), others.get(name))
            holder = ours if name in ours else others
            place = f"Row {[*holder].index(name) + 1}"
            if was and all(sides):
                merged[name] = self._value((place,), was, *sides)
            elif all(sides) or (was and (holder[name] != was or _is_moved(name, holder))):
                rows = [[row] if row else None for row in sides]
                merged[name] = sides[0] if sides[0] == sides[1] else (self._choose(place, *rows) or [None])[0]
            else:
                merged[name] = None if was else holder[name]
        return [merged[name] for name in self._order(ours, others) if merged[name]]

    def _order(self, ours: dict[RowName, Data], others: dict[RowName, Data]) -> list[RowName]:
        """That of whoever has moved a row. A row that only the other has follows the same row as it did."""
        mine, theirs = (
            [n for n in side if isinstance(n, int) and n in ours and n in others] for side in (ours, others)
        )
        leading, following = (others, ours) if mine == sorted(mine) else (ours, others)
        if mine != theirs and sorted(mine) not in (mine, theirs):
            shown = [*ours.values()], [*others.values()]
            if self._choose("The order of the rows", *shown) is shown[1]:
                leading, following = others, ours
        order, at = [*leading], 0
        for name in following:
            if name in leading:
                at = order.index(name) + 1
                continue
            while at < len(order) and order[at] not in following:
                at += 1
            order.insert(at, name)
            at += 1
        return order

    def _choose(self, place: str, mine: Any, theirs: Any) -> Any:
        key = f"clash:{digest([place, mine, theirs])[:16]}"
        chosen = self._choices.get(key) if self._choices.get(key) in (MINE, THEIRS) else ""
        self.clashes.append(Clash(key, place, mine, theirs, str(chosen)))
        return theirs if chosen == THEIRS else mine


def _place(path: tuple[str, ...]) -> str:
    """As the editor labels it."""
    if path[0] == "states" and len(path) > 2:
        return f"{path[1]}: {_LABELS.get('.'.join(path[2:]), path[-1])}"
    return _LABELS.get(path[0], ", ".join(path))


def _identity(row: Data) -> tuple[Any, Any]:
    return row.get("state"), row.get("event")


def _named(base: list[Data], changed: list[Data]) -> dict[RowName, Data]:
    """The rows of `changed`, each under the number that it had in `base`, even if it was edited or moved."""
    blocks = SequenceMatcher(None, [*map(digest, base)], [*map(digest, changed)], False).get_matching_blocks()
    names: dict[int, RowName] = {b + n: a + n for a, b, size in blocks for n in range(size)}
    for likeness in (digest, _identity, partial(_without, "event"), partial(_without, "state")):
        unmatched = defaultdict(list)
        for n in sorted({*range(len(base))}.difference(names.values())):
            unmatched[likeness(base[n])].append(n)
        for n, row in enumerate(changed):
            if n not in names and (alike := unmatched[likeness(row)]):
                names[n] = alike.pop(0)
    added = Counter[Any]()
    for n, row in enumerate(changed):
        if n not in names:
            added[_identity(row)] += 1
            names[n] = (*_identity(row), added[_identity(row)])
    return {names[n]: row for n, row in enumerate(changed)}


def _without(column: str, row: Data) -> str:
    return digest(row | {column: ""})


def _is_moved(name: RowName, side: dict[RowName, Data]) -> bool:
    kept = [each for each in side if isinstance(each, int)]
    return name in kept and kept.index(name) != sorted(kept).index(name)
