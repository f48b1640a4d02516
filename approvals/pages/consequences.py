"""What approving a request sets off, in an approver's words."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from agentflow.machine.actions import registry
from agentflow.machine.outlook import CHILDREN, after_approval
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
    # None where that is not for this task to say.
    has_undo: bool | None


def consequences(approval: ApprovalRequest) -> list[Consequence]:
    """The actions that change something or need this approval."""
    if approval.status != RequestStatus.OPEN or approval.is_question:
        return []
    task = Task.objects.get(pk=approval.task_id)
    snapshot, program = checkpoints.current(task), task.program
    if (snapshot.state, snapshot.next) != (approval.gate, Next.GATE):
        return []
    found = []
    if approval.commission_id:
        summary = _("It runs elsewhere, and acts on your decision itself.")
        found.append(Consequence(_("let the agent go on"), summary, True, False, None))
    gated = {
        work.action
        for state, work in program.work.items()
        if work.action in registry and program.needs_approval(state, registry[work.action])
    }
    for name, is_certain in after_approval(program, snapshot, approval.subject).items():
        if name.startswith(CHILDREN):
            words = _("start tasks of %(workflow)s") % {"workflow": name.removeprefix(CHILDREN).strip()}
            summary = _("Each has its own approvals, if it needs any.")
            found.append(Consequence(words, summary, is_certain, False, None))
            continue
        action = program.described(name, registry)
        is_bound = action["needs_approval"] or name in gated
        if action["effect"] != "none" or is_bound:
            undoable = action["has_undo"] or action["effect"] == "none"
            found.append(
                Consequence(name.replace("_", " "), action["summary"], is_certain, is_bound, undoable)
            )
    return found
