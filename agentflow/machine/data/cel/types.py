"""CEL's values. Those of JSON are Python's own, so that the context is read where it stands."""

from dataclasses import dataclass
from typing import Any

MAX_INT, MAX_UINT = 2**63 - 1, 2**64 - 1


class Failed(Exception):
    """An error value of CEL, which `||`, `&&`, `all` and `exists` can pass over."""


class MissingKey(Failed):
    pass


class UInt(int):
    pass


@dataclass(frozen=True, order=True)
class Timestamp:
    # Since 1970 began in UTC.
    nanos: int


@dataclass(frozen=True, order=True)
class Duration:
    nanos: int


@dataclass(frozen=True)
class Type:
    name: str


@dataclass(frozen=True)
class BoolKey:
    """True or false as a map's key, where Python would take it for 1 or 0."""

    value: bool


NUMBERS = (int, float, UInt)
_NAMES = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    UInt: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    dict: "map",
    Type: "type",
    Timestamp: "timestamp",
    Duration: "duration",
}
# Those that an expression can name.
TYPES = {name: Type(name) for kind, name in _NAMES.items() if kind not in (Timestamp, Duration)}


def type_name(value: Any) -> str:
    return _NAMES[type(value)]


def unfit(operation: str, *values: Any) -> Failed:
    names = [type_name(value) for value in values]
    hint = ". Convert one with double() or int()" if sorted(names) == ["double", "int"] else ""
    return Failed(f"{operation} does not apply to {' and '.join(names)}{hint}")


def checked_int(number: int) -> int:
    if not -MAX_INT - 1 <= number <= MAX_INT:
        raise Failed("the result is too large for a whole number of 64 bits")
    return int(number)


def checked_uint(number: int) -> UInt:
    if not 0 <= number <= MAX_UINT:
        raise Failed("the result does not fit an unsigned number of 64 bits")
    return UInt(number)


def as_key(value: Any) -> Any:
    if type(value) is bool:
        return BoolKey(value)
    if type(value) not in (str, *NUMBERS):
        raise unfit("a map's key", value)
    return value


def keys_in_order(mapping: dict[Any, Any]) -> list[Any]:
    keys = (key.value if type(key) is BoolKey else key for key in mapping)
    return sorted(keys, key=lambda key: (type(key) is str, key))
