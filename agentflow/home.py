"""The folder that holds one installation: its database, its key, and what its processes tell each other."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

DATABASE_NAME = DATABASE_USER = "agentflow"
KEY_FILE = "secret_key"


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def named(cls) -> Self:
        """The home that AGENTFLOW_HOME names, or the default one."""
        default = "/var/lib/agentflow" if os.geteuid() == 0 else platformdirs.user_data_dir("agentflow")
        return cls(Path(os.environ.get("AGENTFLOW_HOME") or default).expanduser().resolve())

    @classmethod
    def current(cls) -> "Home":
        """The named home. While it has no database of its own, commands reach the demo inside it."""
        home = cls.named()
        settled = os.environ.get("AGENTFLOW_DATABASE_URL") or home.has_database
        return home.demo if not settled and home.demo.has_database else home

    @property
    def demo(self) -> "Home":
        return self if self.is_demo else Home(self.path / "demo")

    @property
    def is_demo(self) -> bool:
        return os.path.exists(self.mailbox)  # noqa: PTH110 - false, not an error, in a folder closed to us

    @property
    def has_database(self) -> bool:
        return os.path.exists(self.data)  # noqa: PTH110

    @property
    def data(self) -> Path:
        return self.path / "postgres"

    @property
    def mailbox(self) -> Path:
        return self.path / "mailbox"

    @property
    def sockets(self) -> Path:
        """Outside the home, because a socket's path ends at 107 bytes, and the same for every command."""
        return Path("/tmp") / f"agentflow-{hashlib.sha256(bytes(self.path)).hexdigest()[:16]}"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def recall(self, name: str) -> str:
        with suppress(OSError):
            return (self.path / name).read_text()
        return ""

    def remember(self, name: str, value: str) -> None:
        self._draft(value).replace(self.path / name)

    def secret_key(self) -> str:
        key = self.path / KEY_FILE
        if not key.exists():
            draft = self._draft(secrets.token_urlsafe(50))
            with suppress(FileExistsError):  # Another process was first, and its key stands.
                key.hardlink_to(draft)
            draft.unlink()
        return key.read_text()

    def _draft(self, value: str) -> Path:
        self.create()
        with tempfile.NamedTemporaryFile("w", dir=self.path, delete=False) as draft:
            draft.write(value)
        return Path(draft.name)
