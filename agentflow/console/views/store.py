"""Reading the store."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agentflow.accounts.access import Right, require
from agentflow.pages import paging
from agentflow.pages.abridging import abridge
from agentflow.pages.views import english_page
from agentflow.records.models import StoreItem
from agentflow.records.store import find

PAGE_SIZE = 20
MAX_NAMESPACES = 100


@english_page
@require_safe
def store(request: HttpRequest) -> HttpResponse:
    require(request.user, Right.READ_STORE)
    counted = StoreItem.objects.values_list("namespace").annotate(Count("id")).order_by("namespace")
    namespaces = dict(counted[:MAX_NAMESPACES])
    chosen = request.GET.get("namespace") or next(iter(namespaces), "")
    items, cursor = (
        paging.after(find(chosen), "key", request.GET.get("cursor", ""), PAGE_SIZE) if chosen else ([], None)
    )
    context = {
        "namespaces": namespaces.items(),
        "chosen": chosen,
        "items": [(item, abridge(item.value, 2000)) for item in items],
        "cursor": cursor,
    }
    return render(request, "agentflow/console/store.html", context)
