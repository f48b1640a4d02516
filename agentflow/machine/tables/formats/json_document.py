"""JSON, with every scalar as text, as the YAML reader gives them."""

import json
from collections import Counter
from typing import Any

from agentflow.machine.tables.findings import BadTable, Finding, Path


def read_json(text: str) -> tuple[Any, dict[Path, int]]:
    try:
        return json.loads(
            text, object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=str
        ), {}
    except json.JSONDecodeError as error:
        raise BadTable(Finding((), f"This is not valid JSON: {error.msg}.", line=error.lineno)) from None
    except RecursionError:
        raise BadTable(Finding((), "The file is nested too deeply.")) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise BadTable(Finding((), f"{twice[0][:100]!r} is given twice in one object."))
    return {key: json.dumps(value) if isinstance(value, bool) else value for key, value in pairs}
