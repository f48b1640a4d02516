"""The page of any one command: a preview, a reason, and a refusal that says what has changed."""

from typing import Any

from django import forms
from django.http import HttpResponse, QueryDict
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from agentflow.console import timeline
from agentflow.console.commands import Command
from agentflow.engine import MAX_REASON, locked
from agentflow.machine.data.values import Data, digest
from agentflow.machine.errors import Conflict, Invalid
from agentflow.pages.forms import Done, cleaned, handle, whole_number
from agentflow.pages.views import Request, english_page, is_partial, live


class CommandForm(forms.Form):
    """It is bound only when it is meant. For a preview, it reads what has been typed so far."""

    def __init__(self, command: Command, typed: QueryDict, is_meant: bool) -> None:
        super().__init__(typed if is_meant else None, initial=typed.dict())
        self.command, self.controls = command, command.controls(typed)
        self.fields.update(command.fields(typed))
        self.fields["reason"] = forms.CharField(
            max_length=MAX_REASON, widget=forms.TextInput({"placeholder": "For the audit log"})
        )

    @property
    def edited(self) -> Data:
        return {path: control for path, control in self.controls.items() if control.is_typed}

    def how(self) -> Data:
        chosen = {name: self._choice(name) for name in self.fields if name != "reason"}
        return self.command.read(chosen, {path: control.value() for path, control in self.edited.items()})

    def fingerprint(self) -> str:
        """Of all that the preview depends on."""
        live_values = {
            name: self[name].value() for name in self.fields if name.startswith(self.command.live_fields)
        }
        given = {name: "on" if value is True else value for name, value in live_values.items() if value}
        given |= {control.name: control.text for control in self.edited.values()}
        return digest({name: str(value).splitlines() for name, value in given.items()}) if given else ""

    def _choice(self, name: str) -> Any:
        try:
            return self.fields[name].clean(value) if (value := self[name].value()) else None
        except forms.ValidationError as error:
            raise Invalid(error.messages[0]) from None


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def command(request: Request, thread_id: str, kind: type[Command], **route: Any) -> HttpResponse:
    actor, posted = request.actor, request.POST
    is_meant = request.method == "POST" and "preview" not in posted and not is_partial(request)
    seen = whole_number(posted.get("sequence", ""))

    def read_form() -> CommandForm:
        return CommandForm(
            kind(actor, actor.task(thread_id, kind.right), **route), posted or request.GET, is_meant
        )

    def show() -> HttpResponse:
        form = read_form()
        task = form.command.task
        context = {
            "task": task,
            "form": form,
            "command": form.command,
            "meanwhile": seen is not None
            and _is_overtaken(form, task.sequence, posted)
            and timeline.since(task, seen),
            "preview": form.command.outlook(form.how),
        }
        return live(request, "agentflow/console/command.html", context)

    return handle(request, lambda: _run(read_form(), posted), show) if is_meant else show()


def _run(form: CommandForm, posted: QueryDict) -> Done:
    command = form.command
    if whole_number(posted.get("sequence", "")) is None:
        raise Invalid("The form did not say which checkpoint you saw. Reload the page.")
    with locked(command.task) as update:
        if _is_overtaken(form, update.task.sequence, posted):
            raise Conflict("The task has moved on since you opened the page, so nothing was done.")
        reason = cleaned(form)["reason"]
        if posted.get("previewed", "") != form.fingerprint():
            raise Conflict(
                "You have changed your choices, so here is their preview. Read it, and confirm again."
            )
        if obstacle := command.outlook(form.how).get("obstacle"):
            raise Conflict(f"Nothing was done. {obstacle}")
        result = command.run(reason=reason, sequence=update.task.sequence, **form.how())
    return Done(reverse("agentflow:task", args=[result.task.thread_id]), result.message)


def _is_overtaken(form: CommandForm, sequence: int, posted: QueryDict) -> bool:
    is_stale = "basis" in posted and posted["basis"] != str(form.command.basis())
    return is_stale or whole_number(posted["sequence"]) != sequence
