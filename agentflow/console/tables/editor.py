"""The draft's page: the grid and the settings, with findings and a diagram that follow each keystroke."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from agentflow.console import diagram
from agentflow.console.tables import drafts, fields
from agentflow.console.tables.review import differences, review
from agentflow.machine import events
from agentflow.machine.actions.registration import registry
from agentflow.machine.data.values import Data, digest
from agentflow.machine.errors import Conflict, Refused
from agentflow.machine.tables.findings import Finding
from agentflow.machine.tables.table import ANY_STATE, CHECKPOINT, ENDINGS, TOOL
from agentflow.pages.views import is_partial, status_of
from agentflow.records.models import Workflow

MOST_FINDINGS = 50


def edit(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    posted, refusal, focus = request.POST, None, None
    document = fields.read(posted, workflow.name) if posted else drafts.working_document(workflow)
    revision, verb = posted.get("revision", str(workflow.revision)), posted.get("do", "")
    if verb in ("save", "publish") and not is_partial(request):
        try:
            rows = [row for row in document["transitions"] if row]
            drafts.save(workflow, document | {"transitions": rows}, revision=revision, by=request.user)
        except Refused as refused:
            refusal = refused
        else:
            if verb == "publish":
                return redirect("agentflow_admin:publish", workflow.pk)
            messages.success(request, "The draft is saved. No task uses it until it is published.")
            return redirect(request.path)
    elif verb:
        focus = _rearrange(document["transitions"], verb)
    context: Data = _context(workflow, document) | {"revision": revision, "refusal": refusal, "focus": focus}
    if is_partial(request):
        # The settings are drawn again only when other states need some, so that no field in use is replaced.
        context["has_new_shape"] = posted.get("shape") != context["shape"]
        return render(request, "agentflow/tables/edit.html#live", context)
    if isinstance(refusal, Conflict):
        theirs, mine = review(drafts.working_document(workflow), None).table, context["review"].table
        context["clash"] = {"lines": theirs and mine and differences(theirs, mine)}
    return render(
        request, "agentflow/tables/edit.html", context, status=status_of(refusal) if refusal else 200
    )


def _context(workflow: Workflow, document: Data) -> dict[str, Any]:
    found = review(document, drafts.current_program(workflow))
    sections = fields.sections(document, found.sketch)
    states = dict.fromkeys(
        row["state"] for row in document["transitions"] if row.get("state", ANY_STATE) != ANY_STATE
    )
    named = {row["event"] for row in document["transitions"] if "event" in row}
    numbers = {section.state: n for n, section in enumerate(sections)}
    return {
        "workflow": workflow,
        "draft": drafts.draft_of(workflow),
        "review": found,
        "findings": [(finding, _control(finding, numbers)) for finding in found.findings[:MOST_FINDINGS]],
        "diagram": found.sketch and diagram.draw(found.sketch),
        "rows": fields.grid(document),
        "table_fields": fields.table_fields(document),
        "guards": [*document.get("guards", {}).items(), ("", "")],
        "sections": sections,
        "shape": digest([[section.state, section.kind] for section in sections]),
        "actions": [*sorted(registry), TOOL],
        "choices": {
            "states": [*states, ANY_STATE],
            "events": sorted(
                named.union(events.RESERVED - {events.ACTION_DONE}, *(a.emits for a in registry.values()))
            ),
            "targets": [*states, CHECKPOINT, *ENDINGS],
        },
    }


def _control(finding: Finding, sections: dict[str, int]) -> str:
    """The id of the field that a finding is about."""
    match finding.path:
        case ("transitions", int(row), column, *_):
            return f"{column}-{row}"
        case ("states", str(state), *rest) if state in sections:
            path = ".".join(map(str, rest)).replace("approval.rules", "rules")
            return f"states.{sections[state]}.{path}".rstrip(".")
        case (str(setting), *_):
            return setting
    return ""


def _rearrange(rows: list[Data], verb: str) -> str:
    """Returns the id of the control that should then have the keyboard."""
    verb, _, number = verb.partition(":")
    n = min(int(number), len(rows) - 1) if number.isdecimal() and len(number) < 9 else len(rows) - 1
    if verb == "add":
        rows.insert(n + 1, {})
        return f"state-{n + 1}"
    if verb == "remove" and rows:
        del rows[n]
        return f"remove-{min(n, len(rows) - 1)}"
    to = n + {"up": -1, "down": 1}.get(verb, 0)
    if 0 <= to < len(rows):
        rows.insert(to, rows.pop(n))
    return f"{verb}-{min(max(to, 0), len(rows) - 1)}"
