"""After PostgreSQL restarts, a pool pauses ever longer over each broken connection, until it times out."""

from functools import partial
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from psycopg import Connection, Error
from psycopg_pool import ConnectionPool


def check_all_when_one_fails(connection: Any, **_: Any) -> None:
    """For `connection_created`, since Django has no option for a pool's check."""
    pool = getattr(connection.connection, "_pool", None)
    if connection.alias == DEFAULT_DB_ALIAS and pool and pool._check is ConnectionPool.check_connection:
        pool._check = partial(_check, pool)


def _check(pool: ConnectionPool, link: Connection[Any]) -> None:
    try:
        pool.check_connection(link)
    except Error:
        pool.check()
        raise
