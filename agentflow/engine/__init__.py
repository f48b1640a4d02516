"""The only writer of task state. Pages, the API and commands all come through these functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentflow.engine.commands.acknowledge import acknowledge
    from agentflow.engine.commands.pause import pause, resume
    from agentflow.engine.commands.publish import publish
    from agentflow.engine.commands.rerun import rerun
    from agentflow.engine.commands.resolve import resolve
    from agentflow.engine.commands.retry import preview_retry, retry
    from agentflow.engine.commands.send_event import send_event
    from agentflow.engine.commands.start import start
    from agentflow.engine.commands.stop import cancel, compensate

__all__ = [
    "acknowledge",
    "cancel",
    "compensate",
    "pause",
    "preview_retry",
    "publish",
    "rerun",
    "resolve",
    "resume",
    "retry",
    "send_event",
    "start",
]

_DEFINED_ELSEWHERE = {"cancel": "stop", "compensate": "stop", "preview_retry": "retry", "resume": "pause"}


def __getattr__(name: str) -> Any:
    # This package is an app, so Django imports it before models can be.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.commands.{_DEFINED_ELSEWHERE.get(name, name)}"), name)
