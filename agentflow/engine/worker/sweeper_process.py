"""The entry point of the sweeper's process, which may have to set Django up before it can import models."""

import signal

import django
from django.apps import apps


def run_sweeper() -> None:
    # It ends when its worker has, so that it renews leases until the last attempt is over.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    if not apps.ready:
        django.setup()
    from agentflow.engine.worker import sweeper

    sweeper.run()
