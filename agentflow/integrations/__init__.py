"""For agents that run elsewhere. Nothing here imports Django."""

from agentflow.integrations.client import AgentflowError, AlreadyClaimed, Approval, Ask, Client, Task

__all__ = ["AgentflowError", "AlreadyClaimed", "Approval", "Ask", "Client", "Task"]
