"""The words of a CEL expression, and the values of its literals."""

import math
import re
import unicodedata
from typing import Any

from agentflow.machine.data.cel.types import MAX_INT, MAX_UINT, UInt

_RAW = r"""[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\r\n]*"|'[^'\r\n]*')"""
_ESCAPED = r""""{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])*'"""
_NUMBER = r"0[xX][0-9a-fA-F]+[uU]?|[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?|[0-9]+(?:[eE][-+]?[0-9]+|[uU])?"
TOKEN = re.compile(
    rf"(?P<comment>//[^\n]*)|(?P<text>[bB]?(?:{_RAW}|{_ESCAPED}))|(?P<number>{_NUMBER})"
    r"|(?P<name>[A-Za-z_][A-Za-z0-9_]*)|(?P<field>`[A-Za-z0-9_./ -]+`)|&&|\|\||[<>=!]=|\S",
    re.S,
)
_ESCAPE = re.compile(r"(\\(?:[xX][0-9a-fA-F]{2}|[0-3][0-7]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.))", re.S)
_LETTERS = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))


class BadSyntax(ValueError):
    def __init__(self, problem: str, at: int) -> None:
        super().__init__(f"at character {at + 1}: {problem}")


def with_plain_spaces(source: str) -> str:
    """A word processor's no-break spaces become ordinary ones, except in quoted text."""
    spaces = rf"(?:\b[bB])?(?:\b{_RAW}|{_ESCAPED})|(?P<space>[^\S\x00-\x7f])"
    return (
        source
        if source.isascii()
        else re.sub(spaces, lambda f: " " if f["space"] else f[0], source, flags=re.S)
    )


def described(token: str) -> str:
    if token in ("'", '"'):
        return f"a {token} that is never closed"
    if len(token) == 1 and not token.isascii():
        return f"the character U+{ord(token):04X} ({unicodedata.name(token, 'no name').lower()})"
    return repr(token)


def number_of(token: str) -> int | float:
    """`token` may have a minus sign. Raises `ValueError`."""
    is_hex, is_unsigned = "x" in token.lower(), token[-1] in "uU"
    if not is_hex and re.search("[.eE]", token):
        if math.isinf(real := float(token)):
            raise ValueError(f"{token} is too large")
        return real
    whole = int(token.rstrip("uU"), 16 if is_hex else 10)
    if not (0 <= whole <= MAX_UINT if is_unsigned else -MAX_INT - 1 <= whole <= MAX_INT):
        raise ValueError(f"{token} does not fit 64 bits. Put it in quotes if it is an identifier")
    return UInt(whole) if is_unsigned else whole


def text_of(token: str) -> str | bytes:
    """Raises `ValueError`."""
    quoted = token.lstrip("bBrR")
    prefix, quotes = token[: -len(quoted)].lower(), 3 if quoted[:3] in ('"""', "'''") else 1
    body, is_bytes = quoted[quotes:-quotes], "b" in prefix
    pieces: list[Any] = [body] if "r" in prefix else _ESCAPE.split(body)
    pieces[1::2] = (_unescaped(piece[1:], is_bytes) for piece in pieces[1::2])
    if is_bytes:
        return b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    return "".join(pieces)


def _unescaped(escape: str, in_bytes: bool) -> str | bytes:
    if escape in _LETTERS:
        return _LETTERS[escape]
    code = -1 if len(escape) == 1 else int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16)
    if not 0 <= code <= 0x10FFFF or 0xD800 <= code <= 0xDFFF or (in_bytes and escape[0] in "uU"):
        raise ValueError(
            f"\\{escape} is not an escape. Write \\\\ for a backslash, or put r before the quote"
        )
    return bytes([code]) if in_bytes else chr(code)
