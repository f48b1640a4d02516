"""Which keys hold secrets, and the handles that stand for secrets in everything that is stored."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

from agentflow.machine.data.files import File

HANDLE = re.compile(r"secret:[0-9a-f]{32}")
MASK = "[secret]"

# Matched against a key in lower case, with only its letters and digits. `page_token` is not among them.
_CREDENTIAL = re.compile(
    r"token|(proxy)?authorization|(set)?cookie"
    r"|.*(passw(or)?d|passphrase|secret|credentials|(api|secret|private|secretaccess)key"
    r"|(access|refresh|auth|bearer|api|session|security|bot|personal|service|client|admin|jwt"
    r"|github|gitlab|slack|vault|npm|pypi|telegram|discord|twilio|notion)token)s?|(id|gh|hf)token"
)


@lru_cache(maxsize=4096)
def plain_name(key: str) -> str:
    """`api_key`, `apiKey` and `API-Key` are one name."""
    return "".join(filter(str.isalnum, key.casefold())) or key


def is_credential(key: str) -> bool:
    return len(key) <= 100 and bool(_CREDENTIAL.fullmatch(plain_name(key)))


def is_listed(key: str, listed: Collection[str]) -> bool:
    return len(key) <= 200 and any(plain_name(key) == plain_name(name) for name in listed)


def is_secret(value: Any) -> bool:
    """Whether it is a handle, or text that one has been joined to."""
    return isinstance(value, str) and "secret:" in value and bool(HANDLE.search(value))


def holds_secret(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(is_secret, value)) or any(map(holds_secret, value.values()))
    return any(map(holds_secret, value)) if isinstance(value, list) else is_secret(value)


def mask(text: str) -> str:
    """For people, to whom a handle means nothing."""
    return HANDLE.sub(MASK, text)


def replace_secrets(data: dict[str, Any], listed: Collection[str], replace: Callable[[Any], Any]) -> Any:
    """`data` with the value of each `listed` key and of each credential replaced, at any depth."""

    def inside(value: Any, key: str = "") -> Any:
        if value is not None and is_listed(key, listed):
            return replace(value)
        if key and _can_be_credential(key, value) and is_credential(key):
            return replace(value)
        if isinstance(value, dict) and not File.of(value):
            return {name: inside(item, name) for name, item in value.items()}
        return [inside(item) for item in value] if isinstance(value, list) else value

    return {key: inside(value, key) for key, value in data.items()}


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {str(change(key)): map_leaves(item, change) for key, item in value.items()}
    return [map_leaves(item, change) for item in value] if isinstance(value, list) else change(value)


def _can_be_credential(key: str, value: Any) -> bool:
    """`has_password: true` is none, and neither is a card payment's `authorization: {status: ...}`."""
    if isinstance(value, dict | list):
        is_plural = key.casefold().endswith("s")
        return bool(value) and (is_plural or (isinstance(value, list) and all(type(v) is str for v in value)))
    if type(value) is int:
        return key.casefold().endswith("password")
    return isinstance(value, str) and bool(value)
