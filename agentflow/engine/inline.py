"""Running steps in the caller's own thread, for tests and the demo's samples."""

from contextlib import AbstractContextManager, nullcontext
from uuid import UUID

from django.db.models.functions import Now

from agentflow.engine import claiming, steps, sweep
from agentflow.engine.attempt import Attempt
from agentflow.engine.commands.batch import work_through_batches
from agentflow.engine.countdown import Countdown
from agentflow.engine.statement import Statement, execute
from agentflow.records.models import Worker


class InlineHost:
    def __init__(self) -> None:
        self.worker_id = Worker.objects.create(host="inline", pid=0).pk

    def may_begin(self, action: str) -> bool:
        return True

    def hold(self, attempt: Attempt) -> None:
        """Nothing else runs meanwhile, so there is no lease to renew."""

    def lending(self, countdown: Countdown) -> AbstractContextManager[None]:
        return nullcontext()

    def write(self, statement: Statement) -> set[UUID]:
        return execute(statement)

    def run_one(self) -> bool:
        """Run the task that has been due longest until it has to wait. False if none is due."""
        claims = claiming.claim_together(self.worker_id, claiming.Room())
        for turn in (
            *claims.turns,
            *(claiming.claim_alone(self.worker_id, each.pk) for each in claims.apart),
        ):
            steps.run(self, turn)
        return bool(claims.found)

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
            or self.run_one()
            or work_through_batches()
        )

    def die(self) -> None:
        Worker.objects.filter(pk=self.worker_id).update(gone_at=Now())
