"""A stored value with a secret in it is kept encrypted, beside a copy in which the secret is masked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentflow.machine.data.scrubbing import parts_of, redact, scrub
from agentflow.machine.data.secrets import MASK, replace_secrets
from agentflow.machine.data.values import dumps
from agentflow.records.encryption import SecretUnavailable, decrypt, encrypt
from agentflow.records.models import StoreItem


@dataclass(frozen=True)
class StoreSecrets:
    """What one writer or reader knows to be secret."""

    known: Sequence[Any] = field(default=(), repr=False)
    listed_keys: Sequence[str] = ()
    # Gains each secret that is read or written.
    met: list[Any] = field(default_factory=list, repr=False)

    def seal(self, key: str, value: Any) -> tuple[Any, str]:
        """The masked value, and the ciphertext if that differs from the real one."""
        by_name: list[Any] = []

        def mask(secret: Any) -> str:
            by_name.append(secret)
            return MASK

        masked = replace_secrets({key: value}, self.listed_keys, mask)[key]
        masked = replace_secrets(masked, self.listed_keys, mask) if isinstance(masked, dict) else masked
        by_name = [secret for secret in by_name if secret != MASK]
        inside = [*by_name, *(secret for secret in self._all() if self._shows(secret, value))]
        if not inside:
            return value, ""
        self.met.extend(by_name)
        return redact(masked, inside), encrypt({"value": value, "secrets": inside})

    def open(self, item: StoreItem) -> Any:
        if not item.ciphertext:
            return item.value
        if (opened := decrypt(item.ciphertext)) is None:
            raise SecretUnavailable(f"{item.namespace}/{item.key} was stored under another secret key.")
        self.met.extend(opened[0]["secrets"])
        return opened[0]["value"]

    def is_in(self, name: str) -> bool:
        return any(self._shows(secret, name) for secret in self._all())

    def _all(self) -> list[Any]:
        return [*self.known, *self.met, *(part for secret in self.met for part in parts_of(secret))]

    @staticmethod
    def _shows(secret: Any, value: Any) -> bool:
        return dumps(scrub(value, [secret], (), lambda _: MASK)) != dumps(value)
