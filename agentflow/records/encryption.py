"""Encrypting secrets under the installation's key, and reading those from under its earlier keys."""

import base64
import json
from contextlib import suppress
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.utils.crypto import salted_hmac

from agentflow.machine.data.values import dumps
from agentflow.machine.errors import Conflict


class SecretUnavailable(Conflict):
    pass


def all_keys() -> list[str]:
    """The current one first."""
    return [str(key) for key in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)]


def key_mark(key: str | None = None) -> str:
    """Tells keys apart, and gives none away."""
    return salted_hmac("agentflow.key_mark", "", key, algorithm="sha256").hexdigest()[:16]


def encrypt(value: Any) -> str:
    return _cipher(all_keys()[0]).encrypt(dumps(value).encode()).decode()


def decrypt(ciphertext: str) -> tuple[Any, str] | None:
    """The value and the key that it is under, or None if that is not one of ours."""
    for key in all_keys():
        with suppress(InvalidToken):
            return json.loads(_cipher(key).decrypt(ciphertext)), key
    return None


def _cipher(key: str) -> Fernet:
    return Fernet(
        base64.urlsafe_b64encode(salted_hmac("agentflow.vault", "", key, algorithm="sha256").digest())
    )
