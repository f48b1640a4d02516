"""Making a node's tool calls run one after the other, on whatever threads LangGraph gives them.

Tools that interrupt take their answers from one list, in the order in which they get there. Out of order,
one tool would take the approval that was given for another.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

# A call that names no tool is answered by its node, and never arrives.
ARRIVAL_SECONDS = 5.0


class ToolOrder:
    def __init__(self, tool_call_ids: Sequence[str] = ()) -> None:
        self._ids = list(tool_call_ids)
        self._arrived, self._ended = ({name: threading.Event() for name in self._ids} for _ in range(2))

    def __bool__(self) -> bool:
        return bool(self._ids)

    @contextmanager
    def turn(self, name: str | None) -> Iterator[None]:
        with self._present(name) as earlier:
            for each in earlier:
                if self._arrived[each].wait(ARRIVAL_SECONDS):
                    self._ended[each].wait()
            yield

    @asynccontextmanager
    async def aturn(self, name: str | None) -> AsyncIterator[None]:
        """It polls, since a thread that waited here could be the one that an earlier tool needs."""
        with self._present(name) as earlier:
            now = asyncio.get_running_loop().time
            give_up = now() + ARRIVAL_SECONDS
            for each in earlier:
                while not self._ended[each].is_set() and (self._arrived[each].is_set() or now() < give_up):
                    await asyncio.sleep(0.01)
            yield

    @contextmanager
    def _present(self, name: str | None) -> Iterator[list[str]]:
        """Yields the calls that come before it."""
        if name is None or name not in self._ids:
            yield []
            return
        self._arrived[name].set()
        try:
            yield self._ids[: self._ids.index(name)]
        finally:
            self._ended[name].set()
