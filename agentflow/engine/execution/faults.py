"""Named places in a worker's loop, at which a test can make it die."""

from collections.abc import Callable
from enum import StrEnum

from agentflow.engine.effects.attempt import Attempt


class Point(StrEnum):
    """In order. Together they cover each gap between a commit and a call to the outside."""

    BEFORE_INTENT = "before_intent"
    BEFORE_CALL = "before_call"
    AFTER_CALL = "after_call"
    # For a database effect, the result has been written and its transaction is still open.
    BEFORE_COMMIT = "before_commit"
    AFTER_COMMIT = "after_commit"


hooks: list[Callable[[Point, Attempt], None]] = []


def reach(point: Point, attempt: Attempt) -> None:
    for hook in hooks:
        hook(point, attempt)
