from typing import Any

from kombu.transport import pgmq
from psycopg import errors


class Transport(pgmq.Transport):
    # Workers that start together each make the queue's trigger. The loser must try again, and not exit.
    connection_errors = (
        *pgmq.Transport.connection_errors,
        errors.DuplicateObject,
        errors.UniqueViolation,
        errors.InternalError,
    )

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        # Celery looks at whether it has been told to stop only between these calls, and asks for 2 s.
        super().drain_events(connection, timeout and min(timeout, 0.2))  # type: ignore[no-untyped-call]
