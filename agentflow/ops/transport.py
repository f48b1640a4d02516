"""Kombu's pgmq transport, on Celery's event loop and on connections with all of the database's settings.

Without the loop, a pool's processes share one pipe and its lock, and killing the one that holds it stops all.
Left to itself, pgmq drops every connection option, even `sslmode`.
"""

from contextlib import ExitStack, nullcontext
from types import SimpleNamespace
from typing import Any

import psycopg
from kombu.transport import pgmq, virtual
from pgmq import PGMQueue
from psycopg import errors

NOTICES = "agentflow_jobs"
# For a job whose notice was missed, or that another worker took and did not finish.
POLL_SECONDS = 1.0


class Channel(pgmq.Channel):
    connection: Any
    is_consuming = False

    @property
    def pgmq(self) -> Any:
        if self.connection is None:
            raise psycopg.InterfaceError("The connection that this job came on is closed.")
        return self.connection.queues

    def basic_consume(self, *arguments: Any, **options: Any) -> Any:
        self.is_consuming = True
        return super().basic_consume(*arguments, **options)  # type: ignore[no-untyped-call]

    def basic_publish(self, *arguments: Any, **options: Any) -> None:
        super().basic_publish(*arguments, **options)
        self.connection.database.execute(f"NOTIFY {NOTICES}")

    def basic_ack(self, delivery_tag: Any, multiple: bool = False) -> None:
        super().basic_ack(delivery_tag, multiple)  # type: ignore[no-untyped-call]
        if self.connection and self.connection.has_unread:
            self.connection.read()


class Transport(pgmq.Transport):
    client: Any
    channels: Any
    Channel = Channel
    implements = pgmq.Transport.implements.extend(asynchronous=True)
    # Workers that start together each make the queue, and a failover may lose it. Neither must end a worker.
    connection_errors = (
        *pgmq.Transport.connection_errors,
        errors.DuplicateObject,
        errors.UniqueViolation,
        errors.InternalError,
        errors.ReadOnlySqlTransaction,
        errors.UndefinedTable,
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]
        self.has_unread, self._cleanup = False, ExitStack()

    def establish_connection(self) -> Any:
        self.database = self._connect()
        pool: Any = SimpleNamespace(connection=lambda: nullcontext(self.database))
        self.queues = PGMQueue(pool=pool, init_extension=False)
        return virtual.Transport.establish_connection(self)

    def verify_connection(self, connection: Any) -> bool:
        return not self.database.closed

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        listener = self._connect()
        listener.execute(f"LISTEN {NOTICES}")
        loop.add_reader(listener.fileno(), self._on_notice, listener)
        self._cleanup.callback(loop.remove, listener.fileno())
        for timer in (loop.call_repeatedly(POLL_SECONDS, self.read), loop.call_later(0, self.read)):
            self._cleanup.callback(timer.cancel)

    def read(self) -> None:
        """As many jobs as the pool has room for."""
        self.has_unread = True
        while self.has_unread and any(each.is_consuming and each.qos.can_consume() for each in self.channels):
            try:
                self.drain_events(self, timeout=0)  # type: ignore[no-untyped-call]
            except TimeoutError:
                self.has_unread = False

    def close_connection(self, connection: Any) -> None:
        with self._cleanup:
            super().close_connection(connection)

    def _connect(self) -> psycopg.Connection[Any]:
        database = psycopg.connect(**self.client.transport_options["database"], autocommit=True)
        self._cleanup.callback(database.close)
        return database

    def _on_notice(self, listener: psycopg.Connection[Any]) -> None:
        if list(listener.notifies(timeout=0)):
            self.read()
