"""Characters that hide text or change its order, spelled out for whoever must read it."""

import re
import unicodedata
from collections.abc import Callable

_HIDDEN_CATEGORIES = ("Cc", "Cf", "Cs", "Co", "Zl", "Zp")
# Letters and marks that draw nothing. The selector that makes an emoji colourful is left alone.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\ufe00-\ufe0e\U000e0100-\U000e01ef]")


def spell_out(text: str, keep: str = "", mark: Callable[[str], str] = "[{}]".format) -> str:
    """`mark` is given a name such as U+202E. Line breaks are hidden too, unless they are in `keep`."""

    def show(character: str) -> str:
        hidden = unicodedata.category(character) in _HIDDEN_CATEGORIES or _BLANK.match(character)
        return mark(f"U+{ord(character):04X}") if hidden and character not in keep else character

    if text.isprintable() and not _BLANK.search(text):
        return text
    return "".join(map(show, text.replace("\r\n", "\n")))
