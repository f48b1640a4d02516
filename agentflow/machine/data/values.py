"""JSON values: how they are admitted, written and digested."""

import dataclasses
import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from agentflow.machine.errors import Invalid, TooLarge

Data = dict[str, Any]
Converter = Callable[[Any], str | None]

# For one input, event or result. Anything bigger belongs in a file.
MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100

_ATOMS = frozenset({type(None), bool, int})
_compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_canonical = json.JSONEncoder(separators=(",", ":"), allow_nan=False, sort_keys=True).encode


def dumps(value: Any) -> str:
    """The stored form. It is ASCII, so NUL and lone surrogates fit in a text column."""
    return _compact(value)


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def digest(value: Any) -> str:
    """Equal for equal values, whatever the order of their keys."""
    return sha256(_canonical(value))


def same(one: Any, other: Any) -> bool:
    """Unlike ==, this tells 1 from 1.0 and from true."""
    return one is other or (one == other and digest(one) == digest(other))


def differences(one: Data, other: Data) -> list[str]:
    """The keys whose values differ, or that only one of them has."""
    return [
        key for key in one | other if key not in one or key not in other or not same(one[key], other[key])
    ]


def storable_text(text: str, limit: int = 2000) -> str:
    """A message for a plain text column: cut short, with NUL and lone surrogates spelled out."""
    short = text if len(text) <= limit else text[: limit - 1] + "…"
    return short.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def kind_of(value: Any) -> str:
    """The value's type, as a message would name it."""
    names = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "null"}
    names |= {int: "a number", float: "a number"}
    return names.get(type(value), f"a {type(value).__name__}")


def keeps_digits(number: str) -> bool:
    """Whether a float gives this number back as it was written, but for trailing zeros."""
    try:
        return (len(number) < 16 and "e" not in number.lower()) or Decimal(repr(float(number))) == Decimal(
            number
        )
    except ArithmeticError:
        return False


def loads(text: str | bytes) -> Any:
    """JSON from outside. Raises `Invalid` for what would not arrive as it was sent, or `ValueError`."""
    return json.loads(text, parse_float=exact_float, object_pairs_hook=_once_each)


def exact_float(number: str) -> float:
    if not keeps_digits(number):
        raise Invalid(
            f"The number {number[:60]} would be rounded to {float(number)!r}. "
            f'Send it as text, such as "{number[:60]}", which a Decimal parameter takes exactly.'
        )
    return float(number)


def _once_each(pairs: list[tuple[str, Any]]) -> Data:
    if len(made := dict(pairs)) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise Invalid(f"The key {twice[:100]!r} is given twice in one object.")
    return made


def plain(value: Any, place: str, notes: list[str] | None = None, other: Converter | None = None) -> Any:
    """A copy made of JSON types alone, or `Invalid` naming the part that has no JSON form.

    With `notes`, NaN and infinity become null and are noted there. Without, they are refused.
    `other` gives the text for a type of the caller's own, or None.
    """
    copier = _Copier(place, notes, other)
    copy = copier.copy(value)
    try:
        if len(dumps(copy)) > MAX_BYTES:
            raise copier.too_large()
    except ValueError:
        raise Invalid(f"{place} holds a number with too many digits.") from None
    return copy


def plain_object(value: Any, place: str, notes: list[str] | None = None) -> Data:
    copy = plain(value, place, notes)
    if not isinstance(copy, dict):
        raise Invalid(f"{place} must be an object, not {kind_of(copy)}.")
    return copy


class _Copier:
    """It stops as soon as the value is sure to be too large, since shared parts can stand for any size."""

    def __init__(self, place: str, notes: list[str] | None, other: Converter | None) -> None:
        self._name, self._notes, self._other = place, notes, other
        self._path: list[Any] = []
        self._room = MAX_BYTES

    def too_large(self) -> TooLarge:
        return TooLarge(f"{self._name} is too large: the limit is {MAX_BYTES:,} bytes of JSON. Use a file.")

    def copy(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            self._take(2 * len(value))
            return [item if type(item) in _ATOMS else self._part(n, item) for n, item in enumerate(value)]
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            self._take(len(value))
            return str.__str__(value)
        if isinstance(value, Mapping):
            self._take(4 * len(value))
            copy = {self._key(key): self._part(key, item) for key, item in value.items()}
            if len(copy) < len(value):
                raise Invalid(f"{self._place} has two keys that are the same once written as text.")
            return copy
        return value if type(value) in _ATOMS else self._converted(value)

    def _converted(self, value: Any) -> Any:
        match value:
            case int():
                return int(value)
            case float() if math.isfinite(value):
                return float(value)
            case float() if self._notes is not None:
                self._notes.append(f"{self._place} was {value} and is stored as null.")
                return None
            case float():
                raise Invalid(f"{self._place} is {value}, which JSON cannot hold.")
            case date() | time():
                return value.isoformat()
            case Decimal() | UUID():
                return str(value)
            case BaseModel():
                return self.copy(value.model_dump(mode="json", by_alias=True))
        if self._other is not None:
            if (text := self._other(value)) is not None:
                return text
        elif dataclasses.is_dataclass(value):
            return self.copy({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        raise Invalid(f"{self._place} is {kind_of(value)}, which JSON cannot hold.")

    def _part(self, key: Any, value: Any) -> Any:
        if len(self._path) == MAX_DEPTH:
            raise TooLarge(f"{self._place[:60]}… is nested more than {MAX_DEPTH} levels deep.")
        self._path.append(key)
        copy = self.copy(value)
        self._path.pop()
        return copy

    def _key(self, key: Any) -> str:
        if isinstance(key, str | int | date | Decimal | UUID | Enum) and not isinstance(key, bool):
            return str(self.copy(key))
        raise Invalid(f"{self._place} has the key {key!r}, and keys must be text.")

    def _take(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise self.too_large()

    @property
    def _place(self) -> str:
        return self._name + "".join(f"[{key}]" if type(key) is int else f".{key}"[:100] for key in self._path)
