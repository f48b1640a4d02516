"""JSON values: how they are admitted, written and digested."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from agentflow.machine.errors import Invalid, TooLarge

Data = dict[str, Any]

# For one input, event or result. Anything bigger belongs in a file.
MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100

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


def plain(value: Any, place: str, notes: list[str] | None = None) -> Any:
    """A copy made of JSON types alone, or `Invalid` naming the part that has no JSON form.

    With `notes`, NaN and infinity become null and are noted there. Without, they are refused.
    """
    copy = _plain(value, place, notes, MAX_DEPTH)
    try:
        size = len(dumps(copy))
    except ValueError:
        raise Invalid(f"{place} holds a number with too many digits.") from None
    if size > MAX_BYTES:
        raise TooLarge(f"{place} is {size:,} bytes of JSON, and the limit is {MAX_BYTES:,}. Use a file.")
    return copy


def plain_object(value: Any, place: str, notes: list[str] | None = None) -> Data:
    copy = plain(value, place, notes)
    if not isinstance(copy, dict):
        raise Invalid(f"{place} must be an object, not {kind_of(copy)}.")
    return copy


def _plain(value: Any, place: str, notes: list[str] | None, room: int) -> Any:
    if room < 0:
        raise TooLarge(f"{place[:60]}… is nested more than {MAX_DEPTH} levels deep.")
    match value:
        case Enum():
            return _plain(value.value, place, notes, room)
        case None | bool():
            return value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float() if math.isfinite(value):
            return float(value)
        case float() if notes is None:
            raise Invalid(f"{place} is {value}, which JSON cannot hold.")
        case float() if notes is not None:
            notes.append(f"{place} was {value} and is stored as null.")
            return None
        case date() | time():
            return value.isoformat()
        case Decimal() | UUID():
            return str(value)
        case list() | tuple():
            return [_plain(item, f"{place}[{n}]", notes, room - 1) for n, item in enumerate(value)]
        case Mapping():
            copy = {_key(k, place): _plain(v, f"{place}.{k}", notes, room - 1) for k, v in value.items()}
            if len(copy) < len(value):
                raise Invalid(f"{place} has two keys that are the same once written as text.")
            return copy
        case BaseModel():
            return _plain(value.model_dump(mode="json", by_alias=True), place, notes, room)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _plain(fields, place, notes, room)
    raise Invalid(f"{place} is {kind_of(value)}, which JSON cannot hold.")


def _key(key: Any, place: str) -> str:
    if isinstance(key, str | int | date | Decimal | UUID | Enum) and not isinstance(key, bool):
        return str(_plain(key, place, None, 0))
    raise Invalid(f"{place} has the key {key!r}, and keys must be text.")
