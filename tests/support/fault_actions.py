"""One action of each kind, each with an undo, for a worker that kills itself where a task's input says."""

import os
import signal
from pathlib import Path

from agentflow import action
from agentflow.engine.execution import faults
from agentflow.examples.models import Report
from tests.support.provider_actions import call

KINDS = {
    "reads": "none",
    "writes": "database",
    "dedupes": "idempotent",
    "checked": "external",
    "blind": "external",
}


def define(name, kind):
    def change(step, verb, url):
        if kind == "database":
            Report.objects.create(thread_id=step.thread_id, key=os.urandom(8).hex(), sha256=verb, quarter=1)
            return {}
        return call(url, f"{step.thread_id}:{verb}:{step.key}")

    def do(step, url: str, die: str, tombstone: str):
        return change(step, "do", url)

    do.__name__ = name
    made = action(emits="done", effect=kind, settle=0.3)(do)
    made.undo(lambda step, result, url, **_: change(step, "undo", url))
    if name == "checked":
        made.check(lambda step, url, **_: call(url, f"{step.thread_id}:do:{step.key}", "GET"))
        made.undo_check(lambda step, result, url, **_: call(url, f"{step.thread_id}:undo:{step.key}", "GET"))


def die_once(point, attempt):
    wanted = attempt.arguments.get("die", "").split()
    if f"{attempt.purpose}@{point}" in wanted:
        tombstone = Path(f"{attempt.arguments['tombstone']}.{attempt.purpose}")
        if not tombstone.exists():
            tombstone.touch()
            os.kill(os.getpid(), signal.SIGKILL)


for name, kind in KINDS.items():
    define(name, kind)
if "AGENTFLOW_TEST_FAULTS" in os.environ:
    faults.hooks.append(die_once)
