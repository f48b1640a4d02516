"""Refusals. Each carries a message for the person who asked, and none leaves anything changed."""

from collections.abc import Iterable
from difflib import get_close_matches


class Refused(Exception):
    """The base of every refusal."""


class Invalid(Refused):
    """The request is malformed."""


class TooLarge(Invalid):
    """The request is past a stated limit."""


class NotFound(Refused):
    """The thing asked for does not exist."""


class Forbidden(Refused):
    """This caller may not do that."""


class Conflict(Refused):
    """The moment is wrong, or the caller saw an older version."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no name is close."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(word[:100].casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
