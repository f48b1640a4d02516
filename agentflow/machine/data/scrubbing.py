"""Taking known secrets out of what an action has returned, raised or recorded."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from agentflow.machine.data.secrets import HANDLE, MASK, is_credential, map_leaves, mask
from agentflow.machine.data.values import dumps

# A shorter secret turns up inside other words by chance, so it is replaced only where it stands alone.
SHORTEST_ANYWHERE = 4
# In a result, which later steps rely on, a still shorter one is far more likely to be something else.
SHORTEST_IN_RESULTS = 3
LONGEST_WORD = 10


def scrub(value: Any, secrets: Iterable[Any], words: Collection[str], keep: Callable[[Any], str]) -> Any:
    """`value` with a handle from `keep` wherever a secret shows in it, in whichever spelling.

    `words` are ordinary ones that happen to lie in a secret, so they count only as a whole value.
    """
    spellings = _spellings(
        (each for each in secrets if not (type(each) is str and each in words)), SHORTEST_IN_RESULTS
    )
    scrubbed = _replace(value, spellings, lambda text: keep(spellings[text]))
    return map_leaves(scrubbed, lambda leaf: keep(leaf) if leaf in words else leaf) if words else scrubbed


def redact(value: Any, secrets: Iterable[Any]) -> Any:
    """For what only people read. Even the shortest secret is masked, and so is any handle."""
    masked = _replace(value, _spellings(secrets, 1), lambda _: MASK)
    return map_leaves(masked, lambda leaf: mask(leaf) if isinstance(leaf, str) else leaf)


def words_in(secret: Any) -> Iterator[str]:
    """Such as the `live` of `{mode: live, password: …}`."""
    for name, part in secret.items() if isinstance(secret, dict) else ():
        if (
            isinstance(part, str)
            and part.isalpha()
            and SHORTEST_IN_RESULTS <= len(part) <= LONGEST_WORD
            and not is_credential(name)
        ):
            yield part
        yield from words_in(part)


def parts_of(secret: Any) -> Iterator[Any]:
    """All that lies inside it, at any depth."""
    for part in secret.values() if isinstance(secret, dict) else secret if isinstance(secret, list) else ():
        yield part
        yield from parts_of(part)


def _spellings(secrets: Iterable[Any], shortest: int) -> dict[str, Any]:
    """Each with the value that must come back in its place."""
    spellings: dict[str, Any] = {}
    for value in secrets:
        if type(value) in (str, int, float) and len(text := str(value)) >= shortest:
            raw = text.encode(errors="replace")
            for escaped in (dumps(text)[1:-1], repr(text)[1:-1], quote(raw), quote(raw, ""), quote_plus(raw)):
                spellings.setdefault(escaped, escaped)
            spellings[text] = value
    return spellings


def _replace(value: Any, spellings: dict[str, Any], instead: Callable[[str], str]) -> Any:
    if not spellings:
        return value
    patterns = (
        re.escape(text) if len(text) >= SHORTEST_ANYWHERE else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in sorted(spellings, key=len, reverse=True)
    )
    pattern = re.compile("|".join([HANDLE.pattern, *patterns]))

    def in_leaf(leaf: Any) -> Any:
        if isinstance(leaf, str):
            return pattern.sub(lambda found: instead(found[0]) if found[0] in spellings else found[0], leaf)
        is_long_number = type(leaf) in (int, float) and len(str(leaf)) >= SHORTEST_ANYWHERE
        return instead(str(leaf)) if is_long_number and str(leaf) in spellings else leaf

    return map_leaves(value, in_leaf)
