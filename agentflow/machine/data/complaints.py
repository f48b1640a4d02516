"""What is wrong with a value, in words that a page can translate and put beside the field's own label."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from agentflow.machine.errors import Invalid

MOST_COMPLAINTS = 5


def gettext_noop(words: str) -> str:
    """`makemessages` finds it by its name. This package cannot import Django's."""
    return words


WHOLE_NUMBER = gettext_noop("Write a whole number, such as 1250.")
NUMBER = gettext_noop("Write a number, such as 1250 or 12.5.")
TEXT = gettext_noop("Write this as text.")
YES_OR_NO = gettext_noop("Choose yes or no.")
LIST = gettext_noop("This must be a list.")
OBJECT = gettext_noop("This must be a set of named values.")
NEEDED = gettext_noop("This must be given.")
ONE_OF = gettext_noop("Choose one of these: %(choices)s.")
ROUNDED = gettext_noop("That has more digits than a number can hold, and would be rounded.")
ADDRESS = gettext_noop("%(text)s is not an email address.")
NOT_ALLOWED = gettext_noop("This value is not allowed here.")
IN_PARENT = gettext_noop("This was approved in the parent task, so it cannot be changed here.")
_BY_KIND = {
    "int": WHOLE_NUMBER,
    "integer": WHOLE_NUMBER,
    "float": NUMBER,
    "decimal": NUMBER,
    "number": NUMBER,
    "string": TEXT,
    "bool": YES_OR_NO,
    "boolean": YES_OR_NO,
    "list": LIST,
    "array": LIST,
    "dict": OBJECT,
    "model": OBJECT,
    "object": OBJECT,
    "date": gettext_noop("Write a date, such as 2031-03-25."),
    "datetime": gettext_noop("Write a date and a time, such as 2031-03-25 14:30."),
    "url": gettext_noop("Write a web address, such as https://example.com."),
}
# By pydantic's name for the error, and then by JSON Schema's for the same rule.
_RULES = {
    "missing required": NEEDED,
    "greater_than exclusiveMinimum": gettext_noop("It must be more than %(limit)s."),
    "greater_than_equal minimum": gettext_noop("It must be at least %(limit)s."),
    "less_than exclusiveMaximum": gettext_noop("It must be less than %(limit)s."),
    "less_than_equal maximum": gettext_noop("It must be at most %(limit)s."),
    "multiple_of multipleOf": gettext_noop("It must be a multiple of %(limit)s."),
    "string_too_short minLength": gettext_noop("It is too short. Characters needed: %(limit)s."),
    "string_too_long maxLength": gettext_noop("It is too long. Characters allowed: %(limit)s."),
    "too_short minItems": gettext_noop("It has too few items. Items needed: %(limit)s."),
    "too_long maxItems": gettext_noop("It has too many items. Items allowed: %(limit)s."),
    "decimal_max_places": gettext_noop("It has too many decimal places. Places allowed: %(limit)s."),
    "string_pattern_mismatch pattern format": gettext_noop("It is not written in the form that is needed."),
    "extra_forbidden additionalProperties": gettext_noop("There is no place for this value."),
    "email_address": ADDRESS,
    "literal_error enum": ONE_OF,
}
BY_RULE = {name: words for names, words in _RULES.items() for name in names.split()}
_LIMITS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "decimal_places")


@dataclass(frozen=True)
class Complaint:
    # Such as edits.items[2].amount.
    place: str
    words: str
    values: Mapping[str, Any] = field(default_factory=dict)
    # For a program or a model, where a validator can say more.
    exactly: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.exactly or self.words % self.values}".removeprefix(": ")


class BadValue(Invalid):
    def __init__(self, *complaints: Complaint) -> None:
        super().__init__(" ".join(map(str, complaints)), "bad_value")
        self.complaints = complaints

    def within(self, place: str) -> "BadValue":
        return BadValue(*(replace(each, place=f"{place}.{each.place}") for each in self.complaints))


def of_kind(kind: str) -> str:
    """What to say of a value that is not of this kind."""
    return _BY_KIND.get(kind, NOT_ALLOWED)


def from_pydantic(error: ValidationError, place: str) -> BadValue:
    def complaint(problem: Any) -> Complaint:
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        where, kind, facts = (place + path).lstrip("."), problem["type"], problem.get("ctx", {})
        if kind in ("value_error", "assertion_error"):  # The action's author has written this.
            return Complaint(
                where, "%(said)s.", {"said": str(facts.get("error", problem["msg"])).rstrip(".")}
            )
        values = {name: facts[name] for name in facts.keys() & {"text"}}
        values["limit"] = next((facts[name] for name in _LIMITS if name in facts), "")
        values["choices"] = str(facts.get("expected", "")).replace(" or ", ", ")
        return Complaint(where, BY_RULE.get(kind) or of_kind(kind.partition("_")[0]), values)

    return BadValue(*map(complaint, error.errors()[:MOST_COMPLAINTS]))
