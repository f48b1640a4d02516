from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from agentflow.records.models import Worker
from agentflow.records.writable import why_not_writable


@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """200 when the database can store and a worker is alive. `?only=database` suits a load balancer."""
    try:
        parts = {"database": not why_not_writable(), "worker": Worker.objects.alive().exists()}
    except DatabaseError:
        parts = {"database": False, "worker": False}
    if request.GET.get("only", "database") not in parts:
        return JsonResponse({"detail": "only must be database or worker."}, status=400)
    is_well = parts.get(request.GET.get("only", ""), all(parts.values()))
    return JsonResponse(parts, status=200 if is_well else 503)
