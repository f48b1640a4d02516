"""JSON Schemas that come from tables, models and callers."""

from contextlib import suppress
from functools import reduce
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from agentflow.machine.data.complaints import BY_RULE, NOT_ALLOWED, BadValue, Complaint, of_kind
from agentflow.machine.data.values import Data
from agentflow.machine.errors import Invalid, TooLarge

# With each `$ref` counted at the size of what it names.
MAX_PARTS = 20_000
# Only a pattern with a lookaround or a backreference backtracks at all. Any other runs in linear time.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000, size_limit=2 << 20)


def require_schema(schema: Data) -> None:
    _validator(schema)


def require_match(schema: Data, value: Any, place: str) -> None:
    try:
        _validator(schema).validate(value)
    except jsonschema_rs.ValidationError as error:
        raise BadValue(_complaint(error, place)) from None
    except ValueError as error:
        raise Invalid(f"{place} cannot be checked against its schema: {str(error)[:200]}.") from None


def _complaint(error: jsonschema_rs.ValidationError, place: str) -> Complaint:
    rule, facts = error.kind.name, error.kind.as_dict()
    path = [place, *error.instance_path, *([facts["property"]] if rule == "required" else [])]
    values = {
        "limit": facts.get("limit", facts.get("multiple_of", "")),
        "choices": ", ".join(map(str, facts.get("options") or ()))[:200],
    }
    words = of_kind(str(facts["types"][0])) if rule == "type" else BY_RULE.get(rule, NOT_ALLOWED)
    said = error.message if len(error.message) < 300 else f"…{error.message[-200:]}"
    return Complaint(".".join(map(str, path))[:300], words, values, f"{said}.")


def _validator(schema: Data) -> jsonschema_rs.Validator:
    """It checks formats too, and fetches no `$ref`."""
    _require_small(schema)
    try:
        return jsonschema_rs.validator_for(
            schema, validate_formats=True, pattern_options=_PATTERNS, offline=True
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise Invalid(f"schema is not a JSON Schema: {str(error).splitlines()[0][:200]}.") from None


def _require_small(schema: Data) -> None:
    """A few references can stand for billions of checks."""
    left: list[tuple[Any, frozenset[str]]] = [(schema, frozenset())]
    for _ in range(MAX_PARTS):
        if not left:
            return
        part, within = left.pop()
        inner = part.values() if isinstance(part, dict) else part
        left += [(each, within) for each in inner if isinstance(each, dict | list)]
        if isinstance(part, dict) and isinstance(name := part.get("$ref"), str) and name not in within:
            with suppress(LookupError, TypeError):
                named = reduce(lambda holder, key: holder[key], unquote(name).split("/")[1:], schema)
                left += [(named, within | {name})] if isinstance(named, dict) else []
    raise TooLarge(f"The schema has more than {MAX_PARTS:,} parts, with its references written out.")
