"""The difference between two JSON values, so that storage grows with what changed.

A delta is a list of `["set", path, value]`, `["del", path]` and `["add", path, tail]`, where a path is a
list of keys and indexes and `add` extends a list or a string. Applying one rebuilds the new value
exactly, down to the order of keys and the difference between 1, 1.0 and true.
"""

from collections.abc import Iterator
from typing import Any

from agentflow.machine.data.values import dumps

Path = list[str | int]
Delta = list[list[Any]]

# Below this length, writing a string again is as short as describing what was appended to it.
SHORT_STRING = 32
# What lies under longer keys is written whole, since each change inside it would repeat them.
LONG_PATH = 200


def diff(old: Any, new: Any) -> Delta:
    return list(_changes(old, new, []))


def patch(value: Any, delta: Delta) -> Any:
    """The value with the delta applied. Neither argument is changed; untouched parts are shared."""
    copies: dict[int, Any] = {}
    for operation, path, *operand in delta:
        value = _apply(value, operation, path, operand, copies)
    return value


def _changes(old: Any, new: Any, path: Path) -> Iterator[list[Any]]:
    if old is new:
        return
    if type(old) is not type(new):
        yield ["set", path, new]
    elif isinstance(new, dict | list) and sum(len(key) for key in path if type(key) is str) > LONG_PATH:
        yield from [] if dumps(old) == dumps(new) else [["set", path, new]]
    elif isinstance(new, dict):
        yield from _object_changes(old, new, path)
    elif isinstance(new, list):
        yield from _list_changes(old, new, path)
    elif isinstance(new, str) and len(new) > len(old) > SHORT_STRING and new.startswith(old):
        yield ["add", path, new[len(old) :]]
    elif old != new or (isinstance(new, float) and repr(old) != repr(new)):
        yield ["set", path, new]


def _object_changes(old: dict[str, Any], new: dict[str, Any], path: Path) -> Iterator[list[Any]]:
    if list(old) != list(new):
        kept = [key for key in old if key in new]
        if (old and not kept) or kept != list(new)[: len(kept)]:
            yield ["set", path, new]
            return
        yield from (["del", [*path, key]] for key in old if key not in new)
    for key, value in new.items():
        if key not in old:
            yield ["set", [*path, key], value]
        elif old[key] is not value:
            yield from _changes(old[key], value, [*path, key])


def _list_changes(old: list[Any], new: list[Any], path: Path) -> Iterator[list[Any]]:
    pairs = enumerate(zip(old, new, strict=False))
    changed = [
        changes for n, (before, after) in pairs if (changes := list(_changes(before, after, [*path, n])))
    ]
    if len(new) < len(old) or len(changed) > len(new) / 2:
        yield ["set", path, new]
        return
    for changes in changed:
        yield from changes
    if len(new) > len(old):
        yield ["add", path, new[len(old) :]]


def _apply(value: Any, operation: str, path: Path, operand: list[Any], copies: dict[int, Any]) -> Any:
    """`copies` are the containers that this delta has copied already, by id."""
    if not path:
        return value + operand[0] if operation == "add" else operand[0]
    copy, key = value if id(value) in copies else value.copy(), path[0]
    copies[id(copy)] = copy
    if len(path) == 1 and operation == "del":
        del copy[key]
    elif len(path) == 1 and operation == "set":
        copy[key] = operand[0]
    else:
        copy[key] = _apply(value[key], operation, path[1:], operand, copies)
    return copy
