"""Running steps in the caller's own thread, for tests and the demo's samples."""

from django.db.models.functions import Now

from agentflow.engine import sweep
from agentflow.engine.attempt import Attempt
from agentflow.engine.commands.batch import work_through_batches
from agentflow.engine.steps import Stepper
from agentflow.records.models import Worker


class InlineHost:
    def __init__(self) -> None:
        self.worker_id = Worker.objects.create(host="inline", pid=0).pk

    def may_continue(self) -> bool:
        return True

    def may_keep_connection(self) -> bool:
        return False

    def took(self, attempt: Attempt, seconds: float) -> None:
        """There is one thread, however long it takes."""

    def hold(self, attempt: Attempt | None) -> None:
        """Nothing else runs meanwhile, so there is no lease to renew."""

    def run(self) -> None:
        """Do all that is due."""
        while self.do_one():
            pass
        sweep.wipe_secrets()

    def do_one(self) -> bool:
        return bool(
            sweep.reclaim_lapsed()
            or sweep.spread_news()
            or sweep.fire_deadlines()
            or Stepper(self).run_one()
            or work_through_batches()
        )

    def die(self) -> None:
        Worker.objects.filter(pk=self.worker_id).update(gone_at=Now())
