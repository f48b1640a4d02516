"""A key that nothing reads, beside a missing one that something does, is taken for a slip of the keyboard."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher, get_close_matches

from agentflow.machine.actions.registration import AnyAction
from agentflow.machine.data.cel.reads import Reads, combined
from agentflow.machine.data.secrets import is_listed, plain_name
from agentflow.machine.errors import Invalid
from agentflow.machine.runtime.calls import arguments_at
from agentflow.machine.tables.program import Program
from agentflow.machine.tables.table import MAX_NAME

# Less alike than the first is no slip. Below the second, it is one only if it is as long.
NEAR, ALIKE = 0.8, 0.85


def refuse_misspelt(
    program: Program,
    registry: Mapping[str, AnyAction],
    given: Iterable[str],
    present: Iterable[str],
    place: str,
) -> None:
    """`present` is the keys of the context with `given` merged in."""
    reads = table_reads(program, registry)
    known = reads.keys.union(program.table.secret)
    unread = [key for key in given if key not in known and not is_listed(key, program.table.secret)]
    if reads.all_keys or not unread:
        return
    present = set(present)
    absent = known - present - _supplied_later(program, registry)
    for wanted in sorted(
        name for name in absent if name in reads.keys or not _has_spelling_in(name, present)
    ):
        if slip := closest(wanted, unread):
            raise Invalid(f"Nothing reads {place}.{slip}, and {wanted} is missing. Did you mean {wanted!r}?")


def refuse_near_misses(
    program: Program, registry: Mapping[str, AnyAction], given: Iterable[str], present: Collection[str]
) -> None:
    """For a correction. A new key that looks like a present one would leave that one as it was."""
    known = table_reads(program, registry).keys
    new = [key for key in given if key not in present and key not in known]
    for wanted in present if new else ():
        if slip := closest(wanted, new):
            raise Invalid(f"The task has no value called {slip}. Did you mean {wanted!r}?")


def closest(name: str, keys: Iterable[str]) -> str:
    """The key that looks like a slip for `name`, if any does. `line1` is none for `line2`."""
    plain = {plain_name(key): key for key in keys if len(key) <= MAX_NAME}
    wanted = plain_name(name)
    close = get_close_matches(wanted, plain, n=3, cutoff=NEAR)
    return next((plain[key] for key in close if key == wanted or _is_slip(key, wanted)), "")


def _is_slip(key: str, wanted: str) -> bool:
    """`amuont` is one for `amount`. `urgency` is none for `currency`."""
    is_close = len(key) == len(wanted) or SequenceMatcher(None, key, wanted).ratio() >= ALIKE
    return is_close and _letters(key) != _letters(wanted)


def table_reads(program: Program, registry: Mapping[str, AnyAction]) -> Reads:
    """All that the table's expressions, its actions' parameters and its gates' subjects name."""
    reads = [program.all_reads]
    for n, row in enumerate(program.table.rows):
        if action := registry.get(row.action):
            arguments = arguments_at(program, row.state, None if program.is_work(row) else n, action)
            reads += (argument.reads(program) for argument in arguments)
    return combined(reads)


def _supplied_later(program: Program, registry: Mapping[str, AnyAction]) -> set[str]:
    returned = (registry[name].signature.writes or () for name in program.actions if name in registry)
    into = (
        part.writes for each in program.table.states.values() for part in (each.ask, each.children) if part
    )
    return set().union(*into, *returned)


def _has_spelling_in(name: str, keys: Iterable[str]) -> bool:
    return any(is_listed(key, [name]) for key in keys)


def _letters(name: str) -> str:
    return re.sub(r"\d", "", name)
