"""Reading a request's body whole, and exactly as it was sent."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.core.handlers.wsgi import LimitedStream, WSGIRequest
from django.http import HttpRequest, HttpResponseBase
from ninja.parser import Parser

from agentflow.api.problems import problem
from agentflow.machine.data.values import loads

MAX_BODY = 10 * 1024 * 1024
# An exporter sends whatever its spans hold, 128 at a time, and does not try a refused batch again.
MAX_TRACES = 128 * 1024 * 1024


class ExactParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        if len(request.body) > MAX_BODY:
            raise RequestDataTooBig
        return loads(request.body)


def with_chunks(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Under WSGI, Django takes a body with no Content-Length for an empty one."""

    @wraps(view)
    def reading(request: HttpRequest, **route: Any) -> HttpResponseBase:
        if isinstance(request, WSGIRequest) and "Transfer-Encoding" in request.headers:
            if request.environ.get("wsgi.input_terminated"):
                vars(request)["_stream"] = LimitedStream(request.environ["wsgi.input"], MAX_TRACES + 1)
            elif not request.META.get("CONTENT_LENGTH"):
                return problem(
                    411,
                    "length_required",
                    "This web server cannot read a chunked body. Send a Content-Length.",
                )
        return view(request, **route)

    return reading
