"""Mistakes that Ninja would pass over, or answer in plain text."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.csrf import csrf_exempt

from agentflow.api.problems import problem
from agentflow.api.shapes import Paging
from agentflow.machine.errors import Invalid, did_you_mean


def known_parameters(operation: Callable[..., Any]) -> Callable[..., Any]:
    """An ignored parameter would drop a filter, or the person whom a delegate meant to act for."""

    @wraps(operation)
    def checked(request: HttpRequest, **given: Any) -> Any:
        models = (type(value) for value in given.values() if isinstance(value, Paging))
        known = {*given, *(name for model in models for name in model.model_fields)}
        if unknown := sorted(request.GET.keys() - known):
            hint = (
                " A POST takes everything in its body."
                if request.method == "POST"
                else did_you_mean(unknown[0], known)
            )
            raise Invalid(f"There is no query parameter {unknown[0][:100]!r}.{hint}")
        return operation(request, **given)

    return checked


def known_method(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    @wraps(view)
    def checked(request: HttpRequest, **route: Any) -> HttpResponseBase:
        if (response := view(request, **route)).status_code != 405:
            return response
        refusal = problem(405, "wrong_method", f"This route takes {response['Allow']}.")
        refusal["Allow"] = response["Allow"]
        return refusal

    return checked


@csrf_exempt
def no_route(request: HttpRequest, rest: str) -> HttpResponse:
    return problem(404, "no_route", "There is no such route. None ends in a slash.")
