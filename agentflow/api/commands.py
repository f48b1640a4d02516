"""The routes that recover a task, or tell it something."""

from dataclasses import asdict
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from ninja import Router, Status

from agentflow import engine
from agentflow.accounts.access import Right, readable_task, require
from agentflow.accounts.roles import User
from agentflow.api import representations as show
from agentflow.api.shapes import Body, Command
from agentflow.engine import Rewind, known_actions, preview_compensation, require_status
from agentflow.machine.data.values import Data
from agentflow.records.models import Pause

router = Router()


class NewEvent(Body):
    event: str
    id: str | None = None
    data: Any = None
    sequence: int | None = None


class Rehearsable(Command):
    # A dry run needs none, and the engine asks for it otherwise.
    reason: str = ""
    dry_run: bool = False


class Retry(Rehearsable):
    checkpoint: int | None = None
    effects: dict[str, str] | None = None
    context: dict[str, Any] | None = None
    drop_events: list[str] | None = None


class Rerun(Command):
    input: Any = None
    repeat_effects: bool = False


class Resolution(Command):
    happened: bool
    result: dict[str, Any] | None = None
    event: str | None = None
    attempt: int | None = None


class Reason(Body):
    reason: str


class NewLimits(Reason):
    # Both must be given, so that leaving one out cannot lift it by mistake.
    concurrency: int | None
    rate: str | None


def operator(request: HttpRequest) -> User:
    require(request.user, Right.RECOVER)
    return request.user


@router.post("/tasks/{thread_id}/events", response={200: Any, 202: Any})
def send_event(request: HttpRequest, thread_id: str, body: NewEvent) -> Status[Data]:
    user: User = request.user
    require(user, Right.SIGNAL)
    task = readable_task(user, thread_id)
    receipt = engine.send_event(task, body.event, data=body.data, id=body.id, by=user, sequence=body.sequence)
    return Status(
        202 if receipt == "held" else 200, show.task(readable_task(user, thread_id)) | {"receipt": receipt}
    )


@router.post("/tasks/{thread_id}/retry")
def retry(request: HttpRequest, thread_id: str, body: Retry) -> Data:
    by, how = (
        operator(request),
        Rewind(
            checkpoint=body.checkpoint,
            effects=body.effects,
            context=body.context,
            drop_events=body.drop_events,
        ),
    )
    if body.dry_run:
        return {"dry_run": True} | asdict(engine.preview_retry(thread_id, sequence=body.sequence, **how))
    return show.task(engine.retry(thread_id, reason=body.reason, by=by, sequence=body.sequence, **how))


@router.post("/tasks/{thread_id}/cancel")
def cancel(request: HttpRequest, thread_id: str, body: Command) -> Data:
    return show.task(engine.cancel(thread_id, by=operator(request), **dict(body)))


@router.post("/tasks/{thread_id}/compensate")
def compensate(request: HttpRequest, thread_id: str, body: Rehearsable) -> Data:
    by = operator(request)
    if not body.dry_run:
        return show.task(engine.compensate(thread_id, reason=body.reason, by=by, sequence=body.sequence))
    require_status("compensate", task := readable_task(by, thread_id))
    steps = [
        {"effect": effect.pk, "action": effect.action, "does": does}
        for effect, does in preview_compensation(task)
    ]
    return {"dry_run": True, "steps": steps}


@router.post("/tasks/{thread_id}/acknowledge")
def acknowledge(request: HttpRequest, thread_id: str, body: Command) -> Data:
    return show.task(engine.acknowledge(thread_id, by=operator(request), **dict(body)))


@router.post("/tasks/{thread_id}/rerun", response={201: Any})
def rerun(request: HttpRequest, thread_id: str, body: Rerun) -> Status[Data]:
    return Status(201, show.task(engine.rerun(thread_id, by=operator(request), **dict(body))))


@router.post("/effects/{effect_id}/resolve")
def resolve(request: HttpRequest, effect_id: UUID, body: Resolution) -> Data:
    return show.effect(engine.resolve(effect_id, by=operator(request), **dict(body)))


@router.get("/actions")
def list_actions(request: HttpRequest) -> Data:
    require(request.user, Right.READ_ALL)
    pauses = Pause.objects.in_bulk()
    return {"items": [show.action(name, pauses.get(name)) for name in sorted(known_actions())], "next": None}


@router.post("/actions/{name}/pause")
def pause(request: HttpRequest, name: str, body: Reason) -> Data:
    engine.pause(name, reason=body.reason, by=operator(request))
    return show.action(name, Pause.objects.filter(action=name).first())


@router.post("/actions/{name}/resume")
def resume(request: HttpRequest, name: str, body: Reason) -> Data:
    engine.resume(name, reason=body.reason, by=operator(request))
    return show.action(name, None)


@router.post("/actions/{name}/limits")
def set_limits(request: HttpRequest, name: str, body: NewLimits) -> Data:
    engine.set_limits(name, by=operator(request), **dict(body))
    return show.action(name, Pause.objects.filter(action=name).first())


@router.post("/actions/{name}/limits/reset")
def reset_limits(request: HttpRequest, name: str, body: Reason) -> Data:
    engine.reset_limits(name, reason=body.reason, by=operator(request))
    return show.action(name, Pause.objects.filter(action=name).first())
