"""A worker process: the crew that runs steps, a thread that sweeps, one that keeps leases, and the duties."""

import threading
from collections.abc import Callable
from contextlib import closing

from django.db import connection

from agentflow.engine import duties, sweep, waking
from agentflow.engine.attempt import lease_seconds
from agentflow.engine.commands import batch
from agentflow.engine.crew import Crew
from agentflow.engine.pools import Pools
from agentflow.engine.presence import Presence
from agentflow.engine.surviving import survive

# Most actions wait on a network, and hold no connection meanwhile.
DEFAULT_CONCURRENCY = 64
# The longest that a timer, an overrun or a lost wake-up goes unnoticed.
SWEEP_SECONDS = 0.25
LONGEST_BEAT_SECONDS = 5.0
WIPE_SECONDS = 600.0


class Runner:
    def __init__(self, concurrency: int) -> None:
        self._stopped = threading.Event()
        with closing(connection):
            self._presence = Presence()
        self._presence.beat()
        self._pools = Pools()
        self._crew = Crew(self._presence.worker_id, concurrency, self._pools)
        self.wake = self._crew.wake
        waking.in_this_process.append(self.wake)
        self._keepers = [
            self._every(min(lease_seconds() / 3, LONGEST_BEAT_SECONDS), self._keep_leases),
            self._every(SWEEP_SECONDS, self._sweep),
            self._every(WIPE_SECONDS, sweep.wipe_secrets),
            self._every(batch.EVERY_SECONDS, batch.work_through_batches),
            *(self._every(seconds, duty) for duty, seconds in duties.registered.items()),
        ]

    def begin_no_more(self) -> None:
        self._crew.is_stopping = True

    def stop(self) -> None:
        """Let the attempts in flight finish or overrun, and begin no others."""
        waking.in_this_process.remove(self.wake)
        all_finished = self._crew.stop()
        self._stopped.set()
        for keeper in self._keepers:
            keeper.join()
        if all_finished:
            self._presence.leave()

    def _keep_leases(self) -> None:
        if leases := {attempt.task_id: attempt.token for _, attempt in self._crew.in_flight()}:
            self._presence.renew(leases)
        self._presence.beat()
        self._presence.notice_departures()

    def _sweep(self) -> None:
        for place, attempt in self._crew.in_flight():
            if attempt.countdown.left < 0:
                # If the fence finds the task locked, the lease lapses instead, as it is no longer renewed.
                sweep.fence_overrun(attempt)
                self._crew.give_up(place, attempt)
        self._crew.notice_starving()
        if sweep.has_work():
            sweep.reclaim_lapsed()
            sweep.spread_news()
            sweep.fire_deadlines()
        self.wake()

    def _every(self, seconds: float, duty: Callable[[], object]) -> threading.Thread:
        def repeat() -> None:
            # After a failure, a second: sooner than the next beat, and without flooding the log.
            while not self._stopped.wait(seconds if survive(duty) else 1.0):
                pass

        return self._pools.start_thread(duty.__name__, repeat)
