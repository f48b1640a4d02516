"""The simulator's page. The form carries every event so far, so nothing is stored."""

import json

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentflow.console import diagram
from agentflow.console.commands import ObjectField
from agentflow.console.tables.versions import choose
from agentflow.machine import events
from agentflow.machine.data.values import Data, plain_object
from agentflow.machine.errors import Invalid, Refused
from agentflow.machine.events import Event
from agentflow.machine.runtime.simulation import Simulation
from agentflow.machine.tables.findings import BadTable
from agentflow.pages.views import status_of
from agentflow.records.models import Workflow

MAX_EVENTS = 200


class Setup(forms.Form):
    input = ObjectField("The task's input")
    budget = forms.FloatField(
        label="Budget remaining", required=False, help_text="Leave it empty for no limit."
    )


class NextEvent(forms.Form):
    payload = ObjectField("Its data", "An action's result, an edit, an event's data, or {\"answer\": …}.")
    comment = forms.CharField(label="Its comment, or its error's message", required=False)


def simulate(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    chosen, posted = choose(request, workflow), request.POST
    if chosen.program is None or (chosen.version is None and chosen.review.errors):
        raise BadTable(*chosen.review.errors)
    program, setup, following = chosen.program, Setup(posted), NextEvent(posted)
    sent = [] if "restart" in posted else posted.getlist("sent")[: -1 if "back" in posted else MAX_EVENTS]
    simulation, refusal = None, None

    def run(steps: list[str]) -> Simulation:
        given = setup.cleaned_data
        return Simulation(
            program, plain_object(given["input"] or {}, "input"), given["budget"], map(_event, steps)
        )

    try:
        if not setup.is_valid():
            raise Invalid("Mend what is marked below.")
        simulation = run(sent)
        if "event" in posted and following.is_valid() and len(sent) < MAX_EVENTS:
            step = json.dumps(following.cleaned_data | {"name": posted["event"]})
            simulation, sent, following = run([*sent, step]), [*sent, step], NextEvent()
    except Refused as refused:
        refusal = refused
    path = simulation and zip(
        simulation.history, ["", *(move.event for move in simulation.moves)], strict=False
    )
    context = {
        "workflow": workflow,
        "chosen": chosen,
        "setup": setup,
        "following": following,
        "sent": sent,
        "simulation": simulation,
        "refusal": refusal,
        "diagram": diagram.draw(program, [(now.state, event, now.next) for now, event in path or ()]),
    }
    return render(
        request, "agentflow/tables/simulate.html", context, status=status_of(refusal) if refusal else 200
    )


def _event(step: str) -> Event:
    try:
        said: Data = json.loads(step)
        name, comment, data = (
            str(said["name"]),
            str(said["comment"]),
            plain_object(said["payload"] or {}, "data"),
        )
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Invalid("The earlier steps cannot be read. Start again.") from None
    if name in events.FAILURES:
        return Event(name, error_type="Simulated", error_message=comment)
    return Event(name, {} if name == events.RETRY else data, "simulator", comment)
