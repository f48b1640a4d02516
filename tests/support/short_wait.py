"""Loaded as an actions module, this makes actions give up soon on a connection."""

from agentflow.engine import pools

pools.WARN_SECONDS, pools.LONGEST_WAIT_SECONDS = 1, 3
