"""Cutting a value down to what an operator's page can carry. An approver always sees the whole."""

from itertools import islice
from typing import Any

from agentflow.machine.data.files import File

MAX_TEXT = 1500
MAX_ITEMS = 30
# Roughly, in characters.
MAX_TOTAL = 12_000
_PER_VALUE = 20


def abridge(value: Any, room: int = MAX_TOTAL) -> Any:
    """Each cut is marked with how much it left out. Room is shared, so one huge field hides no other."""
    if isinstance(value, str) and len(value) > (limit := min(max(room, 80), MAX_TEXT)):
        return f"{value[:limit]}… ({len(value) - limit:,} more characters)"
    if not isinstance(value, dict | list) or not value or File.of(value):
        return value
    kept = min(len(value), MAX_ITEMS, room // _PER_VALUE)
    share, left_out = room // max(kept, 1) - _PER_VALUE // 2, len(value) - kept
    if isinstance(value, list):
        return [abridge(item, share) for item in value[:kept]] + [f"… {left_out:,} more"] * bool(left_out)
    shown = {abridge(key, 0): abridge(item, share) for key, item in islice(value.items(), kept)}
    return shown | {"…": f"{left_out:,} more"} if left_out else shown
