"""Merging two admins' changes to one draft. Where both changed the same thing, the later one chooses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from agentflow.console.tables.fields import STATE, TABLE
from agentflow.machine.data.values import Data, digest

MINE, THEIRS = "mine", "theirs"
_ROWS = "transitions"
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
        rows = list(self._rows(base[_ROWS], mine[_ROWS], theirs[_ROWS]))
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

    def _rows(self, base: list[Data], mine: list[Data], theirs: list[Data]) -> Iterator[Data]:
        """Between each two rows that neither has touched, the stretch of each side is merged by itself."""
        in_mine, in_theirs, start = _kept(base, mine), _kept(base, theirs), (0, 0, 0)
        untouched = [(n, in_mine[n], in_theirs[n]) for n in in_mine if n in in_theirs]
        for end in (*untouched, (len(base), len(mine), len(theirs))):
            stretches = (side[a:b] for side, a, b in zip((base, mine, theirs), start, end, strict=True))
            yield from self._stretch(start[1] + 1, *stretches)
            yield from base[end[0] : end[0] + 1]
            start = end[0] + 1, end[1] + 1, end[2] + 1

    def _stretch(self, number: int, base: list[Data], mine: list[Data], theirs: list[Data]) -> list[Data]:
        if mine == theirs or theirs == base:
            return mine
        if mine == base:
            return theirs
        # Cell by cell only if they are still the same rows, since a row's place decides when it fires.
        if all([*map(_identity, side)] == [*map(_identity, base)] for side in (mine, theirs)):
            rows = enumerate(zip(base, mine, theirs, strict=True), number)
            return [self._value((f"Row {n}",), *row) for n, row in rows]
        if not base and not {*map(_identity, mine)} & {*map(_identity, theirs)}:
            return [*theirs, *mine]
        return list(self._choose(f"The rows from row {number} on", mine, theirs))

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


def _kept(base: list[Data], changed: list[Data]) -> dict[int, int]:
    """For each row of `base` that is unchanged, its place in `changed`."""
    blocks = SequenceMatcher(None, [*map(digest, base)], [*map(digest, changed)]).get_matching_blocks()
    return {a + n: b + n for a, b, size in blocks for n in range(size)}
