"""What running steps needs from its surroundings. In a worker that is the Celery job."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext

from agentflow.engine.effects.attempt import Attempt, AttemptResult
from agentflow.machine.actions.registration import registry


class Runner:
    """As it stands, it runs any action in the caller's own thread."""

    def __init__(self, worker_id: int) -> None:
        self.worker_id = worker_id
        # The workflows that it has run tasks of, the latest last.
        self.workflows: list[int] = []
        # The actions that it has found at a limit.
        self.full: set[str] = set()

    def actions(self) -> Collection[str]:
        """Those that it may start now."""
        return registry

    def may_go_on(self) -> bool:
        """Whether the task in hand may have another step before other tasks get a turn."""
        return True

    def connect(self) -> None:
        """Called before anything that may commit an intent."""

    def intends(self, attempt: Attempt) -> None:
        """Called before the attempt's intent commits."""

    def calling(self, attempt: Attempt) -> AbstractContextManager[None]:
        """Around the call to user code."""
        return nullcontext()

    def returned(self, attempt: Attempt, result: AttemptResult) -> None:
        """Called at the end of `calling`."""
