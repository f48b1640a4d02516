"""Taking known secrets out of what an action has returned, raised or recorded."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from agentflow.machine.secrets import HANDLE, MASK, map_leaves
from agentflow.machine.values import dumps

# A shorter secret turns up inside other words by chance, so it is replaced only where it stands alone.
SHORTEST_ANYWHERE = 4
# In a result, which later steps rely on, a still shorter one is far more likely to be something else.
SHORTEST_IN_RESULTS = 3


def scrub(value: Any, secrets: Mapping[str, Any]) -> Any:
    """`value` with its handle wherever one of `secrets`, which are by handle, shows in it."""
    return _replace(value, dict(_spellings(secrets.items(), SHORTEST_IN_RESULTS)))


def redact(value: Any, secrets: Iterable[Any]) -> Any:
    """For what only people read. Even the shortest secret is masked, and so is any handle."""
    masked = _replace(value, dict(_spellings(((MASK, secret) for secret in secrets), 1)))
    return map_leaves(masked, lambda leaf: HANDLE.sub(MASK, leaf) if isinstance(leaf, str) else leaf)


def parts_of(secret: Any) -> Iterator[Any]:
    """All that lies inside it, at any depth."""
    for part in secret.values() if isinstance(secret, dict) else secret if isinstance(secret, list) else ():
        yield part
        yield from parts_of(part)


def _spellings(secrets: Iterable[tuple[str, Any]], shortest: int) -> Iterator[tuple[str, str]]:
    for handle, value in secrets:
        if type(value) in (str, int, float) and len(text := str(value)) >= shortest:
            raw = text.encode(errors="replace")
            for escaped in (dumps(text)[1:-1], repr(text)[1:-1], quote(raw), quote(raw, ""), quote_plus(raw)):
                yield escaped, MASK
            yield text, handle


def _replace(value: Any, spellings: dict[str, str]) -> Any:
    if not spellings:
        return value
    patterns = (
        re.escape(text) if len(text) >= SHORTEST_ANYWHERE else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in sorted(spellings, key=len, reverse=True)
    )
    pattern = re.compile("|".join([HANDLE.pattern, *patterns]))

    def in_leaf(leaf: Any) -> Any:
        if isinstance(leaf, str):
            return pattern.sub(lambda found: spellings.get(found[0], found[0]), leaf)
        is_long_number = type(leaf) in (int, float) and len(str(leaf)) >= SHORTEST_ANYWHERE
        return spellings.get(str(leaf), leaf) if is_long_number else leaf

    return map_leaves(value, in_leaf)
