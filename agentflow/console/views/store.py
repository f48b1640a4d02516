"""Reading the store."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agentflow.accounts.namespaces import readable_items, require_reading
from agentflow.machine.data.values import Data
from agentflow.pages import paging
from agentflow.pages.views import english_page
from agentflow.records.store import find, writes_to

PAGE_SIZE = 20
MAX_NAMESPACES = 100


@english_page
@require_safe
def store(request: HttpRequest) -> HttpResponse:
    readable = readable_items(request.user)
    counted = readable.values_list("namespace").annotate(Count("id")).order_by("namespace")
    namespaces = dict(counted[:MAX_NAMESPACES])
    chosen, cursor = request.GET.get("namespace") or next(iter(namespaces), ""), request.GET.get("cursor", "")
    context: Data = {"namespaces": namespaces.items(), "chosen": chosen}
    if chosen:
        require_reading(request.user, chosen)
        if key := request.GET.get("key"):
            context["writes"], context["cursor"] = paging.after(
                writes_to(chosen, key), "-id", cursor, PAGE_SIZE
            )
            context |= {"key": key, "items": find(chosen, key)}
        else:
            context["items"], context["cursor"] = paging.after(find(chosen), "key", cursor, PAGE_SIZE)
    return render(request, "agentflow/console/store.html", context)
