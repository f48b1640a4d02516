"""A typed client for the HTTP API."""

import asyncio
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Verdict = Literal["approve", "reject", "request_changes"]
LONG_POLL_SECONDS = 20
# The least time between two requests for the same thing, when the server is busy or away.
PAUSE_SECONDS = 1.0


class AgentflowError(Exception):
    """The server refused, or stayed out of reach. Then `status` is None and `code` is empty."""

    def __init__(self, message: str, status: int | None = None, code: str = "") -> None:
        super().__init__(message)
        self.status, self.code = status, code


class AlreadyClaimed(AgentflowError):
    """Another process took this decision, or an earlier run of this one did. It may have acted on it."""


class Decision(BaseModel):
    by: str
    decision: str
    comment: str
    edits: dict[str, Any] | None
    at: datetime


class Approval(BaseModel):
    id: str
    status: Literal["open", "approved", "rejected", "changes_requested", "answered", "expired", "withdrawn"]
    title: str
    thread_id: str
    digest: str
    # With the approvers' edits in it. This is what was approved, so act on this.
    subject: dict[str, Any]
    decisions: list[Decision]

    @property
    def approved(self) -> bool:
        return self.status == "approved"

    @property
    def reason(self) -> str:
        """Words for the agent, when it was not approved."""
        if self.status in ("expired", "withdrawn"):
            return f"Nobody approved this: the request is {self.status}."
        return (self.decisions[-1].comment if self.decisions else "") or f"The request is {self.status}."


class Task(BaseModel):
    thread_id: str
    workflow: str
    status: str
    state: str
    sequence: int
    context: dict[str, Any]
    recoverable: bool
    reason: str | None


@dataclass(frozen=True)
class Ask:
    """The body of `POST /approvals`."""

    key: str
    title: str
    subject: dict[str, Any]
    policy: str | None = None
    requested_by: str | None = None
    thread: str | None = None
    editable: Sequence[str] | None = None
    decisions: Sequence[Verdict] | None = None
    subject_schema: dict[str, Any] | None = None


class Client:
    """`url` and `token` default to AGENTFLOW_PUBLIC_URL and AGENTFLOW_TOKEN.

    A call that is safe to repeat is repeated for `patience` seconds while the server is away.
    """

    def __init__(self, url: str = "", token: str = "", *, patience: float = 300) -> None:
        url = url or os.environ.get("AGENTFLOW_PUBLIC_URL") or "http://127.0.0.1:8000"
        if not (token := (token or os.environ.get("AGENTFLOW_TOKEN", "")).strip()):
            raise AgentflowError("Give a token, or set AGENTFLOW_TOKEN. `agentflow token NAME` prints one.")
        self.patience = patience
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/').removesuffix('/api/v1')}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(LONG_POLL_SECONDS + 15, connect=5),
            # A wait lasts hours, and a connection is seldom used twice in it.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def ask(self, key: str, title: str, subject: dict[str, Any], **terms: Any) -> Approval:
        """Request, wait and claim. `terms` are the other fields of `Ask`."""
        return self.settle([Ask(key, title, subject, **terms)])[0]

    def settle(self, asks: Sequence[Ask]) -> list[Approval]:
        """All are asked at once. None is claimed until all have closed, so a restart loses nothing."""
        made = [self.request(ask) for ask in asks]
        return [self.claim(approval.id) for approval in [self.wait(approval.id) for approval in made]]

    async def asettle(self, asks: Sequence[Ask]) -> list[Approval]:
        """It holds no thread while it waits, and claims nothing if it is cancelled meanwhile."""
        made = [await asyncio.to_thread(self.request, ask) for ask in asks]
        for approval in made:
            while (await asyncio.to_thread(self.approval, approval.id)).status == "open":
                await asyncio.sleep(PAUSE_SECONDS)
        return [await asyncio.to_thread(self.claim, approval.id) for approval in made]

    def request(self, ask: Ask) -> Approval:
        return Approval(**self._call("POST", "/approvals", vars(ask)))

    def approval(self, approval_id: str, wait: float = 0, *, on_behalf_of: str = "") -> Approval:
        query = f"wait={wait:.2f}" + (f"&on_behalf_of={quote(on_behalf_of, '')}" if on_behalf_of else "")
        return Approval(**self._call("GET", f"/approvals/{quote(approval_id, '')}?{query}"))

    def wait(self, approval_id: str, timeout: float = float("inf")) -> Approval:
        """Until the request closes. Raises `TimeoutError` after `timeout` seconds."""
        give_up = time.monotonic() + timeout
        while True:
            began = time.monotonic()
            approval = self.approval(approval_id, min(LONG_POLL_SECONDS, max(give_up - began, 0)))
            if approval.status != "open":
                return approval
            if time.monotonic() >= give_up:
                raise TimeoutError(f"{approval.title!r} is still open after {timeout:g} s.")
            time.sleep(max(min(began + PAUSE_SECONDS, give_up) - time.monotonic(), 0))

    def claim(self, approval_id: str) -> Approval:
        path = f"/approvals/{quote(approval_id, '')}/claim"
        try:
            return Approval(**self._call("POST", path, {"claimant": uuid4().hex}))
        except AgentflowError as error:
            if error.code == "already_claimed":
                raise AlreadyClaimed(f"{error} Find out whether it was acted on.", 409, error.code) from None
            raise

    def decide(self, approval: Approval, decision: Verdict, **said: Any) -> Approval:
        """Takes `comment`, `edits` and, from a delegate, `on_behalf_of`."""
        body = {"decision": decision, "digest": approval.digest} | said
        return Approval(**self._call("POST", f"/approvals/{approval.id}/decisions", body, repeat=False))

    def start(self, workflow: str, input: Any, *, thread_id: str = "", budget: float | None = None) -> Task:
        body = {"workflow": workflow, "input": input, "thread_id": thread_id or uuid4().hex, "budget": budget}
        return Task(**self._call("POST", "/tasks", body))

    def task(self, thread_id: str) -> Task:
        return Task(**self._call("GET", f"/tasks/{quote(thread_id, '')}"))

    def send_event(self, thread_id: str, event: str, data: Any = None, *, id: str = "") -> Task:
        body = {"event": event, "data": data, "id": id or uuid4().hex}
        return Task(**self._call("POST", f"/tasks/{quote(thread_id, '')}/events", body))

    def _call(self, method: str, path: str, body: Any = None, repeat: bool = True) -> Any:
        give_up = time.monotonic() + (self.patience if repeat else 0)
        while True:
            try:
                response = self._http.request(method, path, json=to_jsonable_python(body, fallback=repr))
            except httpx.TransportError as error:
                trouble = AgentflowError(f"{self._http.base_url} cannot be reached: {error}")
            else:
                if response.is_success:
                    return response.json()
                is_ours = response.headers.get("Content-Type") == "application/problem+json"
                problem = response.json() if is_ours else {}
                detail = problem.get("detail") or f"{response.url} answered {response.status_code}."
                trouble = AgentflowError(detail, response.status_code, problem.get("code", ""))
            if trouble.status not in (None, 502, 503, 504) or time.monotonic() >= give_up:
                raise trouble
            time.sleep(PAUSE_SECONDS)
