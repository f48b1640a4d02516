"""One run of a call: its lease is renewed until its outcome has been delivered."""

import json
import logging
import threading
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from agentflow.integrations.connection import Connection, is_away
from agentflow.integrations.errors import AgentflowError, NotPerformed
from agentflow.integrations.records import Call, Data

# Characters of JSON. The server takes no larger request.
MAX_RESULT = 5_000_000
logger = logging.getLogger(__name__)


class Attempt:
    def __init__(self, server: Connection, call: Call) -> None:
        self.call, self._server, self._outcome = call, server, dict[str, Any]()
        self._has_ended, self._is_over = threading.Event(), threading.Event()
        threading.Thread(target=self._attend, name=f"agentflow-{call.id}", daemon=True).start()

    def done(self, result: Any, *, collected: bool = False) -> None:
        self._end({"outcome": "done", "collected": collected, **kept(result)})

    def failed(self, error: BaseException) -> None:
        outcome = "not_performed" if isinstance(error, NotPerformed) else "unknown"
        self._end({"outcome": outcome, "error": f"{type(error).__name__}: {error}"[:2000]})

    def abandon(self) -> None:
        """The tool may be running still. With nothing reported, the call falls into doubt."""
        self._has_ended.set()

    def _end(self, outcome: Data) -> None:
        self._outcome = outcome
        self._has_ended.set()
        if not self._is_over.wait(max(self._server.patience, 5)):
            logger.warning(
                "The outcome of %s is not recorded yet. It is retried until this process ends.", self.call.url
            )

    def _attend(self) -> None:
        renewal = {"attempt": self.call.attempt}
        try:
            while not self._has_ended.wait(self.call.lease_seconds / 3):
                with suppress(AgentflowError):
                    self._server.send("POST", f"/calls/{self.call.id}/renew", renewal, patience=0)
            if self._outcome:
                report(self._server, self.call, self._outcome, patience=float("inf"))
        except (AgentflowError, RuntimeError) as error:
            logger.error("The outcome of %s could not be recorded: %s", self.call.url, error)
        finally:
            self._is_over.set()


def kept(result: Any) -> Data:
    """The result as JSON, or why there is none."""
    try:
        # Strictly, since turning an iterator into JSON would use it up.
        text = json.dumps(result, allow_nan=False, default=_convert)
    except Exception as error:
        return {"error": f"It is not JSON: {error}"[:500]}
    return {"result": json.loads(text)} if len(text) <= MAX_RESULT else {"error": "It is too large."}


def report(server: Connection, call: Call, outcome: Data, patience: float | None = None) -> Call:
    path, outcome = f"/calls/{call.id}/outcome", outcome | {"attempt": call.attempt}
    try:
        return Call(**server.send("POST", path, outcome, patience))
    except (AgentflowError, ValueError) as error:
        # Whatever is wrong with a result, the fact that the call ran must get through.
        if "result" not in outcome or (isinstance(error, AgentflowError) and is_away(error)):
            raise
        return Call(
            **server.send("POST", path, outcome | {"result": None, "error": ascii(error)[:500]}, patience)
        )


def _convert(value: Any) -> Any:
    if hasattr(value, "__next__"):
        raise TypeError(f"{type(value).__name__} is an iterator")
    return to_jsonable_python(value)
