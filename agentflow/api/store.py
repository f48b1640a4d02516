"""The store: JSON that outlives a thread."""

from typing import Any

from django.http import HttpRequest
from ninja import Query, Router, Status

from agentflow.accounts.access import Right, require
from agentflow.api import representations as show
from agentflow.api.shapes import Body, Paging
from agentflow.machine.errors import NotFound
from agentflow.machine.values import Data
from agentflow.records.store import DatabaseStore, find

router = Router()


class Value(Body):
    value: Any


@router.get("/store/{namespace}")
def list_values(request: HttpRequest, namespace: str, paging: Query[Paging]) -> Data:
    require(request.user, Right.READ_STORE)
    return paging.page(find(namespace), "key", show.store_item)


@router.get("/store/{namespace}/{key}")
def get_value(request: HttpRequest, namespace: str, key: str) -> Data:
    require(request.user, Right.READ_STORE)
    if item := find(namespace, key).first():
        return show.store_item(item)
    raise NotFound(f"There is no {key!r} in {namespace!r}.")


@router.put("/store/{namespace}/{key}")
def put_value(request: HttpRequest, namespace: str, key: str, body: Value) -> Data:
    require(request.user, Right.WRITE_STORE)
    return show.store_item(DatabaseStore(request.user.get_username()).save(namespace, key, body.value))


@router.delete("/store/{namespace}/{key}", response={204: None})
def delete_value(request: HttpRequest, namespace: str, key: str) -> Status[None]:
    require(request.user, Right.WRITE_STORE)
    find(namespace, key).delete()
    return Status(204, None)
