"""One thread stores the steps of all the others, so that those which end together share a statement."""

import logging
import threading
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from uuid import UUID

from agentflow.engine import statement
from agentflow.engine.intents import let_go_of_connection
from agentflow.engine.statement import Statement

# After this long with nothing to write, it gives its connection back.
IDLE_SECONDS = 1.0

logger = logging.getLogger(__name__)

_Reply = SimpleQueue[set[UUID]]


class Scribe:
    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Statement, _Reply]] = SimpleQueue()
        threading.Thread(target=self._serve, name="agentflow-scribe", daemon=True).start()

    def write(self, statements: Sequence[Statement]) -> set[UUID]:
        """Waits for the commit. If the task is not returned, only a fresh look tells what became of it."""
        [only] = statements
        # Or writers that wait could hold every connection, and leave the scribe none.
        let_go_of_connection()
        reply: _Reply = SimpleQueue()
        self._waiting.put((only, reply))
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
    for group in statement.in_groups(statements):
        try:
            written = statement.execute(group)
        except Exception:
            # Each writer now tries by itself, and the one that is to blame reports it.
            logger.debug("A shared write failed.", exc_info=True)
            written = set()
            let_go_of_connection()
        for each in group:
            yield each, written
