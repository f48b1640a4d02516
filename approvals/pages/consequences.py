"""What approving a request sets off, in an approver's words."""

from dataclasses import dataclass

from agentflow.machine.actions import registry
from agentflow.machine.outlook import after_approval
from agentflow.machine.snapshot import Next
from agentflow.records import checkpoints
from agentflow.records.models import Task
from approvals.models import ApprovalRequest, RequestStatus


@dataclass(frozen=True)
class Consequence:
    words: str
    summary: str
    is_certain: bool
    # It runs with the subject's values or not at all.
    is_bound: bool
    has_undo: bool


def consequences(approval: ApprovalRequest) -> list[Consequence]:
    """The actions that change something or need this approval."""
    if approval.status != RequestStatus.OPEN or approval.is_question:
        return []
    task = Task.objects.get(pk=approval.task_id)
    snapshot, program = checkpoints.current(task), task.program
    if (snapshot.state, snapshot.next) != (approval.gate, Next.GATE):
        return []
    found = []
    for name, is_certain in after_approval(program, snapshot, approval.subject).items():
        action = program.described(name, registry)
        if action["effect"] != "none" or action["needs_approval"]:
            undoable = action["has_undo"] or action["effect"] == "none"
            found.append(
                Consequence(
                    name.replace("_", " "), action["summary"], is_certain, action["needs_approval"], undoable
                )
            )
    return found
