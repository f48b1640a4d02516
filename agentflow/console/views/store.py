"""Reading the store."""

from django.db.models import Count
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from agentflow.accounts.namespaces import readable_items, require_reading
from agentflow.machine.data.values import Data
from agentflow.pages.paging import paged
from agentflow.pages.views import Request, english_page, live
from agentflow.records.store import find, writes_to

PAGE_SIZE = 20
MAX_NAMESPACES = 100


@english_page
@require_safe
def store(request: Request) -> HttpResponse:
    readable = readable_items(request.actor)
    counted = readable.values_list("namespace").annotate(Count("id")).order_by("namespace")
    namespaces = dict(counted[:MAX_NAMESPACES])
    chosen = request.GET.get("namespace") or next(iter(namespaces), "")
    context: Data = {"namespaces": namespaces.items(), "chosen": chosen}
    if chosen:
        require_reading(request.actor, chosen)
        if key := request.GET.get("key"):
            writes = paged(request, writes_to(chosen, key), "-id", PAGE_SIZE)
            context |= {"key": key, "items": find(chosen, key), "writes": writes, "page": writes}
        else:
            context["items"] = context["page"] = paged(request, find(chosen), "key", PAGE_SIZE)
    return live(request, "agentflow/console/store.html", context)
