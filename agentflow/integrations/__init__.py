"""For agents that run elsewhere. Nothing here imports Django, or any other part of the server."""

from agentflow.integrations.async_client import AsyncClient
from agentflow.integrations.client import Client
from agentflow.integrations.decorator import gated
from agentflow.integrations.errors import (
    AgentflowError,
    AlreadyClaimed,
    InDoubt,
    NotPerformed,
    Pending,
    Rejected,
    ResultLost,
)
from agentflow.integrations.records import Approval, Ask, Call, Task

__all__ = [
    "AgentflowError",
    "AlreadyClaimed",
    "Approval",
    "Ask",
    "AsyncClient",
    "Call",
    "Client",
    "InDoubt",
    "NotPerformed",
    "Pending",
    "Rejected",
    "ResultLost",
    "Task",
    "gated",
]
