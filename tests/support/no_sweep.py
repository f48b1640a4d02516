"""Loaded as an actions module, this stops a worker sending jobs to itself, so that only a caller's job starts work."""

from agentflow.engine.worker.dispatch import Dispatcher

Dispatcher._queues_with_work = lambda self: []
