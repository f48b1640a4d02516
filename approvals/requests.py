"""Opening and closing requests as tasks enter and leave gates."""

from datetime import datetime

from agentflow.machine import events
from agentflow.machine.gates import Request
from agentflow.records.models import Task
from approvals import notices
from approvals.models import ApprovalRequest, RequestStatus


class RequestGates:
    def opened(self, task: Task, request: Request) -> None:
        approval = ApprovalRequest(task=task, created_at=task.updated_at, deadline=task.deadline)
        approval.show(request, task.updated_at)
        approval.save(force_insert=True)

    def closed(self, task: Task, event: str) -> None:
        if approval := open_request(task):
            outcome = RequestStatus.EXPIRED if event == events.TIMEOUT else RequestStatus.WITHDRAWN
            close(approval, outcome, task.updated_at)
            approval.save()


def open_request(task: Task) -> ApprovalRequest | None:
    return task.approval_requests.filter(status=RequestStatus.OPEN).first()


def close(approval: ApprovalRequest, outcome: RequestStatus, now: datetime) -> None:
    approval.close(outcome, now)
    notices.tell_requester(approval)
