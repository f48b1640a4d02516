"""A row's `with` as one field for each of its action's parameters, holding an expression or plain text."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.http import QueryDict

from agentflow.machine.actions.registration import AnyAction
from agentflow.machine.data.cel.syntax import parse
from agentflow.machine.data.cel.tokens import BadSyntax
from agentflow.machine.data.expressions import MAX_LENGTH
from agentflow.machine.data.values import dumps
from agentflow.machine.tables.findings import BadTable
from agentflow.machine.tables.formats.cells import read_cell, write_cell

TEXT = "text"


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    # Where its value comes from if `with` gives none.
    otherwise: str
    typed: str = ""
    is_text: bool = False


def parameters_of(action: AnyAction) -> list[Parameter]:
    signature = action.signature
    schemas, defaults = signature.json_schema().get("properties", {}), signature.shown_defaults()

    def otherwise(name: str) -> str:
        sources = [f"context.{name}"] * (name not in action.only_from_with)
        return ", or else ".join([*sources, dumps(defaults[name])] if name in defaults else sources)

    return [Parameter(name, _kind(schemas.get(name, {})), otherwise(name)) for name in signature.names]


def fields_for(action: str, cell: str, parameters: dict[str, list[Parameter]]) -> list[Parameter] | None:
    """None if the cell has to be edited whole. `parameters` are those of each known action."""
    if action not in parameters or (sources := _sources(cell)) is None:
        return None
    known = {each.name: each for each in parameters[action]}
    stray = {
        name: Parameter(name, "not a parameter of this action", "") for name in sources if name not in known
    }
    return [
        Parameter(name, each.kind, each.otherwise, *_shown(sources.get(name, "")))
        for name, each in (known | stray).items()
    ]


def read(posted: QueryDict, row: int, cell: str) -> str:
    """The cell that the form came with, and over it what the row's fields now say."""
    names, sources = posted.getlist(f"with.{row}"), _sources(cell)
    if not names or sources is None:
        return cell
    for name in names:
        typed = posted.get(f"with.{row}.{name}", "").replace("\r\n", "\n").strip()
        is_text = posted.get(f"as.{row}.{name}") == TEXT
        if not typed:
            sources.pop(name, None)
        elif (typed, is_text) != _shown(sources.get(name, "")):
            sources[name] = json.dumps(typed, ensure_ascii=False) if is_text else typed
    return write_cell(sources) if sources else ""


def _sources(cell: str) -> dict[str, str] | None:
    with suppress(BadTable):
        return read_cell(cell, ())
    return None


def _shown(source: str) -> tuple[str, bool]:
    """What its field holds, and whether that is plain text."""
    with suppress(BadSyntax):
        text = parse(source).quoted if source[:1] in ("'", '"') and len(source) <= MAX_LENGTH else None
        if text and text == text.strip() and text.replace("\n", "").isprintable():
            return text, True
    return source, False


def _kind(schema: dict[str, Any]) -> str:
    if options := schema.get("anyOf"):
        return " or ".join(dict.fromkeys(map(_kind, options)))
    if "enum" in schema:
        return " or ".join(map(dumps, schema["enum"]))
    words = {"string": "text", "integer": "whole number", "boolean": "true or false", "array": "list"}
    kind = str(schema.get("type") or schema.get("$ref", "any value").rpartition("/")[2])
    return words.get(kind, kind)
