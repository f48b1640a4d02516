"""An operator's commands as forms: what each asks for, what it would do, and doing it."""

from collections.abc import Callable
from typing import Any, ClassVar
from uuid import UUID

from django import forms
from django.db import transaction

from agentflow import engine
from agentflow.accounts.roles import User
from agentflow.engine import MAX_REASON, Rewind, preview_compensation
from agentflow.machine.data.values import Data, digest, loads
from agentflow.machine.errors import Invalid, NotFound, Refused
from agentflow.machine.runtime.snapshot import RESUMABLE
from agentflow.records import checkpoints
from agentflow.records.models import EffectStatus, Task
from approvals.requests import open_request

# Of the checkpoints and the effects that a retry offers. The API reaches them all.
LATEST = 100


class ObjectField(forms.CharField):
    def __init__(self, label: str, help_text: str = "") -> None:
        box = forms.Textarea(
            {"rows": 3, "class": "code", "placeholder": '{"key": "value"}', "spellcheck": "false"}
        )
        super().__init__(label=label, help_text=help_text, required=False, widget=box)

    def clean(self, value: Any) -> Data | None:
        if not (text := super().clean(value)):
            return None
        try:
            parsed = loads(text)
        except Invalid as refusal:
            raise forms.ValidationError(str(refusal)) from None
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This is not JSON: {error}.") from None
        if not isinstance(parsed, dict):
            raise forms.ValidationError('This must be a JSON object, such as {"key": "value"}.')
        return parsed


def reason_field() -> forms.CharField:
    return forms.CharField(
        max_length=MAX_REASON, widget=forms.TextInput({"placeholder": "For the audit log"})
    )


class Command(forms.Form):
    name: ClassVar[str]
    title: ClassVar[str]
    button: ClassVar[str]
    # The fields, by the start of their names, that its preview depends on. It runs only as last previewed.
    live_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, task: Task, by: User, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.task, self.by = task, by
        self.add_fields()
        self.fields["reason"] = reason_field()

    def add_fields(self) -> None:
        pass

    def choices(self) -> Data:
        """What is filled in besides the reason."""
        return {name: self.choice(name) for name in self.fields if name != "reason"}

    def choice(self, name: str) -> Any:
        try:
            return self.fields[name].clean(self[name].value())
        except forms.ValidationError as error:
            raise Invalid(error.messages[0]) from None

    def fingerprint(self) -> str:
        given = {name: self[name].value() for name in self.fields if name.startswith(self.live_fields)}
        return digest(chosen) if (chosen := {k: str(v).splitlines() for k, v in given.items() if v}) else ""

    def basis(self) -> int:
        """Counts whatever else makes its page stale, and adds no checkpoint."""
        return 0

    def preview(self) -> Data:
        return {"standing": preview_compensation(self.task)}

    def run(self, **said: Any) -> tuple[Task, str]:
        """The task to show next, and what to say there. `said` is the reason, by and sequence."""
        raise NotImplementedError

    def rehearse(self, command: Callable[[], object]) -> tuple[object, Task]:
        """What the real command answers, and the task as it leaves it, all rolled back."""
        with transaction.atomic():
            outcome = command(), Task.objects.defer("base").get(pk=self.task.pk)
            transaction.set_rollback(True)
        return outcome


class Retry(Command):
    name, title, button = "retry", "Retry", "Retry as previewed"
    live_fields = ("checkpoint", "effect:", "event:", "context")

    def add_fields(self) -> None:
        resumable = (
            self.task.checkpoints.filter(next__in=RESUMABLE)
            .order_by("-sequence")
            .values_list("sequence", "state", "event")
        )
        asked = str(self.data.get("checkpoint", self.initial.get("checkpoint", "")))
        rows = {*resumable[:LATEST], *resumable.filter(sequence=int(asked) if asked.isdecimal() else -1)}
        places = [(n, f"{n}: {state}, after {event}") for n, state, event in sorted(rows, reverse=True)]
        self.fields["checkpoint"] = forms.TypedChoiceField(
            label="Go back to",
            choices=[("", "Where the table says"), *places],
            coerce=int,
            empty_value=None,
            required=False,
        )
        fates = [
            ("", "Keep, unless its arguments now differ"),
            ("keep", "Keep, whatever its arguments"),
            ("redo", "Do it again"),
        ]
        done = (
            self.task.effects.filter(status=EffectStatus.DONE)
            .order_by("-position")
            .values_list("pk", "action", "run")
        )
        for pk, action, run in reversed(done[:LATEST]):
            label = f"The effect of {action}" + (f", run {run}" if run > 1 else "")
            self.fields[f"effect:{pk}"] = forms.ChoiceField(label=label, choices=fates, required=False)
        again = [("", "Apply it again, if the task goes back past it"), ("drop", "Drop it")]
        received = self.task.outside_events.order_by("-position").values_list("event_id", "name", "by")
        for event_id, name, by in reversed(received[:LATEST]):
            label = f"The event {name}, from {by}"
            self.fields[f"event:{event_id}"] = forms.ChoiceField(label=label, choices=again, required=False)
        self.fields["context"] = ObjectField(
            "Correct the context", "These keys replace those of the restored context."
        )

    def preview(self) -> Data:
        return {"forecast": engine.preview_retry(self.task, **self._how())}

    def run(self, **said: Any) -> tuple[Task, str]:
        return self.task, f"Resumed at {engine.retry(self.task, **said, **self._how()).state}."

    def _how(self) -> Rewind:
        chosen = self.choices()

        def under(prefix: str) -> Data:
            return {
                name.removeprefix(prefix): v for name, v in chosen.items() if name.startswith(prefix) and v
            }

        how = Rewind(checkpoint=chosen["checkpoint"], effects=under("effect:"), context=chosen["context"])
        return how | Rewind(drop_events=under("event:"))


