import json
from typing import TYPE_CHECKING, Any

from django.db import models

from agentflow.machine.data.values import dumps

if TYPE_CHECKING:
    AnyField = models.Field[Any, Any]
else:
    AnyField = models.Field


class JSONText(AnyField):
    """JSON kept as text, because jsonb rewrites numbers, reorders keys and refuses NUL."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None and self.null else dumps(value)


class Hash(AnyField):
    """Hexadecimal here, and half the size in the database."""

    def get_internal_type(self) -> str:
        return "BinaryField"

    def from_db_value(self, value: bytes | None, *_: Any) -> str | None:
        return None if value is None else value.hex()

    def get_prep_value(self, value: str) -> str:
        return rf"\x{value}"


def money(**options: Any) -> "models.DecimalField[Any, Any]":
    return models.DecimalField(max_digits=24, decimal_places=8, **options)
