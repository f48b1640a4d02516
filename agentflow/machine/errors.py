"""Refusals. Each carries a message for the person who asked, and none leaves anything changed."""

from collections.abc import Iterable
from difflib import get_close_matches


class Refused(Exception):
    """The base of every refusal. A message may be reworded in any release, but its `code` stays."""

    code = "refused"

    def __init__(self, message: str = "", code: str = "") -> None:
        super().__init__(message)
        self.code = code or self.code


class Invalid(Refused):
    """The request is malformed."""

    code = "invalid"


class TooLarge(Invalid):
    """The request is past a stated limit."""

    code = "too_large"


class NotFound(Refused):
    """The thing asked for does not exist."""

    code = "not_found"


class Forbidden(Refused):
    """This caller may not do that."""

    code = "forbidden"


class Conflict(Refused):
    """The moment is wrong, or the caller saw an older version."""

    code = "conflict"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no name is close."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(word[:100].casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
