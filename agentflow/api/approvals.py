from typing import Any
from uuid import UUID

from django.http import HttpRequest
from ninja import Query, Router

from agentflow.api import representations as show
from agentflow.api.shapes import Body, Paging
from agentflow.machine.values import Data
from approvals.decisions import decide
from approvals.models import RequestStatus
from approvals.policy import readable_request, readable_requests

router = Router()


class NewDecision(Body):
    decision: str
    digest: str
    comment: str | None = None
    edits: dict[str, Any] | None = None
    sequence: int | None = None


class ApprovalFilters(Paging):
    status: RequestStatus | None = None


@router.get("/approvals")
def list_approvals(request: HttpRequest, filters: Query[ApprovalFilters]) -> Data:
    requests = readable_requests(request.user).prefetch_related("decisions__by")
    return filters.page(
        requests.filter(status=filters.status) if filters.status else requests, "-created_at", show.approval
    )


@router.get("/approvals/{approval_id}")
def get_approval(request: HttpRequest, approval_id: UUID) -> Data:
    return show.approval(readable_request(request.user, approval_id))


@router.post("/approvals/{approval_id}/decisions")
def add_decision(request: HttpRequest, approval_id: UUID, body: NewDecision) -> Data:
    decided = decide(
        approval_id,
        body.decision,
        by=request.user,
        digest=body.digest,
        comment=body.comment or "",
        edits=body.edits,
        sequence=body.sequence,
    )
    return show.approval(decided)
