"""Telling a database that is away or a row that is busy from a statement that is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, InterfaceError, OperationalError, connection, transaction
from psycopg.errors import LockNotAvailable, ReadOnlySqlTransaction


def is_outage(error: BaseException | None) -> bool:
    """Whether the same work may succeed later. A server is read-only for a while during a failover."""
    causes = (OperationalError, InterfaceError, ReadOnlySqlTransaction)
    return isinstance(error, causes) or (isinstance(error, Error) and isinstance(error.__cause__, causes))


@contextmanager
def impatient(seconds: float) -> Iterator[None]:
    """A transaction that fails with a lock timeout if it has to wait longer than this for any lock."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL lock_timeout = {int(1000 * seconds)}")
        yield


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error.__cause__, LockNotAvailable)


def end_session() -> None:
    """Close this thread's connection for good. A pool would keep it, and it may be to the wrong server."""
    if connection.connection and not connection.in_atomic_block:
        connection.connection.close()
        with suppress(Error):
            connection.close()
