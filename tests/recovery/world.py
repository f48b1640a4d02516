"""A workflow with every kind of effect, and a record of what it really did, kept outside the engine."""

from collections import Counter
from itertools import count
from uuid import uuid4

from agentflow import NotPerformed, action
from agentflow.examples.models import Report
from tests.support.tables import publish

ROWS = """
    INIT    | task_received |                 |         | DRAFT
    DRAFT   | done          |                 | draft   | RESERVE
    RESERVE | done          |                 | reserve | GATE
    GATE    | approve       |                 |         | PAY
    GATE    | reject        |                 |         | FAILED
    PAY     | done          |                 | pay     | NOTIFY
    PAY     | timeout       | retry_count < 1 |         | PAY
    NOTIFY  | done          |                 | notify  | MAIL
    NOTIFY  | timeout       | retry_count < 1 |         | NOTIFY
    MAIL    | done          |                 | mail    | WAIT
    WAIT    | shipped       |                 |         | {end}
    WAIT    | lost          |                 |         | @compensate
    FAILED  | retry         | retry_count < 4 |         | @checkpoint
    {end}   |               |                 |         | @completed
"""
SETTINGS = """
    backoff: 0
    max_retries: 3
    states:
      GATE: {deadline: 1h, approval: {subject: [amount], editable: [amount]}}
      WAIT: {deadline: 1h}
"""
# Written apart from the table, as the judge of where each event may lead. Any other leaves the state alone.
MOVES = {
    ("INIT", "task_received"): "DRAFT",
    ("DRAFT", "done"): "RESERVE",
    ("RESERVE", "done"): "GATE",
    ("GATE", "approve"): "PAY",
    ("GATE", "reject"): "FAILED",
    ("PAY", "done"): "NOTIFY",
    ("NOTIFY", "done"): "MAIL",
    ("MAIL", "done"): "WAIT",
    ("WAIT", "shipped"): "END{version}",
}
# How a provider treats a call: does it, turns it down, does it and never answers, or never gets it.
WEATHER = ("fine", "refuses", "silent", "unreachable")


class World:
    def __init__(self):
        # (thread id, name, key, amount) of everything that was done outside the database.
        self.done = []
        self.weather, self.version, self._amounts = [], 0, count(100)
        action(emits="done", effect="none")(self._named("draft", lambda *_: {"amount": next(self._amounts)}))
        reserve = action(emits="done", effect="database")(self._named("reserve", self._write))
        reserve.undo(lambda step, result: self._write(step, "reserve.undo"))

        @action(emits="done", needs_approval=True, settle=30, cost=1)
        def pay(step, amount: int):
            return self._call(step, "pay", amount)

        notify = action(emits="done", effect="idempotent", settle=30)(self._named("notify", self._call))
        action(emits="done")(self._named("mail", self._call))
        for made in (pay, notify):
            made.undo(lambda step, result, name=made.name, **_: self._call(step, f"{name}.undo"))
            made.check(self._find)
            made.undo_check(self._find)
        self.publish()

    def publish(self):
        self.version += 1
        publish(ROWS.format(end=f"END{self.version}"), SETTINGS)

    def counts(self):
        """How many times each (thread id, name, key) has really happened."""
        written = Report.objects.values_list("thread_id", "sha256", "key")
        return Counter([*(entry[:3] for entry in self.done), *((t, n, k[:32]) for t, n, k in written)])

    def has(self, key):
        return any(entry[2] == key for entry in self.done)

    def _named(self, name, behaviour):
        def function(step):
            return behaviour(step, name)

        function.__name__ = name
        return function

    def _write(self, step, name):
        Report.objects.create(thread_id=step.thread_id, sha256=name, key=step.key + uuid4().hex, quarter=1)

    def _call(self, step, name, amount=None):
        weather = self.weather.pop(0) if self.weather else "fine"
        if weather == "refuses":
            raise NotPerformed("closed")
        if weather != "unreachable" and not (name.startswith("notify") and self.has(step.key)):
            self.done.append((step.thread_id, name, step.key, amount))
        if weather != "fine":
            raise TimeoutError

    def _find(self, step, *_, **__):
        return {} if self.has(step.key) else None
