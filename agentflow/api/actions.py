"""Holding back an action in every task."""

from ninja import Router

from agentflow import engine
from agentflow.accounts.rights import Right
from agentflow.accounts.roles import User
from agentflow.api import representations as show
from agentflow.api.responses import Action, Page
from agentflow.api.shapes import Reason
from agentflow.machine.data.values import Data
from agentflow.pages.views import Request

router = Router()


class NewLimits(Reason):
    # Both must be given, so that leaving one out cannot lift it by mistake.
    concurrency: int | None
    rate: str | None


@router.get("/actions", response=Page[Action])
def list_actions(request: Request) -> Data:
    pauses = request.actor.pauses()
    return {
        "items": [show.action(name, pauses.get(name)) for name in sorted(engine.known_actions())],
        "next": None,
    }


@router.post("/actions/{name}/pause", response=Action)
def pause(request: Request, name: str, body: Reason) -> Data:
    engine.pause(name, reason=body.reason, by=_operator(request))
    return _shown(request, name)


@router.post("/actions/{name}/resume", response=Action)
def resume(request: Request, name: str, body: Reason) -> Data:
    engine.resume(name, reason=body.reason, by=_operator(request))
    return _shown(request, name)


@router.post("/actions/{name}/limits", response=Action)
def set_limits(request: Request, name: str, body: NewLimits) -> Data:
    engine.set_limits(name, by=_operator(request), **dict(body))
    return _shown(request, name)


@router.post("/actions/{name}/limits/reset", response=Action)
def reset_limits(request: Request, name: str, body: Reason) -> Data:
    engine.reset_limits(name, reason=body.reason, by=_operator(request))
    return _shown(request, name)


def _operator(request: Request) -> User:
    request.actor.require(Right.RECOVER)
    return request.actor.user


def _shown(request: Request, name: str) -> Data:
    return show.action(name, request.actor.pauses().get(name))
