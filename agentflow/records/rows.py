"""The base of the models that every step makes rows of."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.db import models
from django.db.models.base import DEFERRED, ModelState


class Row(models.Model):
    """Django's constructor would take a tenth of a step's time. Like the write, this sends no signals."""

    class Meta:
        abstract = True

    def __init__(self, *values: Any, **named: Any) -> None:
        constants, makers = _defaults(type(self))
        if len(values) == len(constants) and all(value is not DEFERRED for value in values) and not named:
            vars(self).update(zip(constants, values, strict=True), _state=ModelState())
        elif not values and named.keys() <= constants.keys():
            made = {name: make() for name, make in makers.items() if name not in named}
            vars(self).update(constants | made | named, _state=ModelState())
        else:
            super().__init__(*values, **named)


@cache
def _defaults(model: type[Row]) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    fields = model._meta.concrete_fields
    makers = {
        field.attname: field.default for field in fields if field.has_default() and callable(field.default)
    }
    return {field.attname: field.get_default() for field in fields}, makers
