"""What CEL's operators do."""

import math
import operator
from collections.abc import Callable
from typing import Any

from agentflow.machine.data.cel import times
from agentflow.machine.data.cel.types import (
    NUMBERS,
    Duration,
    Failed,
    MissingKey,
    Timestamp,
    UInt,
    as_key,
    checked_int,
    checked_uint,
    unfit,
)
from agentflow.machine.data.cel.work import BULK, Work


def _quotient(left: int, right: int) -> int:
    """Towards zero, where Python rounds down."""
    if not right:
        raise Failed("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _real_quotient(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


Arithmetic = dict[str, Callable[[Any, Any], Any]]
_SUMS: Arithmetic = {"+": operator.add, "-": operator.sub}
_REAL: Arithmetic = _SUMS | {"*": operator.mul, "/": _real_quotient}
_WHOLE: Arithmetic = _REAL | {"/": _quotient, "%": lambda left, right: left - right * _quotient(left, right)}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TIME_SUMS: dict[tuple[type, str, type], Callable[[int], Any]] = {
    (Timestamp, "+", Duration): times.timestamp,
    (Duration, "+", Timestamp): times.timestamp,
    (Timestamp, "-", Duration): times.timestamp,
    (Timestamp, "-", Timestamp): times.duration,
    (Duration, "+", Duration): times.duration,
    (Duration, "-", Duration): times.duration,
}


def binary(sign: str, left: Any, right: Any, work: Work) -> Any:
    if sign in _WHOLE:
        return _arithmetic(sign, left, right, work)
    if sign in _ORDER:
        return _ordered(sign, left, right, work)
    if sign == "in":
        return _contains(right, left, work)
    return _equal(left, right, work) == (sign == "==")


def unary(sign: str, value: Any) -> Any:
    if sign == "!":
        return not truth(value, sign)
    if type(value) is int:
        return checked_int(-value)
    if type(value) is float:
        return -value
    raise unfit(sign, value)


def truth(value: Any, operation: str) -> bool:
    if type(value) is not bool:
        raise unfit(operation, value)
    return value


def item_of(container: Any, index: Any) -> Any:
    if type(container) is dict:
        if (key := as_key(index)) not in container:
            raise MissingKey(repr(index)[:100])
        return container[key]
    if type(container) is not list or type(index) not in NUMBERS:
        raise unfit("[]", container, index)
    if not 0 <= index < len(container) or index != int(index):
        raise Failed(f"a list of {len(container)} has no item {index}")
    return container[int(index)]


def _arithmetic(sign: str, left: Any, right: Any, work: Work) -> Any:
    kind = type(left)
    if kind is type(right):
        if kind is int:
            return checked_int(_WHOLE[sign](checked_int(left), checked_int(right)))
        if kind is UInt:
            return checked_uint(_WHOLE[sign](left, right))
        if kind is float and sign in _REAL:
            return _REAL[sign](left, right)
        if kind in (str, bytes, list) and sign == "+":
            work.spend((len(left) + len(right)) / BULK)
            return left + right
    if make := _TIME_SUMS.get((kind, sign, type(right))):
        return make(_SUMS[sign](left.nanos, right.nanos))
    raise unfit(sign, left, right)


def _ordered(sign: str, left: Any, right: Any, work: Work) -> bool:
    kind = type(left)
    if kind is type(right) and kind in (str, bytes):
        work.spend(min(len(left), len(right)) / BULK)
    elif not (kind in NUMBERS and type(right) in NUMBERS) and not (
        kind is type(right) and kind in (bool, Timestamp, Duration)
    ):
        raise unfit(sign, left, right)
    return bool(_ORDER[sign](left, right))


def _contains(container: Any, item: Any, work: Work) -> bool:
    if type(container) is dict:
        return as_key(item) in container
    if type(container) is not list:
        raise unfit("in", item, container)
    if type(item) is str:
        work.spend(len(container) * (1 + len(item) // 1024) / BULK)
        return item in container
    work.spend(len(container))
    return any(_equal(item, each, work) for each in container)


def _equal(left: Any, right: Any, work: Work) -> bool:
    kind = type(left)
    if kind is not type(right):
        return kind in NUMBERS and type(right) in NUMBERS and left == right
    if kind not in (list, dict, str, bytes):
        return bool(left == right)
    if len(left) != len(right):
        return False
    work.spend(len(left) if kind in (list, dict) else len(left) / BULK)
    if kind is list:
        return all(_equal(one, other, work) for one, other in zip(left, right, strict=True))
    if kind is dict:
        return all(key in right and _equal(value, right[key], work) for key, value in left.items())
    return bool(left == right)
