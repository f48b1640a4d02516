from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from agentflow.accounts.access import readable_tasks
from agentflow.console.filters import VIEWS, TaskFilter
from agentflow.engine import MAX_BATCH
from agentflow.pages import paging
from agentflow.pages.views import english_page, live
from agentflow.records.models import Status, Workflow
from approvals.models import ApprovalRequest, RequestStatus

PAGE_SIZE = 50
# These have a control of their own. Any other filter is shown as a chip.
_CONTROLS = ("q", "status", "workflow", "view")


@english_page
@require_safe
def tasks(request: HttpRequest) -> HttpResponse:
    readable, wanted = readable_tasks(request.user), TaskFilter.read(request.GET)
    matching = wanted.apply(readable.defer("base"))
    asked = ApprovalRequest.objects.filter(task=OuterRef("pk"), status=RequestStatus.OPEN)
    shown, cursor = paging.after(
        matching.annotate(asking=Subquery(asked.values("title"))),
        "-created_at",
        request.GET.get("cursor", ""),
        PAGE_SIZE,
    )
    chips = {
        name: getattr(wanted, name)
        for name in wanted.given()
        if name not in (*_CONTROLS, "since", "until", "when")
    }
    context = {
        "tasks": shown,
        "cursor": cursor,
        "wanted": wanted,
        "count": matching.values("pk")[: MAX_BATCH + 1].count(),
        "most": MAX_BATCH,
        "views": {name: title for name, (title, _) in VIEWS.items()},
        "chips": [(name, value, _without(request, name)) for name, value in chips.items()],
        "kept": chips | {"view": wanted.view or ""},
        "moments": ("started", "completed", "failed", "approved"),
        "statuses": Status.choices,
        "workflows": Workflow.objects.order_by("name").values_list("name", flat=True),
    }
    return live(request, "agentflow/console/tasks.html", context)


def _without(request: HttpRequest, name: str) -> str:
    query = request.GET.copy()
    for key in (name, "cursor"):
        query.pop(key, None)
    return f"?{query.urlencode()}"
