"""A task's secrets. Records hold a handle for each; only an action about to be called sees the value."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac

from agentflow.engine.write import Write
from agentflow.machine.errors import Conflict
from agentflow.machine.values import Data, digest, dumps, storable_text
from agentflow.records.models import Secret

HANDLE = re.compile(r"secret:[0-9a-f]{32}")
# Anything shorter turns up by chance, and scrubbing it would wreck the text around it.
SHORTEST_SCRUBBED = 4


class SecretUnavailable(Conflict):
    pass


class Vault:
    def __init__(self, write: Write) -> None:
        self._write, self._task = write, write.task
        self._keys = write.task.program.table.secret
        self._unreadable: set[str] = set()

    def seal(self, data: Data) -> Data:
        """`data` with a handle for the value of each secret key."""
        sealed = {key: self._keep(data[key]) for key in self._keys if data.get(key) is not None}
        return data | sealed if sealed else data

    def reveal(self, value: Any) -> Any:
        def known(handle: str) -> Any:
            if handle not in self._values and self._unreadable:
                raise SecretUnavailable(
                    "A secret that it needs has been wiped, or was stored under another key."
                )
            return self._values.get(handle, handle)

        def in_text(text: Any) -> Any:
            if not isinstance(text, str):
                return text
            return (
                known(text)
                if HANDLE.fullmatch(text)
                else HANDLE.sub(lambda found: str(known(found[0])), text)
            )

        return _map_leaves(value, in_text) if self._keys else value

    def scrub(self, value: Any) -> Any:
        """`value` with a handle wherever a secret, or a part of one, shows in it."""
        if not (spellings := dict(self._spellings())):
            return value
        longest_first = sorted(spellings, key=len, reverse=True)
        pattern = re.compile("|".join([HANDLE.pattern, *map(re.escape, longest_first)]))

        def in_text(leaf: Any) -> Any:
            if isinstance(leaf, str):
                return pattern.sub(lambda found: spellings.get(found[0], found[0]), leaf)
            return spellings.get(str(leaf), leaf) if type(leaf) in (int, float) else leaf

        return _map_leaves(value, in_text)

    def scrub_message(self, text: str, limit: int = 2000) -> str:
        """Scrubbed before it is cut, or half of a secret could be left."""
        return storable_text(self.scrub(text), limit)

    @cached_property
    def _values(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        stored = (
            Secret.objects.filter(task_id=self._task.pk)
            if self._keys and not self._task._state.adding
            else ()
        )
        for secret in stored:
            self._unreadable.add(secret.handle)
            with suppress(InvalidToken):
                value = json.loads(_cipher().decrypt(secret.ciphertext))
                values |= {secret.handle: value} | self._parts(value)
                self._unreadable.remove(secret.handle)
        return values

    def _keep(self, value: Any) -> str:
        if isinstance(value, str) and value in self._values:
            return value
        handle = self._handle(value)
        if handle not in self._values and handle not in self._unreadable:
            ciphertext = _cipher().encrypt(dumps(value).encode()).decode()
            self._write.add(Secret(handle=handle, task_id=self._task.pk, ciphertext=ciphertext))
        self._values.update({handle: value} | self._parts(value))
        return handle

    def _handle(self, value: Any) -> str:
        """The same for the same value in one thread, so that a step that is run again changes no argument."""
        keyed = salted_hmac("agentflow.handle", f"{self._task.thread_id} {digest(value)}", algorithm="sha256")
        return f"secret:{keyed.hexdigest()[:32]}"

    def _parts(self, value: Any) -> dict[str, Any]:
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        parts = {self._handle(item): item for item in items}
        return parts | {handle: part for item in items for handle, part in self._parts(item).items()}

    def _spellings(self) -> Iterator[tuple[str, str]]:
        for handle, value in self._values.items():
            if type(value) in (str, int, float) and len(text := str(value)) >= SHORTEST_SCRUBBED:
                raw = text.encode(errors="replace")
                for escaped in (
                    dumps(text)[1:-1],
                    repr(text)[1:-1],
                    quote(raw),
                    quote(raw, ""),
                    quote_plus(raw),
                ):
                    yield escaped, "[secret]"
                yield text, handle


def key_mark() -> str:
    return salted_hmac("agentflow.key_mark", "", algorithm="sha256").hexdigest()[:16]


def can_read(secret: Secret) -> bool:
    with suppress(InvalidToken):
        return bool(_cipher().decrypt(secret.ciphertext))
    return False


def _cipher() -> MultiFernet:
    secrets = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    keys = (salted_hmac("agentflow.vault", "", secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {str(change(key)): _map_leaves(item, change) for key, item in value.items()}
    return [_map_leaves(item, change) for item in value] if isinstance(value, list) else change(value)
