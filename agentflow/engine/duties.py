"""Recurring work that the apps above the engine ask of every worker."""

from collections.abc import Callable

# Seconds between runs, by function. Each has a thread of its own, so a slow one holds up no other.
registered: dict[Callable[[], object], float] = {}
