from typing import Any

from django.conf import settings
from psycopg import pq

_FIELDS = {"host": "HOST", "port": "PORT", "dbname": "NAME", "user": "USER", "password": "PASSWORD"}


def libpq_parameters() -> dict[str, Any]:
    """Django's database, with options such as sslmode, for whatever connects to it without Django."""
    database: dict[str, Any] = settings.DATABASES["default"]
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    given = {key: database.get(field) for key, field in _FIELDS.items()} | database.get("OPTIONS", {})
    return {key: value for key, value in given.items() if key in known and value not in (None, "")}
