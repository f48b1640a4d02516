"""Lengths of time, as people write them in a table."""

import re
from decimal import Decimal
from typing import Any

_SPELLINGS = {
    0.001: "ms millisecond milliseconds",
    1: "s sec secs second seconds segundo segundos",
    60: "m min mins minute minutes minuto minutos",
    3600: "h hr hrs hour hours hora horas",
    86400: "d day days día días dia dias",
    604800: "w week weeks semana semanas",
}
_UNITS = {word: seconds for seconds, words in _SPELLINGS.items() for word in words.split()}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_PART = rf"({_NUMBER})\s?([^\W\d_]{{1,12}})\s?"


def to_seconds(value: Any) -> Any:
    """A bare number is seconds."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(_NUMBER, text := value.strip()):
        return float(text)
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART}){{1,6}}", text) else []
    # A capital M is as likely to mean months as minutes.
    if not parts or any(unit == "M" or unit.lower() not in _UNITS for _, unit in parts):
        raise ValueError(f"{value[:50]!r} is not a duration. Write it like 30s, 15m, 2h or 3 days")
    return sum(float(number) * _UNITS[unit.lower()] for number, unit in parts)


def require_unit(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(_NUMBER, number := value.strip()):
        raise ValueError(
            f"{number} has no unit. Write {number}s for seconds, or {number}m, {number}h or {number}d"
        )
    return value


def to_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNITS[unit] == 0), "s")
    return f"{Decimal(repr(seconds / _UNITS[unit])).normalize():f}{unit}"
