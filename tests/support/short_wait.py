"""Loaded as an actions module, this makes actions give up soon on a connection."""

from agentflow.engine import countdown, pools

pools.WARN_SECONDS, countdown.LONGEST_STOP_SECONDS = 1, 3
