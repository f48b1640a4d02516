"""One task of 500 steps, each of which appends 1 KB to a list in its context."""

import time

from agentflow import engine
from agentflow.records import checkpoints
from tests.support.processes import reaches
from tests.support.tables import publish

ROWS = """
INIT | task_received |                           |        | NOTE
NOTE | done          | size(context.notes) < 500 | append | NOTE
NOTE | done          |                           | append | @completed
"""


def measure(driver, *_):
    publish(ROWS, "max_steps: 1000", name="long")
    before, began = driver.stored_bytes(), time.monotonic()
    task = reaches(engine.start("long", {"notes": []}), "completed", seconds=300)
    seconds = time.monotonic() - began
    assert len(checkpoints.current(task).context["notes"]) == 500
    return {"MB stored": (driver.stored_bytes() - before) / 1e6, "seconds": seconds}
