"""Request bodies, and the paging of lists."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet
from pydantic import BaseModel, ConfigDict, Field

from agentflow.machine.errors import Invalid
from agentflow.machine.values import Data

M = TypeVar("M", bound=Model)

DEFAULT_LIMIT = 100
MAX_LIMIT = 500


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Command(Body):
    reason: str
    sequence: int | None = None


class Paging(BaseModel):
    cursor: str = ""
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT

    def page(self, rows: QuerySet[M], order: str, show: Callable[[M], Data]) -> Data:
        """Rows by the field `order`, descending if it starts with a minus, and then by id."""
        field, descending = order.lstrip("-"), order.startswith("-")
        salt = f"agentflow.{rows.model.__name__}"
        if self.cursor:
            value, pk = self._position(salt)
            past = "lt" if descending else "gt"
            rows = rows.filter(Q(**{f"{field}__{past}": value}) | Q(**{field: value, f"pk__{past}": pk}))
        found = list(rows.order_by(order, "-pk" if descending else "pk")[: self.limit + 1])
        shown, cursor = found[: self.limit], None
        if len(found) > self.limit:
            cursor = signing.Signer(salt=salt).sign_object(
                [str(getattr(shown[-1], field)), str(shown[-1].pk)]
            )
        return {"items": [show(row) for row in shown], "next": cursor}

    def _position(self, salt: str) -> Any:
        try:
            return signing.Signer(salt=salt).unsign_object(self.cursor)
        except signing.BadSignature:
            raise Invalid("cursor must be the `next` of an earlier page of this list.") from None
