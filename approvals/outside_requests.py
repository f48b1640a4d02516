"""Requests from agents that run elsewhere. Each is an ordinary task, of the table that is its policy."""

import threading
import time
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.resources import files
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agentflow import engine
from agentflow.accounts.people import find_user
from agentflow.accounts.roles import Role, User, holders
from agentflow.engine.extending import Lineage, TaskSecrets, Write, check_timeline
from agentflow.machine.data.schemas import require_schema
from agentflow.machine.data.secrets import holds_secret
from agentflow.machine.data.values import Data, digest, plain, plain_object, storable_text
from agentflow.machine.errors import Conflict, Forbidden, Invalid, did_you_mean
from agentflow.machine.runtime.gates import MAX_TITLE, request_at
from agentflow.machine.runtime.snapshot import Next
from agentflow.machine.tables import formats
from agentflow.records import checkpoints
from agentflow.records.models import Grant, OutsideSpan, Pause, Status, Task, Workflow
from agentflow.records.models.workflow import program_of
from agentflow.records.outside_spans import on_threads, stored_name
from approvals import requests
from approvals.models import ApprovalRequest, Commission, RequestStatus

DEFAULT_POLICY = "approval"
# An agent that has been refused the same thing this often, this recently, is going round in circles.
MAX_REFUSALS, REFUSALS_COUNT_FOR = 3, timedelta(days=1)
# Under the idle timeout of common proxies.
MAX_WAIT = 25.0
POLL_SECONDS = 0.2
# Half of a web process's threads, so that the others are free for pages.
_waiters = threading.BoundedSemaphore(4)


@dataclass(frozen=True)
class RequestSpec:
    key: str
    title: str
    subject: Any
    policy: str | None = None
    requested_by: str | None = None
    thread: str | None = None
    editable: list[str] | None = None
    decisions: list[str] | None = None
    subject_schema: Data | None = None


@transaction.atomic
def commission(spec: RequestSpec, by: User) -> tuple[ApprovalRequest, bool]:
    """The request, and whether this call made it. A key is the caller's own."""
    spec = replace(spec, subject=plain_object(spec.subject, "subject"), policy=spec.policy or DEFAULT_POLICY)
    schema = plain(spec.subject_schema, "subject_schema")
    if schema is not None:
        require_schema(schema)
    said = {
        "key": storable_text(spec.key),
        "title": storable_text(spec.title, MAX_TITLE),
        "thread": stored_name(spec.thread or ""),
        "editable": spec.editable,
        "decisions": spec.decisions,
        "schema": schema,
        "digest": digest(vars(spec) | {"title": ""}),
        "subject_digest": digest(spec.subject),
    }
    thread_id = f"approval-{digest([str(by.pk), spec.key])[:24]}"
    made, is_new = Commission.objects.get_or_create(pk=thread_id, defaults=said)
    if made.digest != said["digest"]:
        what = "other terms" if made.subject_digest == said["subject_digest"] else "another subject"
        raise Conflict(f"This key belongs to a request with {what}.", "key_taken")
    if is_new:
        _refuse_to_nag(made, by)
        _start(made, spec, by)
    return made.requests.latest("created_at"), is_new


def wait_until_closed(approval: ApprovalRequest, seconds: float) -> None:
    """Returns at once if too many are waiting already. Holds no database connection meanwhile."""
    if not _waiters.acquire(blocking=False):
        return
    try:
        give_up = time.monotonic() + min(seconds, MAX_WAIT)
        still_open = ApprovalRequest.objects.filter(pk=approval.pk, status=RequestStatus.OPEN)
        while still_open.exists() and (left := give_up - time.monotonic()) > 0:
            if not connection.in_atomic_block:
                connection.close()
            time.sleep(min(POLL_SECONDS, left))
    finally:
        _waiters.release()


