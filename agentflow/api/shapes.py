"""Request bodies, and the paging of lists."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from django.db.models import Model, QuerySet
from pydantic import BaseModel, ConfigDict, Field

from agentflow.machine.data.values import Data
from agentflow.pages import paging

M = TypeVar("M", bound=Model)

DEFAULT_LIMIT = 100
MAX_LIMIT = 500


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Reason(Body):
    reason: str


class Paging(BaseModel):
    cursor: str = ""
    limit: Annotated[int, Field(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT

    def page(self, rows: QuerySet[M], order: str, show: Callable[[M], Data]) -> Data:
        page = paging.after(rows, order, self.cursor, self.limit)
        return {"items": [show(row) for row in page], "next": page.next}
