"""Whether the database can store anything new. One that cannot still answers, and still takes a heartbeat."""

from django.db import OperationalError, connection, transaction
from psycopg.errors import ConfigurationLimitExceeded, DiskFull

DISK_FULL = "The database's disk is full, so it can store nothing new. Make room on it."


def why_not_writable() -> str:
    """It has the server write a temporary file of a megabyte, which leaves nothing behind."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = ''")
            cursor.execute(
                "WITH filler AS MATERIALIZED "
                "(SELECT repeat(n::text, 250) FROM generate_series(1000, 1999) n) "
                "SELECT count(*), current_setting('transaction_read_only') FROM filler"
            )
            is_read_only: bool = cursor.fetchone()[1] == "on"
            transaction.set_rollback(True)
    except OperationalError as error:
        if isinstance(error.__cause__, DiskFull | ConfigurationLimitExceeded):
            return DISK_FULL
        raise
    return "The database is read-only. It may be a standby, or its host may be out of room." * is_read_only
