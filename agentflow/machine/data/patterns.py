"""Regular expressions from tables and callers. RE2 runs them, in time that is linear in the text."""

from functools import lru_cache
from typing import Any

import re2

MAX_LENGTH = 2000

_OPTIONS = re2.Options()
_OPTIONS.log_errors, _OPTIONS.never_capture, _OPTIONS.max_mem = False, True, 2 << 20


class BadPattern(ValueError):
    pass


@lru_cache(maxsize=64)
def compiled(pattern: str) -> Any:
    if len(pattern) > MAX_LENGTH:
        raise BadPattern(f"a pattern may have {MAX_LENGTH:,} characters at most")
    try:
        return re2.compile(pattern.encode(errors="replace"), _OPTIONS)
    except re2.error as error:
        problem = error.args[0].decode(errors="replace")[:100]
        raise BadPattern(
            f"the pattern {pattern[:60]!r} cannot be used ({problem}). "
            "Patterns are RE2, which has no lookahead, lookbehind or backreferences"
        ) from None


def search(pattern: str, text: str) -> bool:
    return compiled(pattern).search(text.encode(errors="replace")) is not None


def steps(pattern: str, text: str) -> float:
    """The most that a search can cost, in steps of about half a microsecond."""
    return float(compiled(pattern).programsize * (len(text) + 10) / 100)
