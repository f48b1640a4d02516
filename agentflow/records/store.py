"""JSON that outlives a thread. It is no task's state: no rewind restores it, and no chain covers it."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from agentflow.machine.errors import Invalid
from agentflow.machine.values import plain
from agentflow.records.models import StoreItem
from agentflow.records.querying import query


@dataclass(frozen=True)
class DatabaseStore:
    writer: str

    def get(self, namespace: str, key: str, default: Any = None) -> Any:
        item = query(find(namespace, key).first)
        return item.value if item else default

    def put(self, namespace: str, key: str, value: Any) -> None:
        self.save(namespace, key, value)

    def save(self, namespace: str, key: str, value: Any) -> StoreItem:
        item = StoreItem(
            namespace=_name(namespace), key=_name(key), value=plain(value, "value"), updated_by=self.writer
        )
        how: Any = {
            "unique_fields": ["namespace", "key"],
            "update_fields": ["value", "updated_by", "updated_at"],
        }
        return query(
            lambda: StoreItem.objects.bulk_create([item], update_conflicts=True, **how), writes=True
        )[0]

    def delete(self, namespace: str, key: str) -> None:
        query(find(namespace, key).delete, writes=True)

    def keys(self, namespace: str) -> list[str]:
        return query(lambda: list(find(namespace).order_by("key").values_list("key", flat=True)))


def find(namespace: str, key: str | None = None) -> QuerySet[StoreItem]:
    items = StoreItem.objects.filter(namespace=_name(namespace))
    return items if key is None else items.filter(key=_name(key))


def _name(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable() and "/" not in name):
        raise Invalid("A namespace or a key is 1 to 200 printable characters, with no slash.")
    return name
