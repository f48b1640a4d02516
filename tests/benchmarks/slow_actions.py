"""100 external actions that each wait 2 s for a server, on one worker with `--pool threads`."""

import socketserver
import threading
import time

from django.db import transaction

from agentflow import engine
from agentflow.records.models import Task
from tests.benchmarks.flow import wait_for
from tests.support.tables import publish

CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"


class Slow(socketserver.ThreadingTCPServer):
    request_queue_size = 128

    def finish_request(self, request, address):
        time.sleep(2)
        request.send(b".")


def measure(driver, *_):
    publish("INIT | task_received | | | A\nA | done | | wait_on_network | @completed", name="slow")
    publish(
        "INIT | task_received | | | W\nW | never | | | @completed\nW | timeout | | | @cancelled",
        "states: {W: {deadline: 1s}}",
        name="timer",
    )
    with Slow(("127.0.0.1", 0), None) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            began, connections = time.monotonic(), []
            with transaction.atomic():
                for _ in range(100):
                    engine.start("slow", {"port": server.server_address[1]})
            timer = engine.start("timer", {})
            done = Task.objects.filter(status="completed")
            wait_for(lambda: connections.append(driver.ask(CONNECTIONS)) or done.count() == 100, every=0.05)
            seconds = time.monotonic() - began
        finally:
            server.shutdown()
    late = Task.objects.get(pk=timer.pk).ended_at - timer.deadline
    return {
        "seconds": seconds,
        "connections at most": max(connections),
        "ms late, a deadline meanwhile": 1000 * late.total_seconds(),
    }