class Cancel(Command):
    name, title, button = "cancel", "Cancel", "Cancel this task for good"

    def preview(self) -> Data:
        return super().preview() | {"approval": open_request(self.task)}

    def run(self, **said: Any) -> tuple[Task, str]:
        engine.cancel(self.task, **said)
        return self.task, "Nothing new will start."


class Compensate(Command):
    name, title, button = "compensate", "Compensate", "Undo its effects"

    def run(self, **said: Any) -> tuple[Task, str]:
        engine.compensate(self.task, **said)
        return self.task, "Compensation has begun."


class Acknowledge(Command):
    name, title, button = "acknowledge", "Mark as dealt with", "Mark as dealt with"

    def preview(self) -> Data:
        return {"flagged": self.task.effects.exclude(flag="").order_by("position")[:LATEST]}

    def basis(self) -> int:
        return self.task.effects.exclude(flag="").count()

    def run(self, **said: Any) -> tuple[Task, str]:
        engine.acknowledge(self.task, **said)
        return self.task, "The task no longer needs a person."


class Rerun(Command):
    name, title, button = "rerun", "Run again", "Start a new thread"

    def add_fields(self) -> None:
        self.fields["input"] = ObjectField("Another input", "Leave it empty to use the same.")
        self.fields["repeat_effects"] = forms.BooleanField(
            label="Repeat effects that still stand", required=False
        )

    def preview(self) -> Data:
        reruns = self.task.reruns.defer("base").order_by("created_at")[:LATEST]
        return super().preview() | {"input": checkpoints.around(self.task, 0)[1].context, "reruns": reruns}

    def basis(self) -> int:
        return self.task.reruns.count()

    def run(self, **said: Any) -> tuple[Task, str]:
        return engine.rerun(
            self.task, **said, **self.choices()
        ), f"This is a new run of {self.task.thread_id}."


class SendEvent(Command):
    name, title, button = "event", "Send an event", "Send the event"
    live_fields = ("event", "data")

    def add_fields(self) -> None:
        names = self.task.program.outside_events
        self.fields["event"] = forms.ChoiceField(
            label="Event", choices=[("", "Choose one"), *zip(names, names, strict=True)]
        )
        self.fields["event"].error_messages["required"] = "Choose an event."
        self.fields["data"] = ObjectField(
            "Data", "Each key must be one that the state accepts, reads or ignores."
        )

    def preview(self) -> Data:
        if not self["event"].value():
            return {}
        receipt, after = self.rehearse(lambda: self._send(by=self.by))
        return {"receipt": receipt, "after": after}

    def run(self, **said: Any) -> tuple[Task, str]:
        return self.task, f"The event is {self._send(**said)}."

    def _send(self, **said: Any) -> str:
        chosen = self.choices()
        return engine.send_event(self.task, chosen["event"], data=chosen["data"], **said)


class Resolve(Command):
    name, title, button = "resolve", "Resolve an unknown effect", "Record this answer"
    live_fields = ("result",)

    def __init__(self, task: Task, *arguments: Any, effect_id: UUID, **options: Any) -> None:
        if (effect := task.effects.filter(pk=effect_id).first()) is None:
            raise NotFound("This task has no such effect.")
        self.effect = effect
        self.emits: list[str] = [] if effect.undoes_id else task.program.actions[effect.action]["emits"]
        super().__init__(task, *arguments, **options)

    def add_fields(self) -> None:
        answers = [("yes", "It happened"), ("no", "It did not happen")]
        self.fields["happened"] = forms.ChoiceField(
            label="What does the provider say?", choices=answers, widget=forms.RadioSelect
        )
        if len(self.emits) > 1:
            self.fields["event"] = forms.ChoiceField(
                label="If it happened, its event", choices=list(zip(self.emits, self.emits, strict=True))
            )
        if not self.effect.undoes_id:
            self.fields["result"] = ObjectField(
                "If it happened, its result", "What the action would have returned, if later steps need that."
            )

    def basis(self) -> int:
        return self.task.effects.values_list("attempts", flat=True).get(pk=self.effect.pk)

    def preview(self) -> Data:
        result = self.choice("result") if "result" in self.fields else None

        def after(**how: Any) -> Task:
            return self.rehearse(lambda: engine.resolve(self.effect.pk, reason="Preview", **how))[1]

        outcomes = [
            (f"If it happened, with {name}", after(happened=True, result=result, event=name))
            for name in self.emits
            if len(self.emits) > 1
        ]
        outcomes = outcomes or [("If it happened", after(happened=True, result=result))]
        return {"effect": self.effect, "outcomes": [*outcomes, ("If it did not", after(happened=False))]}

    def run(self, **said: Any) -> tuple[Task, str]:
        chosen = self.choices()
        happened = chosen["happened"] == "yes"
        how: Data = {"result": chosen.get("result"), "event": chosen.get("event") if happened else None}
        effect = engine.resolve(self.effect.pk, happened=happened, **said, **how)
        return self.task, f"{effect.name} is recorded as {effect.get_status_display().lower()}."


def preview_of(form: Command) -> Data:
    try:
        return form.preview()
    except Refused as refusal:
        return {"impossible": refusal}
