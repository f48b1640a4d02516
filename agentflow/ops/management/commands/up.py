from typing import Any

from django.core.management.base import CommandParser

from agentflow.home import Home
from agentflow.ops import command
from agentflow.ops.supervisor import DEFAULT_PORT, Supervisor
from agentflow.ops.worker_options import add_worker_options, as_flags


class Command(command.Command):
    help = "Run the database, a worker and the web server on this machine."
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="on 127.0.0.1; 0 picks a free one")
        add_worker_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        Supervisor(Home.named(), options["port"], as_flags(options)).run()
