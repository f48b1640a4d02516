"""The page of any one command: a preview, a reason, and a refusal that says what has changed."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow.accounts.access import Right, readable_task, require
from agentflow.console import timeline
from agentflow.console.commands import Command, Resolve, preview_of
from agentflow.engine import locked, why_not
from agentflow.machine.errors import Conflict, Invalid, Refused
from agentflow.pages.views import english_page, is_partial, status_of
from agentflow.records.models import Task


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def command(request: HttpRequest, thread_id: str, kind: type[Command], **route: Any) -> HttpResponse:
    require(request.user, Right.RECOVER)
    task, posted = readable_task(request.user, thread_id), request.POST
    is_meant = request.method == "POST" and "preview" not in posted and not is_partial(request)
    form = kind(
        task, request.user, posted if is_meant else None, initial=(posted or request.GET).dict(), **route
    )
    seen = (
        int(posted["sequence"])
        if posted.get("sequence", "")[:9].isdecimal() and len(posted["sequence"]) < 10
        else None
    )
    refusal: Refused | None = None
    if is_meant:
        try:
            shown, words = _run(form, seen, posted)
        except Refused as refused:
            refusal, task = refused, readable_task(request.user, thread_id)
            form.task = task
        else:
            messages.success(request, words)
            return redirect("agentflow:task", shown.thread_id)
    closed = "" if kind is Resolve else why_not(kind.name, task)
    context = {
        "task": task,
        "form": form,
        "closed": closed,
        "refusal": refusal,
        "meanwhile": seen is not None
        and (seen != task.sequence or _is_overtaken(form, posted))
        and timeline.since(task, seen),
        "preview": {"impossible": closed} if closed else preview_of(form),
    }
    template = "agentflow/console/command.html" + "#preview" * is_partial(request)
    return render(request, template, context, status=status_of(refusal) if refusal else 200)


def _run(form: Command, seen: int | None, posted: QueryDict) -> tuple[Task, str]:
    if seen is None:
        raise Invalid("The form did not say which checkpoint you saw. Reload the page.")
    with locked(form.task) as change:
        if seen != change.task.sequence or _is_overtaken(form, posted):
            raise Conflict("The task has moved on since you opened the page, so nothing was done.")
        if not form.is_valid():
            raise Invalid("Nothing was done. Mend what is marked below.")
        if posted.get("previewed", "") != form.fingerprint():
            raise Conflict(
                "You have changed your choices, so here is their preview. Read it, and confirm again."
            )
        return form.run(reason=form.cleaned_data["reason"], by=form.by, sequence=seen)


def _is_overtaken(form: Command, posted: QueryDict) -> bool:
    return "basis" in posted and posted["basis"] != str(form.basis())
