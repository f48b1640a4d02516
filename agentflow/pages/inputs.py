"""Form controls for JSON values: the editable parts of a subject, an answer, or a task's input."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from django.utils.translation import get_language
from django.utils.translation import gettext as _

from agentflow.machine.data.complaints import BadValue, Complaint
from agentflow.machine.data.files import File
from agentflow.machine.data.secrets import is_secret
from agentflow.machine.data.text import spell_out
from agentflow.machine.data.values import Data, keeps_digits, loads, sha256
from agentflow.machine.errors import Invalid
from agentflow.machine.runtime.gates import covers
from agentflow.machine.tables.table import MAX_NAME, Question
from agentflow.pages.fields import short_names
from agentflow.pages.splitting import PART_WEIGHT, is_long, weight_of

# An amount was a whole number, and stays one unless it is given decimals.
Kind = Literal["line", "text", "lines", "integer", "amount", "number", "boolean", "choice", "json"]

# An object with more keys is edited as JSON, and a longer string in a box of several lines.
MAX_KEYS, MAX_LINE = 20, 60
MAX_CONTROLS, EDITABLE_WEIGHT = 300, 5 * PART_WEIGHT
_WRITTEN = ("comment", "answer", "reason", "context", "data", "result", "input", "more", "text")


@dataclass
class Input:
    name: str
    label: str
    kind: Kind
    text: str = ""
    choices: tuple[str, ...] = ()
    stored: str = ""
    is_typed: bool = False
    is_required: bool = False
    # The stored text begins or ends with white space, so that is not taken for a slip.
    keeps_spaces: bool = False

    @property
    def was(self) -> str:
        """The form sends this back. By it, a control that was left alone is never taken for an edit,
        even if somebody else has changed the value since."""
        return _fingerprint(self.stored)

    def fill(self, posted: Mapping[str, Any]) -> None:
        typed = posted.get(self.name, self.text).replace("\r\n", "\n")
        if self.name in posted and _fingerprint(typed) != posted.get(f"was:{self.name}", self.was):
            self.text, self.is_typed = typed, True

    def value(self) -> Any:
        text = self.text.strip()
        match self.kind:
            case "lines":
                return [line.strip() for line in text.splitlines() if line.strip()]
            case "integer" if not re.fullmatch(r"[-+]?[0-9]{1,100}", text):
                raise Invalid(f"{self.label}: " + _("Write a whole number, such as 1250."))
            case "text" | "choice" if self.is_required and not text:
                raise Invalid(f"{self.label}: " + _("This must be given."))
            case "integer" | "amount" | "number":
                return self._number(text)
            case "boolean" | "json":
                try:
                    return loads(text)
                except Invalid as refusal:
                    raise Invalid(f"{self.label}: {refusal}") from None
                except (ValueError, RecursionError):
                    problem = (
                        _("Choose yes or no.")
                        if self.kind == "boolean"
                        else _("This cannot be read. Check its quotes, commas and brackets.")
                    )
                    raise Invalid(f"{self.label}: {problem}") from None
        return self.text if self.keeps_spaces else text

    def _number(self, text: str) -> int | float:
        found = re.fullmatch(r"([-+]?[0-9]{1,100})(?:([.,])([0-9]{1,100}))?", text)
        if not found:
            raise Invalid(f"{self.label}: " + _("Write a number in digits alone, with no spaces or units."))
        whole, mark, decimals = found.groups()
        thousands = mark and len(decimals) == 3 and 0 < abs(int(whole)) < 1000
        if thousands and (mark, get_language()) != (".", "en"):
            readings = {"text": text, "whole": whole + decimals, "fraction": f"{text}0"}
            raise Invalid(
                f"{self.label}: "
                + _("%(text)s can be read in two ways. Write %(whole)s or %(fraction)s.") % readings
            )
        if keeps_digits(number := f"{whole}.{decimals or 0}") and (mark or self.kind == "number"):
            return float(number)
        if mark:
            raise Invalid(
                f"{self.label}: " + _("That has more digits than a number can hold, and would be rounded.")
            )
        return int(whole)


def for_edits(subject: Data, editable: tuple[str, ...], posted: Mapping[str, Any]) -> dict[str, Input]:
    """By path. What does not fit on the page has no control."""
    inputs, room = {}, EDITABLE_WEIGHT
    above = {path[:n] for path in editable for n, letter in enumerate(path) if letter == "."}
    leaves = dict(islice(_leaves(subject, "", frozenset(editable), above), MAX_CONTROLS))
    names = short_names(leaves)
    for path, value in leaves.items():
        if not is_long(value) and (weight := weight_of(value)) <= room:
            kind, text = as_text(value)
            inputs[path], room = control(f"edit:{path}", names[path], kind, posted, text), room - weight
    return inputs


def for_answer(question: Question, posted: Mapping[str, Any]) -> Input:
    kind: Kind = "choice" if question.choices else question.type
    return replace(
        control("answer", _("Your answer"), kind, posted), choices=question.choices, is_required=True
    )


def control(name: str, key: str, kind: Kind, posted: Mapping[str, Any], text: str = "") -> Input:
    label = key.replace("_", " ")
    made = Input(
        name,
        label[:1].upper() + label[1:],
        kind,
        text,
        stored=text,
        keeps_spaces=text != text.strip(),
    )
    made.fill(posted)
    return made


def in_plain_words(bad: BadValue, controls: Mapping[str, Input]) -> str:
    """In the reader's language, with each value called by its field's label. `controls` are by path."""

    def sentence(complaint: Complaint) -> str:
        path = re.sub(r"\[\d+\]", "", complaint.place).removeprefix("edits.").removeprefix("context.")
        last = path.rpartition(".")[2]
        named = (control for each, control in controls.items() if last == each.rpartition(".")[2])
        found = controls.get(path) or next(named, None)
        label = found.label if found else last.replace("_", " ").capitalize()
        return f"{label}: {_(complaint.words) % complaint.values}"

    return " ".join(map(sentence, bad.complaints))


def typed(posted: Mapping[str, Any]) -> list[str]:
    """What somebody wrote in a form, to hand back when there is no longer a form to put it in."""
    edits = (
        control(name, "", "text", posted).text for name in posted if name.startswith(("edit:", "input:"))
    )
    texts = (*(posted.get(name, "").strip() for name in _WRITTEN), *edits)
    return [text for text in texts if text]


def _leaves(value: Any, path: str, editable: frozenset[str], above: set[str]) -> Iterator[tuple[str, Any]]:
    """`above` are the paths of the objects that hold something editable."""
    allowed = bool(path) and covers(editable, path)
    if File.of(value) or is_secret(value) or not (allowed or not path or path in above):
        return
    keys = (
        [key for key in value if 0 < len(key) <= MAX_NAME and "." not in key and _is_plain(key)]
        if isinstance(value, dict)
        else []
    )
    if allowed and not (keys and len(keys) == len(value) <= MAX_KEYS):
        yield path, value
    else:
        for key in keys:
            yield from _leaves(value[key], f"{path}.{key}".removeprefix("."), editable, above)


def as_text(value: Any) -> tuple[Kind, str]:
    """Whatever a plain control would lose a character of is edited as JSON."""
    if isinstance(value, bool):
        return "boolean", json.dumps(value)
    if isinstance(value, int | float) and "e" not in repr(value):
        return "amount" if isinstance(value, int) else "number", repr(value)
    if isinstance(value, str) and _is_plain(value, "\n\t"):
        return "text" if "\n" in value or len(value) > MAX_LINE else "line", value
    if isinstance(value, list) and all(
        isinstance(v, str) and v.strip() == v != "" and _is_plain(v) for v in value
    ):
        return "lines", "\n".join(value)
    readable = json.dumps(value, indent=2, ensure_ascii=False)
    return "json", readable if _is_plain(readable, "\n") else json.dumps(value, indent=2)


def _is_plain(text: str, keep: str = "") -> bool:
    return spell_out(text, keep) == text


def _fingerprint(text: str) -> str:
    return sha256(text)[:16]
