"""The threads of a worker process: those that run steps, one that sweeps, and one that keeps leases."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

import psycopg
from django.db import InterfaceError, OperationalError, connection

from agentflow.engine import duties, steps, sweep
from agentflow.engine.attempt import Attempt, lease_seconds
from agentflow.engine.commands import batch
from agentflow.engine.presence import Presence

# Most actions wait on a network, and hold no connection meanwhile.
DEFAULT_CONCURRENCY = 64
# Python runs one thread at a time, so while actions are over this quickly, more threads only get in the way.
QUICK_SECONDS, ENOUGH_FOR_QUICK = 0.02, 4
# After this, a thread that was expected back in a moment no longer is.
STUCK_SECONDS = 0.1
# The longest that a timer, an overrun or a lost wake-up goes unnoticed.
SWEEP_SECONDS = 0.25
LONGEST_BEAT_SECONDS = 5.0
WIPE_SECONDS = 600.0

logger = logging.getLogger(__name__)


@dataclass
class _Slot:
    attempt: Attempt | None = None
    since: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.since


class Runner:
    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self._changed = threading.Condition()
        # A thread cannot be killed, so one that overruns gives up its slot and is left to finish.
        self._slots: dict[threading.Thread, _Slot] = {}
        self._stragglers: set[threading.Thread] = set()
        # Actions whose last attempt here was quick, and whether there has been a wake-up since the last look.
        self._quick: set[str] = set()
        self._wanted, self._claims, self._claims_at_sweep = False, 0, 0
        self._stopping, self._stopped = False, threading.Event()
        with closing(connection):
            self._presence = Presence()
        self._presence.beat()
        self.worker_id = self._presence.worker_id
        self._keepers = [
            self._every(min(lease_seconds() / 3, LONGEST_BEAT_SECONDS), self._keep_leases),
            self._every(SWEEP_SECONDS, self._sweep),
            self._every(WIPE_SECONDS, sweep.wipe_secrets),
            self._every(batch.EVERY_SECONDS, batch.work_through_batches),
            *(self._every(seconds, duty) for duty, seconds in duties.registered.items()),
        ]

    def wake(self) -> None:
        """Have a thread look for work that is due: a new one, unless enough will be free in a moment."""
        with self._changed:
            self._wanted = True
            if sum(map(self._is_brisk, self._slots.values())) < ENOUGH_FOR_QUICK:
                self._add_thread()

    def _add_thread(self) -> None:
        with self._changed:
            if not self._stopping and len(self._slots) < self.concurrency:
                thread = threading.Thread(target=self._drain, name="agentflow-step", daemon=True)
                self._slots[thread] = _Slot()
                thread.start()

    def _is_brisk(self, slot: _Slot) -> bool:
        return slot.age < STUCK_SECONDS and (slot.attempt is None or slot.attempt.name in self._quick)

    def begin_no_more(self) -> None:
        self._stopping = True

    def stop(self) -> None:
        """Let the attempts in flight finish or overrun, and begin no others."""
        self.begin_no_more()
        with self._changed:
            self._changed.wait_for(lambda: not self._slots)
        self._stopped.set()
        for keeper in self._keepers:
            keeper.join()
        if not self._stragglers:
            self._presence.leave()

    def may_continue(self) -> bool:
        return not self._stopping and threading.current_thread() in self._slots

    def may_keep_connection(self) -> bool:
        with self._changed:
            slot = self._slots.get(threading.current_thread())
            return slot is not None and self._is_brisk(slot) and len(self._slots) <= 2 * ENOUGH_FOR_QUICK

    def took(self, attempt: Attempt, seconds: float) -> None:
        (self._quick.add if seconds < QUICK_SECONDS else self._quick.discard)(attempt.name)

    def hold(self, attempt: Attempt | None) -> None:
        with self._changed:
            thread = threading.current_thread()
            if attempt is None and thread not in self._slots:
                return
            slot = self._slots[thread] = _Slot(attempt)
            # There may be more work behind this, and this thread will be a while.
            if not self._is_brisk(slot):
                self.wake()

    def _drain(self) -> None:
        def run_all() -> None:
            while self.may_continue():
                self._wanted, self._claims = False, self._claims + 1
                if not steps.Stepper(self).run_one() and self._retire(unless_wanted=True):
                    return

        _survive(run_all)
        self._retire()

    def _retire(self, unless_wanted: bool = False) -> bool:
        with self._changed:
            if unless_wanted and self._wanted:
                return False
            self._slots.pop(threading.current_thread(), None)
            self._stragglers.discard(threading.current_thread())
            self._changed.notify_all()
            return True

    def _in_flight(self) -> list[tuple[threading.Thread, Attempt, _Slot]]:
        with self._changed:
            return [(thread, slot.attempt, slot) for thread, slot in self._slots.items() if slot.attempt]

    def _keep_leases(self) -> None:
        if leases := {attempt.task_id: attempt.token for _, attempt, _ in self._in_flight()}:
            self._presence.renew(leases)
        self._presence.beat()
        self._presence.notice_departures()

    def _sweep(self) -> None:
        for thread, attempt, slot in self._in_flight():
            if slot.age > SWEEP_SECONDS:
                self._quick.discard(attempt.name)
            if slot.age > attempt.action.timeout:
                # If the fence finds the task locked, the lease lapses instead, as it is no longer renewed.
                sweep.fence_overrun(attempt)
                with self._changed:
                    if self._slots.get(thread) is slot:
                        del self._slots[thread]
                        self._stragglers.add(thread)
                        self._changed.notify_all()
        if sweep.has_work():
            sweep.reclaim_lapsed()
            sweep.spread_news()
            sweep.fire_deadlines()
        if steps.is_any_due():
            # Long runs of quick steps must not keep other tasks waiting.
            (self.wake if self._claims != self._claims_at_sweep else self._add_thread)()
        self._claims_at_sweep = self._claims

    def _every(self, seconds: float, duty: Callable[[], object]) -> threading.Thread:
        def repeat() -> None:
            # After a failure, a second: sooner than the next beat, and without flooding the log.
            while not self._stopped.wait(seconds if _survive(duty) else 1.0):
                pass

        thread = threading.Thread(target=repeat, name=f"agentflow-{duty.__name__}", daemon=True)
        thread.start()
        return thread


def _survive(duty: Callable[[], object]) -> bool:
    try:
        with closing(connection):
            duty()
    except (OperationalError, InterfaceError, psycopg.OperationalError) as error:
        logger.warning("The database is not answering: %s", error)
    except BaseException:
        logger.exception("A worker thread failed.")
    else:
        return True
    return False
