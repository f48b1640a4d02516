"""Paging by cursor, which costs the same on every page and is not upset by new rows."""

from typing import TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet

from agentflow.machine.errors import Invalid

M = TypeVar("M", bound=Model)


def after(rows: QuerySet[M], order: str, cursor: str, limit: int) -> tuple[list[M], str | None]:
    """A page, and the cursor of the next. By the field `order`, descending after a minus, then by id."""
    field, descending = order.lstrip("-"), order.startswith("-")
    signer = signing.Signer(salt=f"agentflow.{rows.model.__name__}.{order}")
    if cursor:
        try:
            value, pk = signer.unsign_object(cursor)
        except signing.BadSignature:
            raise Invalid("cursor must be the `next` of an earlier page of this list.") from None
        past = "lt" if descending else "gt"
        rows = rows.filter(
            Q(**{f"{field}__{past}": value}) | Q(**{f"pk__{past}": pk}), **{f"{field}__{past}e": value}
        )
    found = list(rows.order_by(order, "-pk" if descending else "pk")[: limit + 1])
    if len(found) <= limit:
        return found, None
    last = found[limit - 1]
    return found[:limit], signer.sign_object([str(getattr(last, field)), str(last.pk)])
