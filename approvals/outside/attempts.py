"""What an agent does with a call that it has asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4

from django.db.models.functions import Now
from django.utils import timezone

from agentflow import engine
from agentflow.accounts.roles import User
from agentflow.engine.extending import AttemptResult, TaskUpdate, check_timeline, outside_calls
from agentflow.machine.errors import Conflict, Invalid
from agentflow.records.models import Task
from approvals.models import Commission
from approvals.outside.call_status import Call, CallStatus, calls_of
from approvals.outside.commissions import commission_named
from approvals.requests import CALLS


@dataclass(frozen=True)
class Report:
    attempt: int
    outcome: str
    result: Any = None
    error: str = ""
    checked_at: datetime | None = None
    settle: float | None = None
    collected: bool = False


def current(task: Task) -> Call:
    """The answer is the same whether or not a worker has noticed that a time has passed."""
    if task.is_at_call and (ends := task.lease_until or task.deadline) and ends <= timezone.now():
        with _locked(task) as update:
            task = update.task
    return calls_of([task])[0]


def pause_names(task: Task, agent: User) -> tuple[str, ...]:
    return CALLS, engine.pause_name(agent.get_username()), engine.pause_name(agent.get_username(), task.tool)


def start(task: Task, by: User, claimant: str = "") -> Call:
    if call := start_if_approved(task, by, claimant):
        return call
    status = current(Task.objects.get(pk=task.pk)).status
    status = CallStatus.PAUSED if status == CallStatus.APPROVED else status
    raise Conflict(f"This call is {status.replace('_', ' ')}, so it cannot be started.", "not_startable")


def start_if_approved(task: Task, by: User, claimant: str = "") -> Call | None:
    check_timeline()
    with _locked(task) as update:
        is_paused = not (update.task.lease_token or set(update.paused).isdisjoint(pause_names(task, by)))
        effect = None if is_paused else outside_calls.start(update, claimant or uuid4().hex)
    return Call(_commission(task), update.task, effect) if effect else None


def renew(task: Task, number: int) -> Call:
    with engine.locked(task) as update:
        outside_calls.renew(update, number)
    return calls_of([update.task])[0]


def report(task: Task, said: Report) -> Call:
    if said.outcome == "not_found" and said.checked_at is None:
        raise Invalid("not_found needs checked_at: the call's as_of from before the check began.")
    if said.outcome in ("done", "found"):
        result = outside_calls.succeeded(said.result, not_kept=said.error)
    elif said.outcome == "not_found":
        result = AttemptResult(began=said.checked_at)
    else:
        result = outside_calls.failed(said.error, not_performed=said.outcome == "not_performed")
    with engine.locked(task) as update:
        if said.outcome in ("found", "not_found"):
            effect = outside_calls.record_check(update, said.attempt, result, said.settle)
        else:
            effect = outside_calls.report(update, said.attempt, result)
        call = Call(_commission(task), update.task, effect)
        return _collected(call) if said.collected else call


def collect(task: Task) -> Call:
    return _collected(calls_of([task])[0])


def _collected(call: Call) -> Call:
    """From now on, an identical call is a new one."""
    if call.status in (CallStatus.DONE, CallStatus.REJECTED):
        Commission.objects.filter(pk=call.made.pk, claimed_at=None).update(claimed_at=Now())
    return call


def _commission(task: Task) -> Commission:
    return commission_named.some(1, task.thread_id)[0]


@contextmanager
def _locked(task: Task) -> Iterator[TaskUpdate]:
    with engine.locked(task) as update:
        outside_calls.catch_up(update)
        yield update
