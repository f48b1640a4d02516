from agentflow.records.models.audit import AuditEntry, SystemChain
from agentflow.records.models.checkpoint import Checkpoint
from agentflow.records.models.effect import Effect, EffectStatus, Grant
from agentflow.records.models.file import StoredFile
from agentflow.records.models.span import Span
from agentflow.records.models.task import Status, Task
from agentflow.records.models.worker import Worker
from agentflow.records.models.workflow import Workflow, WorkflowVersion

__all__ = [
    "AuditEntry",
    "Checkpoint",
    "Effect",
    "EffectStatus",
    "Grant",
    "Span",
    "Status",
    "StoredFile",
    "SystemChain",
    "Task",
    "Worker",
    "Workflow",
    "WorkflowVersion",
]
