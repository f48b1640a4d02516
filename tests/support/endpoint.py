"""A local HTTP service that answers from a script, and keeps what it was sent."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


class Endpoint(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        # Each is (status, body, headers). Once they are used up, the answer is 200.
        self.script, self.received = [], []

    def answers(self, status=200, body=None, **headers):
        self.script.append((status, body, {name.replace("_", "-"): value for name, value in headers.items()}))

    def says(self, content=None, tokens=100, **message):
        """As a language model."""
        text = content if isinstance(content, str | None) else json.dumps(content)
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": text} | message,
        }
        self.answers(200, {"model": "scripted", "choices": [choice], "usage": {"total_tokens": tokens}})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, raw=raw, json=json.loads(raw or "null")
        )
        self.server.received.append(seen)
        status, body, headers = self.server.script.pop(0) if self.server.script else (200, {"ok": True}, {})
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def model(endpoint, settings):
    settings.AGENTFLOW_LLM_URL, settings.AGENTFLOW_LLM_MODEL = f"{endpoint.url}/v1", "scripted"
    return endpoint
