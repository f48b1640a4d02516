"""Loaded as an actions module, this stops a worker sweeping, so that only a wake-up starts work."""

from agentflow.engine import runner

runner.SWEEP_SECONDS = 3600
