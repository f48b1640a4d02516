"""An OpenAI Agents SDK call as an approver sees it."""

import json
import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

from agents.items import ToolApprovalItem
from pydantic_core import to_jsonable_python

from agentflow.integrations.records import Data

_SERVER = "server_label"
_BOOKKEEPING = {"id", "call_id", "type", "status", "name", "namespace", "created_by", "caller", _SERVER}


def shown(call: ToolApprovalItem) -> tuple[str, Data] | None:
    """Its tool's name and its arguments, or None if there is no telling what it would do."""
    raw = to_jsonable_python(call.raw_item, exclude_none=True, fallback=lambda _: None) or {}
    name = ".".join(filter(None, [raw.get(_SERVER), call.qualified_name or call.name]))
    if call.arguments is not None:
        args = _parsed(call.arguments)
        return name, args if isinstance(args, dict) else {"arguments": call.arguments}
    # A shell call has an `action`, and a patch an `operation`.
    content = {key: value for key, value in raw.items() if value and key not in _BOOKKEEPING}
    return (name, content) if content else None


def _parsed(arguments: str) -> Any:
    """The text itself, unless JSON says exactly the same. The tool does its own parsing."""

    def exact(number: str) -> float:
        if not math.isfinite(real := float(number)) or Decimal(repr(real)) != Decimal(number):
            raise ValueError(number)
        return real

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(made := dict(pairs)) < len(pairs):
            raise ValueError("A key is given twice.")
        return made

    with suppress(ValueError, ArithmeticError):
        return json.loads(
            arguments or "{}", parse_float=exact, parse_constant=exact, object_pairs_hook=once_each
        )
    return arguments