def claim(approval: ApprovalRequest, by: User, claimant: str = "") -> None:
    """Succeeds once. A `claimant` that repeats itself, because the reply was lost, succeeds again."""
    if approval.task.requester_id != by.pk:
        raise Forbidden("Only the agent that made a request can claim it.")
    check_timeline()
    with engine.locked(approval.task_id) as update:
        made = (
            Commission.objects.filter(pk=approval.commission_id).first() if approval.commission_id else None
        )
        if made is None:
            raise Conflict("This request belongs to a task that runs here, so there is nothing to claim.")
        if approval.status == RequestStatus.OPEN:
            raise Conflict("This request has not been decided yet.", "not_decided")
        if made.claimed_at and not (claimant and made.claimant == claimant):
            raise Conflict(
                f"This request was claimed at {made.claimed_at:%Y-%m-%d %H:%M:%S} UTC.", "already_claimed"
            )
        if not made.claimed_at:
            if Pause.objects.filter(action=requests.CLAIMS, at__gt=approval.created_at).exists():
                raise Conflict(
                    "The database was restored or failed over, and may have forgotten an earlier claim. "
                    f"It can be claimed once an operator resumes {requests.CLAIMS}.",
                    "claims_paused",
                )
            made.claimed_at, made.claimant = update.clock.now(), claimant
            made.save(update_fields=["claimed_at", "claimant"])
            update.audit(by.get_username(), "claim", approval.status, digest=approval.digest)


def subject_for(approval: ApprovalRequest, reader: User) -> Data:
    """The caller acts on its subject, so it alone gets back the credentials that it sent."""
    if approval.commission_id and approval.task.requester_id == reader.pk and holds_secret(approval.subject):
        return dict(TaskSecrets(Write(Task.objects.get(pk=approval.task_id))).reveal(approval.subject))
    return dict(approval.subject)


def outside_spans(task: Task) -> QuerySet[OutsideSpan]:
    """Only from those who may write to the task, or any agent could put words on any thread."""
    threads = [task.thread_id, *Commission.objects.filter(pk=task.thread_id).values_list("thread", flat=True)]
    return on_threads(threads, [task.requester_id, *holders(Role.OPERATOR).values_list("pk", flat=True)])


def _refuse_to_nag(made: Commission, by: User) -> None:
    refused = ApprovalRequest.objects.filter(
        commission__thread=made.thread,
        commission__subject_digest=made.subject_digest,
        task__requester=by,
        status__in=[RequestStatus.REJECTED, RequestStatus.CHANGES_REQUESTED],
        closed_at__gt=Now() - REFUSALS_COUNT_FOR,
    )
    if made.thread and refused.count() >= MAX_REFUSALS:
        raise Conflict(
            f"This has been refused {MAX_REFUSALS} times on this thread, so nobody is asked again today.",
            "refused_too_often",
        )


def _start(made: Commission, spec: RequestSpec, by: User) -> None:
    person = find_user(spec.requested_by) if spec.requested_by else by
    lineage = Lineage(authors=[str(person.pk)] if person != by else [])
    task, is_new = engine.start_once(
        _policy(str(spec.policy)), spec.subject, thread_id=made.pk, by=by, budget=None, lineage=lineage
    )
    if not is_new:
        raise Conflict(f"The thread id {made.pk} is taken, so use another key.")
    if task.status != Status.WAITING:
        _record_approval_by_policy(task)


def _policy(name: str) -> str:
    published = Workflow.objects.exclude(current=None)
    current = published.filter(name=storable_text(name)).values_list("current", flat=True).first()
    if current is None and name == DEFAULT_POLICY:
        engine.publish(
            formats.load(files("approvals").joinpath("approval.yaml").read_bytes(), "approval.yaml")
        )
    elif current is None or not program_of(current).table.for_outside:
        known = [
            n
            for n, version in published.values_list("name", "current")
            if program_of(version).table.for_outside
        ]
        hint = did_you_mean(name, known) or " An admin publishes one as a table with `for_outside: true`."
        raise Invalid(f"There is no policy {name[:100]!r}.{hint}")
    return name


def _record_approval_by_policy(task: Task) -> None:
    """Nobody was asked, and the caller still needs a request to claim."""
    if not Grant.objects.filter(task=task).exists():
        raise Invalid(f"The policy {task.workflow.name} cannot be applied to this subject. {task.reason}")
    at_gate = next(snapshot for snapshot in checkpoints.History(task) if snapshot.next == Next.GATE)
    approval = requests.draft(task, request_at(task.program, at_gate))
    approval.close(RequestStatus.APPROVED, task.updated_at)
    approval.save(force_insert=True)
    requests.announce("closed", approval, task.updated_at)
