"""Timestamps and durations, to the nanosecond."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from zoneinfo import ZoneInfo

from agentflow.machine.data.cel.types import MAX_INT, Duration, Failed, Timestamp

SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The years 1 to 9999.
_SECONDS = range(-62_135_596_800, 253_402_300_800)
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
_PART = rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(_UNITS)})"
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[-+]\d\d:\d\d)", re.ASCII)

OF_TIMESTAMP: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}
OF_DURATION: dict[str, Callable[[int], int]] = {
    "getHours": lambda nanos: int(Fraction(nanos, _UNITS["h"])),
    "getMinutes": lambda nanos: int(Fraction(nanos, _UNITS["m"])),
    "getSeconds": lambda nanos: int(Fraction(nanos, SECOND)),
    "getMilliseconds": lambda nanos: int(Fraction(nanos, _UNITS["ms"])),
}


def timestamp(nanos: int) -> Timestamp:
    if nanos // SECOND not in _SECONDS:
        raise Failed("the time is outside the years 1 to 9999")
    return Timestamp(nanos)


def duration(nanos: int) -> Duration:
    if abs(nanos) > MAX_INT:
        raise Failed("the duration is longer than 292 years")
    return Duration(nanos)


def read_timestamp(text: str) -> Timestamp:
    try:
        whole, fraction, offset = found.groups("") if (found := _MOMENT.fullmatch(text.upper())) else [""] * 3
        seconds = (datetime.fromisoformat(whole + offset) - _EPOCH) // timedelta(seconds=1)
    except ValueError:
        raise Failed(f"{text[:50]!r} is not a time such as '2026-12-25T09:30:00Z'") from None
    return timestamp(seconds * SECOND + int(fraction[:9].ljust(9, "0")))


def read_duration(text: str) -> Duration:
    if not re.fullmatch(rf"[-+]?(?:0|(?:{_PART}){{1,10}})", text):
        raise Failed(f"{text[:50]!r} is not a duration such as '90s' or '72h'. Hours are the largest unit")
    nanos = sum(int(Fraction(number) * _UNITS[unit]) for number, unit in re.findall(_PART, text))
    return duration(-nanos if text.startswith("-") else nanos)


def written(value: Timestamp | Duration) -> str:
    is_moment = isinstance(value, Timestamp)
    seconds, nanos = divmod(value.nanos if is_moment else abs(value.nanos), SECOND)
    fraction = f".{nanos:09}".rstrip(".0")
    if is_moment:
        return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()[:19]}{fraction}Z"
    return f"{'-' * (value.nanos < 0)}{seconds}{fraction}s"


def local(moment: Timestamp, zone: str) -> datetime:
    try:
        return (_EPOCH + timedelta(microseconds=moment.nanos // 1000)).astimezone(read_zone(zone))
    except OverflowError:
        raise Failed("the time is outside the years 1 to 9999") from None


def read_zone(name: str) -> tzinfo:
    try:
        if found := re.fullmatch(r"([-+]?)(\d\d):(\d\d)", name):
            offset = timedelta(hours=int(found[2]), minutes=int(found[3]))
            return timezone(-offset if found[1] == "-" else offset)
        # `localtime` would make the answer depend on the machine.
        if re.fullmatch(r"[A-Z][\w/+-]{1,60}", name):
            return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        pass
    raise Failed(f"{name[:50]!r} is not a time zone such as 'Europe/Madrid' or '+02:00'")
