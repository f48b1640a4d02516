"""Opening and closing requests as tasks enter and leave gates."""

from agentflow.machine import events
from agentflow.machine.gates import Request
from agentflow.records.models import Task
from approvals.models import ApprovalRequest, RequestStatus


class RequestGates:
    def opened(self, task: Task, request: Request) -> None:
        approval = ApprovalRequest(task=task, created_at=task.updated_at, deadline=task.deadline)
        approval.show(request)
        approval.save(force_insert=True)

    def closed(self, task: Task, event: str) -> None:
        if approval := open_request(task):
            approval.close(RequestStatus.EXPIRED if event == events.TIMEOUT else RequestStatus.WITHDRAWN)
            approval.closed_at = task.updated_at
            approval.save(update_fields=["status", "closed_at"])


def open_request(task: Task) -> ApprovalRequest | None:
    return ApprovalRequest.objects.filter(task=task, status=RequestStatus.OPEN).first()
