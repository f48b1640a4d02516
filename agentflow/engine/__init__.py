"""The only writer of task state. Pages, routes and programs use the names in `public`, and nothing inside."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentflow.engine.public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # This package is an app, so Django imports it before models can be imported.
    if not name.startswith("_") and not find_spec(f"{__name__}.{name}"):
        globals()[name] = getattr(import_module(f"{__name__}.public"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
