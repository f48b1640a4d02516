"""HTTP requests to the hosts that AGENTFLOW_HTTP_HOSTS allows."""

import json
import mimetypes
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Literal

from django.conf import settings

from agentflow import NotPerformed, Step, action
from agentflow.machine.actions.step import UnusableResult
from agentflow.machine.data.values import MAX_BYTES, Data, keeps_digits

if TYPE_CHECKING:
    import httpx

Method = Literal["POST", "PUT", "PATCH", "DELETE"]
Headers = dict[str, str] | None

SILENCE_SECONDS = 30
MAX_BODY, MAX_QUOTED = MAX_BYTES, 10_000
# A Retry-After up to this is waited out at once. A longer one is left to the table's `error` row.
SHORT_WAIT, TRIES = 5.0, 3


class UnclearResponse(Exception):
    """The server may have acted before it answered so."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@action(emits="responded", effect="none", timeout=120)
def http_get(step: Step, url: str, headers: Headers = None, into: str = "response") -> Data:
    """Read from an HTTP service."""
    return {into: _request(step, "GET", url, headers, None, can_repeat=True)}


@action(emits="responded", effect="external", timeout=120)
def http_request(
    step: Step,
    url: str,
    method: Method = "POST",
    body: Any = None,
    headers: Headers = None,
    into: str = "response",
) -> Data:
    """Send a request to an HTTP service."""
    return {into: _request(step, method, url, headers, body)}


@action(emits="responded", effect="idempotent", timeout=120)
def http_request_idempotent(
    step: Step,
    url: str,
    method: Method = "POST",
    body: Any = None,
    headers: Headers = None,
    into: str = "response",
) -> Data:
    """Send a request to an HTTP service that counts each Idempotency-Key once."""
    return {into: _request(step, method, url, headers, body, can_repeat=True)}


def retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    if value.isascii() and value.isdecimal():
        return float(value)
    with suppress(ValueError, TypeError):
        return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0)
    return None


def _request(
    step: Step, method: str, url: str, headers: Headers, body: Any, can_repeat: bool = False
) -> Data:
    import httpx  # Slow to import, and most processes never need it.

    # Redirects are not followed, since one could lead off the allow-list.
    with httpx.Client(timeout=SILENCE_SECONDS) as client:
        try:
            request = client.build_request(method, url, headers=headers, json=body)
        except (httpx.InvalidURL, ValueError) as error:
            raise NotPerformed(f"The request cannot be made: {error}") from None
        _require_allowed(request)
        request.headers.setdefault("Idempotency-Key", step.key)
        may_have_acted = False
        for tries_left in reversed(range(TRIES)):
            try:
                response, content = _send(client, request)
            except NotPerformed as error:
                raise (
                    UnclearResponse(f"After a 503: {error}", 0) if may_have_acted else error
                ) from error.__cause__
            status = response.status_code
            may_have_acted |= method != "GET" and not _is_refusal(status)
            wait = retry_after(response.headers) if status in (429, 503) else None
            if wait is None or wait > SHORT_WAIT or not tries_left or (may_have_acted and not can_repeat):
                break
            time.sleep(wait)
    if not response.is_success:
        # Enough for any secret that it echoes to be whole, and so be scrubbed, before the message is cut.
        quoted = content[:MAX_QUOTED].decode(response.encoding or "utf-8", "backslashreplace")
        said = f"{request.url.host} answered {status}: {quoted}"
        raise (UnclearResponse if may_have_acted else NotPerformed)(said, retry_after=wait or 0)
    if len(content) > MAX_BODY:
        raise UnusableResult(
            f"The answer of {request.url.host} is larger than the limit of {MAX_BODY:,} bytes."
        )
    return {"status": status, "body": _body(step, response, content)}


def _is_refusal(status: int) -> bool:
    """A 409 can mean that an earlier request with this key is under way. A 303 can lead to a sign-in page."""
    return status in (307, 308) or (400 <= status < 500 and status != 409)


def _body(step: Step, response: "httpx.Response", content: bytes) -> Any:
    """JSON, text or, for bytes that are not text in the charset that the server names, a file.

    A number that a float would round is given as text.
    """
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        text = content.decode(response.charset_encoding or "utf-8-sig")
    except (UnicodeError, LookupError):
        return step.save_file(f"response{mimetypes.guess_extension(kind) or ''}", content)
    if "json" in kind:
        with suppress(ValueError):
            return json.loads(
                text, parse_float=lambda number: float(number) if keeps_digits(number) else number
            )
    return text


def _require_allowed(request: "httpx.Request") -> None:
    url, allowed = request.url, {host.lower() for host in getattr(settings, "AGENTFLOW_HTTP_HOSTS", ())}
    if url.scheme not in ("http", "https"):
        raise NotPerformed("url must begin with http:// or https://.")
    # Without its port when that is the scheme's own.
    place = url.netloc.decode()
    with_port = place if url.port else f"{place}:{443 if url.scheme == 'https' else 80}"
    if allowed.isdisjoint({place, with_port}):
        raise NotPerformed(f"{place} is not in AGENTFLOW_HTTP_HOSTS, so nothing was sent.")
    if request.headers["Host"] != place:
        raise NotPerformed("headers may not name another Host than the url does.")


def _send(client: "httpx.Client", request: "httpx.Request") -> tuple["httpx.Response", bytes]:
    import httpx

    try:
        response, content = client.send(request, stream=True), bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_BODY:
                break
        response.close()
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.LocalProtocolError) as error:
        raise NotPerformed(f"Nothing was sent to {request.url.host}: {error}") from error
    except httpx.TimeoutException as error:
        raise TimeoutError(f"{request.url.host} was silent for {SILENCE_SECONDS} s.") from error
    return response, bytes(content)
