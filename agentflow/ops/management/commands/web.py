from typing import Any

from django.core.management.base import CommandParser
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.urls import reverse
from gunicorn.app.base import BaseApplication

from agentflow.ops import command
from agentflow.ops.supervisor import DEFAULT_PORT
from agentflow.ops.worker_options import positive


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        self.options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        reverse("agentflow:healthz")  # Imports the views once, before forking.
        return get_wsgi_application()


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
        Server(
            bind=options["bind"] or f"127.0.0.1:{options['port']}",
            workers=options["workers"],
            threads=8,
            preload_app=True,
            graceful_timeout=3,
            loglevel="warning",
            on_starting=_log_like_the_rest,
            control_socket_disable=True,
        ).run()
