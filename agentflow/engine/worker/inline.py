"""Running steps in the caller's own thread, for tests and the demo's samples."""

from django.db.models.functions import Now

from agentflow.engine.commands.batch import work_through_batches
from agentflow.engine.execution.runner import Runner
from agentflow.engine.execution.steps import run_next
from agentflow.engine.worker import timers
from agentflow.records.models import Worker


class InlineRunner(Runner):
    def __init__(self) -> None:
        super().__init__(Worker.objects.create(host="inline", pid=0).pk)

    def run_one(self) -> bool:
        """Run the next due task until it has to wait. False if none can start."""
        self.full.clear()
        while True:
            full_before = len(self.full)
            if not run_next(self):
                return False
            if len(self.full) == full_before:
                return True

    def run(self) -> None:
        """Do all that is due."""
        while self.do_one():
            pass
        timers.tidy()

    def do_one(self) -> bool:
        return bool(
            timers.reclaim_lapsed()
            or timers.attend_to_parents()
            or timers.fire_deadlines()
            or self.run_one()
            or work_through_batches()
        )

    def die(self) -> None:
        Worker.objects.filter(pk=self.worker_id).update(gone_at=Now())
