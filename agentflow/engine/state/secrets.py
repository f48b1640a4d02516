"""A task's secrets. Records hold a handle for each; only an action about to be called sees the value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.utils.crypto import salted_hmac

from agentflow.engine.state.write import Write
from agentflow.machine.data import scrubbing
from agentflow.machine.data.secrets import HANDLE, MASK, holds_secret, is_secret, map_leaves, replace_secrets
from agentflow.machine.data.values import Data, digest, dumps, storable_text
from agentflow.records.encryption import SecretUnavailable, all_keys, decrypt, encrypt
from agentflow.records.models import Secret


@dataclass
class _Contents:
    # The secrets and all their parts, by handle, and the handle of each by its digest.
    values: dict[str, Any] = field(default_factory=dict)
    handles: dict[str, str] = field(default_factory=dict)
    # Parts that are ordinary words, and no secret by themselves.
    words: set[str] = field(default_factory=set)
    # Those that are wiped, or under a key that we lack.
    unreadable: set[str] = field(default_factory=set)


class TaskSecrets:
    def __init__(self, write: Write) -> None:
        self._write, self._task = write, write.task

    @property
    def values(self) -> dict[str, Any]:
        """Each secret and each part of one, by the handle that new records get for it."""
        return {handle: self._contents.values[handle] for handle in self._contents.handles.values()}

    def seal(self, data: Data) -> Data:
        """`data` with a handle for the value of each secret key."""
        return dict(replace_secrets(data, self._task.program.table.secret, self.keep))

    def keep(self, value: Any) -> str:
        """Store a secret, and return its handle."""
        if is_secret(value):
            return str(value)
        contents, value = self._contents, self._swap(value, self._contents.values.get)
        if digest(value) not in contents.handles:
            handle = self._handle(value, all_keys()[0])
            if handle not in contents.unreadable:
                self._write.add(Secret(handle=handle, task_id=self._task.pk, ciphertext=encrypt(value)))
            self._task.has_secrets = True
            self._add(contents, value, all_keys()[0])
        return contents.handles[digest(value)]

    def adopt(self, value: Any, owner: "TaskSecrets") -> Any:
        """A value from another task, with handles of this one's in place of that one's."""
        return self._swap(value, lambda handle: self.keep(owner.reveal(handle)))

    def reveal(self, value: Any) -> Any:
        """The result holds no handle, so none can reach a provider."""
        revealed = self._swap(value, self._contents.values.get) if holds_secret(value) else value
        if not holds_secret(revealed):
            return revealed
        if self._contents.unreadable:
            raise SecretUnavailable("A secret that it needs has been wiped, or was stored under another key.")
        raise SecretUnavailable(
            "It was given the handle of another task's secret. Give it the secret itself."
        )

    def scrub(self, value: Any) -> Any:
        """`value` with a handle wherever a secret, or a part of one, shows in it."""
        return scrubbing.scrub(value, self.values.values(), self._contents.words, self.keep)

    def redact(self, data: Data) -> Any:
        """For what only people read, such as a span."""
        masked = replace_secrets(data, self._task.program.table.secret, lambda _: MASK)
        return scrubbing.redact(masked, self.values.values())

    def scrub_message(self, text: str, limit: int = 2000) -> str:
        """Scrubbed before it is cut, or half of a secret could be left."""
        return storable_text(scrubbing.redact(text, self.values.values()), limit)

    @cached_property
    def _contents(self) -> _Contents:
        contents = _Contents()
        for secret in Secret.objects.filter(task_id=self._task.pk) if self._task.has_secrets else ():
            if opened := decrypt(secret.ciphertext):
                self._add(contents, *opened)
            else:
                contents.unreadable.add(secret.handle)
        return contents

    def _add(self, contents: _Contents, secret: Any, key: str) -> None:
        """A value keeps the handle that it got under `key`, or a change of key would change arguments."""
        contents.words.update(
            word for word in scrubbing.words_in(secret) if digest(word) not in contents.handles
        )
        for part in (secret, *scrubbing.parts_of(secret)):
            contents.handles.setdefault(digest(part), self._handle(part, key))
            contents.values.update({self._handle(part, each): part for each in all_keys()})

    def _handle(self, value: Any, key: str) -> str:
        """The same for the same value in one thread, so that a step that is run again changes no argument."""
        keyed = salted_hmac(
            "agentflow.handle", f"{self._task.thread_id} {digest(value)}", key, algorithm="sha256"
        )
        return f"secret:{keyed.hexdigest()[:32]}"

    @staticmethod
    def _swap(value: Any, find: Callable[[str], Any]) -> Any:
        """Each handle replaced by what `find` gives for it, unless that is None."""

        def found(handle: str) -> Any:
            return handle if (new := find(handle)) is None else new

        def as_text(handle: str) -> str:
            return new if isinstance(new := found(handle), str) else dumps(new)

        def in_leaf(leaf: Any) -> Any:
            if not is_secret(leaf):
                return leaf
            return found(leaf) if HANDLE.fullmatch(leaf) else HANDLE.sub(lambda each: as_text(each[0]), leaf)

        return map_leaves(value, in_leaf)
