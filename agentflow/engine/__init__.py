"""The only writer of task state. Pages, the API and commands all come through these functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentflow.engine.publishing import publish
    from agentflow.engine.retrying import retry
    from agentflow.engine.starting import start

__all__ = ["publish", "retry", "start"]

_MODULES = {"publish": "publishing", "retry": "retrying", "start": "starting"}


def __getattr__(name: str) -> Any:
    # Django imports this package before models can be, since it is an app.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
