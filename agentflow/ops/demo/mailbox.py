"""A real SMTP server on loopback that keeps what it is sent, and stalls on request."""

import asyncio
import email
import email.policy
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import EmailMessage
from mailbox import Maildir
from pathlib import Path
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope


class Mailbox:
    """A folder, so that the server and the page can be in different processes."""

    def __init__(self, folder: Path) -> None:
        self._maildir, self._switch = Maildir(folder), folder / "stalling"

    @property
    def stalling(self) -> bool:
        return self._switch.exists()

    @stalling.setter
    def stalling(self, on: bool) -> None:
        if on:
            self._switch.touch()
        else:
            self._switch.unlink(missing_ok=True)

    def messages(self) -> dict[str, EmailMessage]:
        """By key, newest first."""
        keys = sorted(self._maildir.keys(), key=lambda key: -self._maildir[key].get_date())
        return {
            key: email.message_from_bytes(self._maildir.get_bytes(key), policy=email.policy.default)
            for key in keys
        }

    async def handle_RCPT(
        self, server: SMTP, session: Any, envelope: Envelope, address: str, options: Any
    ) -> str:
        # Before DATA, so a client that gives up here has certainly sent nothing.
        while self.stalling:
            await asyncio.sleep(0.1)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server: SMTP, session: Any, envelope: Envelope) -> str:
        self._maildir.add(envelope.original_content or b"")
        return "250 OK"


@contextmanager
def serving(handler: object) -> Iterator[int]:
    """Serve SMTP on a free loopback port, and yield that port."""
    listener, stop = socket.create_server(("127.0.0.1", 0)), threading.Event()

    async def serve() -> None:
        server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(handler, hostname="localhost"), sock=listener
        )
        while not stop.is_set():
            await asyncio.sleep(0.05)
        server.close()

    port, thread = (
        listener.getsockname()[1],
        threading.Thread(target=asyncio.run, args=[serve()], name="agentflow-smtp", daemon=True),
    )
    thread.start()
    try:
        yield port
    finally:
        stop.set()
        thread.join()
