"""JSON Schemas that come from tables, models and callers."""

from typing import Any

from agentflow.machine.errors import Invalid
from agentflow.machine.values import Data


def require_schema(schema: Data) -> None:
    from jsonschema import Draft202012Validator, SchemaError  # Slow to import, and seldom needed.

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise Invalid(f"schema is not a JSON Schema: {error.message[:200]}.") from None


def require_match(schema: Data, value: Any, place: str) -> None:
    """No `$ref` is fetched. No pattern is run either, since one can take for ever."""
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    ignored = dict.fromkeys(("pattern", "patternProperties"), lambda *_: None)
    validator = validators.extend(Draft202012Validator, ignored)(schema, registry=Registry())  # type: ignore[no-untyped-call]
    try:
        error = exceptions.best_match(validator.iter_errors(value))
    except Exception as trouble:
        raise Invalid(f"The schema cannot be used: {type(trouble).__name__}.") from None
    if error:
        raise Invalid(f"{'.'.join(map(str, [place, *error.absolute_path]))}: {error.message[:300]}.")
