import resource
from typing import Any

from a2wsgi import WSGIMiddleware
from django.core.management.base import CommandParser
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.urls import reverse
from gunicorn.app.base import BaseApplication

from agentflow.api.waiting import Holding
from agentflow.ops import command
from agentflow.ops.supervisor import DEFAULT_PORT
from agentflow.ops.worker_options import positive

THREADS = 8
MOST_CONNECTIONS = 10_000


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        self.options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        reverse("agentflow:healthz")  # Imports the views once, before forking.
        return Holding(WSGIMiddleware(_with_whole_input(get_wsgi_application()), workers=THREADS))


def _with_whole_input(app: Any) -> Any:
    """The body ends where the request does, so one that is sent in chunks can be read."""
    return lambda environ, start_response: app(environ | {"wsgi.input_terminated": True}, start_response)


def _log_like_the_rest(server: Any) -> None:
    server.log.error_log.handlers, server.log.error_log.propagate = [], True


class Command(command.Command):
    help = "Run the web server."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="on 127.0.0.1")
        parser.add_argument("--bind", help="HOST:PORT, instead of --port")
        parser.add_argument("--workers", type=positive, default=2, help="processes, of 8 threads each")

    def handle(self, *args: Any, **options: Any) -> None:
        # The key has been checked through the pool, whose sockets the forked processes must not share.
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
        # Each agent that waits keeps a socket open.
        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, MOST_CONNECTIONS)), most))
        Server(
            bind=options["bind"] or f"127.0.0.1:{options['port']}",
            workers=options["workers"],
            worker_class="asgi",
            worker_connections=MOST_CONNECTIONS,
            preload_app=True,
            graceful_timeout=3,
            loglevel="warning",
            on_starting=_log_like_the_rest,
            control_socket_disable=True,
        ).run()
