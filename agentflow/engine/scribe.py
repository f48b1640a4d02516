"""One thread stores the steps of all the others, so that those which end together share a statement."""

import logging
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from uuid import UUID

from agentflow.engine.pools import Pools, let_go_of_connection
from agentflow.engine.statement import Statement, execute, in_groups

# After this long with nothing to write, it gives its connection back.
IDLE_SECONDS = 1.0

logger = logging.getLogger(__name__)

_Reply = SimpleQueue[set[UUID]]


class Scribe:
    def __init__(self, pools: Pools) -> None:
        self._waiting: SimpleQueue[tuple[Statement, _Reply]] = SimpleQueue()
        pools.start_thread("scribe", self._serve)

    def write(self, statement: Statement) -> set[UUID]:
        """Waits for the commit. If the task is not returned, only a fresh look tells what became of it."""
        # Or writers that wait could hold every connection, and leave the scribe none.
        let_go_of_connection()
        reply: _Reply = SimpleQueue()
        self._waiting.put((statement, reply))
        return reply.get()

    def _serve(self) -> None:
        while True:
            replies = dict([self._next()])
            while not self._waiting.empty():
                replies.update([self._waiting.get()])
            for each, written in store(list(replies)):
                replies.pop(each).put(written)

    def _next(self) -> tuple[Statement, _Reply]:
        try:
            return self._waiting.get(timeout=IDLE_SECONDS)
        except Empty:
            let_go_of_connection()
            return self._waiting.get()


def store(statements: list[Statement]) -> Iterator[tuple[Statement, set[UUID]]]:
    """Each, as soon as it has committed, with the tasks that its own statement wrote."""
    for group in in_groups(statements):
        try:
            written = execute(*group)
        except Exception:
            # Each writer now tries by itself, and the one that is to blame reports it.
            logger.debug("A shared write failed.", exc_info=True)
            written = set()
            let_go_of_connection()
        for each in group:
            yield each, written
