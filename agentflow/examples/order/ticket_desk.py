"""A small ticket service on loopback, which deduplicates on the Idempotency-Key header as real ones do."""

import json
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


class TicketDesk(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, file: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self._file, self._lock = f"http://127.0.0.1:{self.server_port}", file, threading.Lock()
        self.sql("CREATE TABLE IF NOT EXISTS ticket (id INTEGER PRIMARY KEY, key UNIQUE, title, is_open)")

    def sql(self, statement: str, *values: Any) -> list[dict[str, Any]]:
        with self._lock, closing(sqlite3.connect(self._file)) as database, database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(statement, values)]


class _Handler(BaseHTTPRequestHandler):
    server: TicketDesk

    def do_GET(self) -> None:
        self._answer(self.server.sql("SELECT * FROM ticket WHERE key = ?", self.headers["Idempotency-Key"]))

    def do_POST(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            return self.send_error(400)
        if closing_one := re.fullmatch(r"/tickets/(\d{1,9})/close", self.path):
            return self._answer(
                self.server.sql("UPDATE ticket SET is_open = 0 WHERE id = ? RETURNING *", closing_one[1])
            )
        new = "INSERT OR IGNORE INTO ticket (key, title, is_open) VALUES (?, ?, 1)"
        self.server.sql(new, self.headers["Idempotency-Key"], body["title"])
        return self.do_GET()

    def _answer(self, found: list[dict[str, Any]]) -> None:
        with suppress(ConnectionError):
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(json.dumps(found[0] if found else None).encode())

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving(file: Path) -> Iterator[TicketDesk]:
    with TicketDesk(file) as desk:
        thread = threading.Thread(
            target=desk.serve_forever, args=[0.1], name="agentflow-tickets", daemon=True
        )
        thread.start()
        try:
            yield desk
        finally:
            desk.shutdown()
