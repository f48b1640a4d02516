"""Retrying a failed task: from where, with which corrections, and what becomes of its effects."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Count, Min, QuerySet

from agentflow import engine
from agentflow.accounts.actor import Actor
from agentflow.console.commands.command import LATEST, Command, DryRunInput, Result
from agentflow.console.json_field import ObjectField
from agentflow.machine.actions.registration import registry
from agentflow.machine.data.values import Data
from agentflow.machine.errors import Invalid
from agentflow.machine.runtime.gates import apply_edits
from agentflow.machine.runtime.snapshot import RESUMABLE
from agentflow.pages import diffs, inputs
from agentflow.pages.forms import whole_number
from agentflow.records import checkpoints
from agentflow.records.models import Choice, EffectStatus, Task

# Of the kinds of failure in a batch, this many get an example.
MOST_GROUPS = 5
_CHOICES = {
    "": "Keep it if its arguments are the same",
    Choice.KEEP: "Keep it, even if its arguments change",
    Choice.REPLACE: "Undo it, and then do it again",
    Choice.REDO: "Do it again, and leave the first standing",
}


class RetryInput(DryRunInput):
    checkpoint: int | None = None
    effects: dict[str, str] | None = None
    context: dict[str, Any] | None = None
    drop_events: list[str] | None = None
    keep_results: bool = False
    ask_again: bool = False


@dataclass
class RetryDryRun(engine.RetryPreview):
    dry_run: bool = True


class Retry(Command):
    """Resume a failed task, from where its table says or from an earlier checkpoint."""

    name, title, button = "retry", "Retry", "Retry as previewed"
    body, dry_run_answer = RetryInput, RetryDryRun
    live_fields = ("checkpoint", "effect:", "event:", "context", "keep_results")

    @cached_property
    def context(self) -> Data:
        return checkpoints.current(self.task).context

    def controls(self, posted: Mapping[str, Any]) -> dict[str, inputs.Input]:
        return inputs.for_edits(self.context, tuple(self.context), posted)

    def fields(self, posted: Mapping[str, Any]) -> dict[str, forms.Field]:
        keep = "Keep the results that earlier steps made from the old values"
        return {
            "context": ObjectField("Other values", "For a key that has no field above, as JSON."),
            "keep_results": forms.BooleanField(label=keep, required=False),
            "checkpoint": self._checkpoint_field(whole_number(posted.get("checkpoint", ""))),
            **self._effect_fields(),
            **self._event_fields(),
        }

    def read(self, chosen: Data, edits: Data) -> Data:
        def under(prefix: str) -> Data:
            return {
                name.removeprefix(prefix): v for name, v in chosen.items() if name.startswith(prefix) and v
            }

        touched = {key: self.context[key] for key in (path.split(".")[0] for path in edits)}
        corrected, others = apply_edits(touched, tuple(touched), edits), chosen.get("context") or {}
        if twice := sorted(corrected.keys() & others.keys()):
            raise Invalid(f"{twice[0]} is changed both in its own field and under Other values.")
        return {
            "checkpoint": chosen.get("checkpoint"),
            "context": corrected | others,
            "keep_results": bool(chosen.get("keep_results")),
            "effects": under("effect:"),
            "drop_events": under("event:"),
            "ask_again": True,
        }

    def preview(self, **how: Any) -> Data:
        plan = engine.preview_retry(self.task, **how)
        # A key that it goes back past is written again by its step.
        then = {key: value for key, value in self.context.items() if key in plan.context}
        return {
            "plan": plan,
            "obstacle": plan.obstacle,
            "changes": diffs.render(then, plan.context, short=True),
        }

    def plain_outlook(self) -> Data:
        """For a retry in which nothing is chosen."""
        return self.outlook(lambda: self.read({}, {}))

    def dry_run(self, **how: Any) -> RetryDryRun:
        return RetryDryRun(**vars(engine.preview_retry(self.task, **how)))

    @classmethod
    def preview_batch(cls, actor: Actor, tasks: QuerySet[Task]) -> Data:
        alike = tasks.values("workflow__name", "failed_in", "cause")
        groups: list[Any] = list(
            alike.annotate(count=Count("id"), example=Min("thread_id")).order_by("-count")
        )
        for group in groups[:MOST_GROUPS]:
            group["preview"] = cls(actor, actor.task(group["example"])).plain_outlook()
        return {"groups": groups}

    def run(self, **how: Any) -> Result:
        task = engine.retry(self.task, by=self.actor.user, **how)
        return Result(task, f"The task has gone back to {task.state}.")

    def _checkpoint_field(self, asked: int | None) -> forms.Field:
        resumable = self.task.checkpoints.filter(next__in=RESUMABLE).order_by("-sequence")
        listed = resumable.values_list("sequence", "state", "event")
        rows = sorted(
            {*listed[:LATEST], *listed.filter(sequence=-1 if asked is None else asked)}, reverse=True
        )
        places = [(n, f"{n}: {state}, after {event}") for n, state, event in rows]
        return forms.TypedChoiceField(
            label="Go back to",
            choices=[("", "No further than is needed"), *places],
            coerce=int,
            empty_value=None,
            required=False,
        )

    def _effect_fields(self) -> dict[str, forms.Field]:
        done = self.task.effects.filter(status=EffectStatus.DONE, undoes=None).order_by("-position")
        fields: dict[str, forms.Field] = {}
        for pk, action, run in reversed(done.values_list("pk", "action", "run")[:LATEST]):
            has_undo = self.task.program.described(action, registry)["has_undo"]
            choices = [each for each in _CHOICES.items() if has_undo or each[0] != Choice.REPLACE]
            label = f"The effect of {action}" + (f", run {run}" if run > 1 else "")
            fields[f"effect:{pk}"] = forms.ChoiceField(label=label, choices=choices, required=False)
        return fields

    def _event_fields(self) -> dict[str, forms.Field]:
        choices = [("", "Apply it again, if the task goes back past it"), ("drop", "Drop it")]
        received = self.task.outside_events.order_by("-position").values_list("event_id", "name", "by")
        return {
            f"event:{event_id}": forms.ChoiceField(
                label=f"The event {name}, from {by}", choices=choices, required=False
            )
            for event_id, name, by in reversed(received[:LATEST])
        }
