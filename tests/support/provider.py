"""An outside service that counts what is really done to it."""

import json
import runpy
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.performed = [], []
        self.deduplicates = False
        # How to treat the next requests: "drop" the connection after acting, or "hold" it until released.
        self.script = []
        self.release = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider, key = self.server, self.path[1:]
        behaviour = provider.script.pop(0) if provider.script else ""
        provider.requests.append(key)
        if behaviour == "hold_before":
            provider.release.wait(60)
        if not (provider.deduplicates and key in provider.performed):
            provider.performed.append(key)
        if behaviour == "hold":
            provider.release.wait(60)
        if behaviour != "drop":
            self.do_GET()

    def do_GET(self):
        key = self.path[1:]
        with suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"receipt": key} if key in self.server.performed else None).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with Provider() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        yield server
        server.release.set()
        server.shutdown()
        thread.join()


def load_actions(module):
    """Afresh, since each test's actions are forgotten after it."""
    return runpy.run_path(str(Path(__file__).with_name(f"{module}.py")), run_name=f"tests.support.{module}")


@pytest.fixture
def provider_actions(_own_actions):
    """Registers in this process the actions that real workers have, so that tables can name them."""
    return load_actions("provider_actions")
