"""The threads that run steps. One claims due tasks while there is room, and hands each to another."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from uuid import UUID

from agentflow.engine import claiming, steps
from agentflow.engine.attempt import Attempt
from agentflow.engine.scribe import Scribe
from agentflow.engine.surviving import survive

# Enough to share the cost of a commit, and few enough to leave work for other workers.
CLAIM_AT_ONCE = 16
# A `database` action holds a connection throughout. Half of the pool stays free for deadlines and mail.
TRANSACTIONS_AT_ONCE = 10


@dataclass(frozen=True)
class Held:
    attempt: Attempt
    since: float = field(default_factory=time.monotonic)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self.since > self.attempt.action.timeout


class Place:
    """One task's stay on a thread, and the `Host` of its steps."""

    def __init__(self, crew: "Crew") -> None:
        self.crew, self.worker_id, self.write = crew, crew.worker_id, crew.scribe.write
        self.held: Held | None = None
        # A thread cannot be killed, so one that overruns gives up its place and is left to finish.
        self.is_given_up = False
        self._has_transaction = False

    def may_continue(self) -> bool:
        return not (self.crew.is_stopping or self.is_given_up)

    def hold(self, attempt: Attempt) -> None:
        if not attempt.in_transaction:
            self.free_transaction()
        elif not self._has_transaction:
            # It stays leased while it waits its turn, and its timeout is still to start.
            self.held, self.is_given_up = Held(attempt, since=math.inf), False
            self._has_transaction = self.crew.transactions.acquire()
        with self.crew.changed:
            self.held, self.is_given_up = Held(attempt), False

    def free_transaction(self) -> None:
        with self.crew.changed:
            if self._has_transaction:
                self._has_transaction = False
                self.crew.transactions.release()


class Crew:
    def __init__(self, worker_id: int, concurrency: int) -> None:
        self.worker_id, self.concurrency, self.scribe = worker_id, concurrency, Scribe()
        self.changed, self.is_stopping = threading.Condition(), False
        self.transactions = threading.Semaphore(TRANSACTIONS_AT_ONCE)
        self._places: set[Place] = set()
        self._threads, self._jobs = 0, SimpleQueue[tuple[Place, Callable[[Place], None]]]()
        # Handed to a thread that is still to claim them.
        self._apart: set[UUID] = set()
        self._woken, self._is_any_due = threading.Event(), False
        self._expected: UUID | None = None
        self._claimer = threading.Thread(target=self._keep_claiming, name="agentflow-claim", daemon=True)
        self._claimer.start()

    def wake(self, expected: UUID | None = None) -> None:
        """`expected` is a task that a command is about to make due."""
        with self.changed:
            self._is_any_due |= expected is None
            self._expected = expected or self._expected
            self._woken.set()

    def in_flight(self) -> list[tuple[Place, Held]]:
        with self.changed:
            return [(place, place.held) for place in self._taken() if place.held]

    def give_up(self, place: Place, held: Held) -> None:
        with self.changed:
            if place.held is held:
                place.is_given_up = True
                place.free_transaction()
                self.changed.notify_all()

    def stop(self) -> bool:
        """Let the attempts in flight finish or overrun. Returns whether all of them finished."""
        with self.changed:
            self.is_stopping = True
            self.changed.notify_all()
        self.wake()
        self._claimer.join()
        with self.changed:
            self.changed.wait_for(lambda: not self._taken())
            return not self._places

    def _taken(self) -> list[Place]:
        return [place for place in self._places if not place.is_given_up]

    def _keep_claiming(self) -> None:
        while not self.is_stopping:
            survive(self._claim_when_woken)

    def _claim_when_woken(self) -> None:
        """It keeps its connection, for the sake of the time from a wake-up to a step."""
        while self._woken.wait():
            with self.changed:
                self.changed.wait_for(lambda: self.is_stopping or len(self._taken()) < self.concurrency)
                if self.is_stopping:
                    return
                room, apart = min(self.concurrency - len(self._taken()), CLAIM_AT_ONCE), list(self._apart)
                # A notice is only a short cut, so it gives way to tasks that are due already.
                expected = None if self._is_any_due or self._expected in apart else self._expected
                self._expected, self._is_any_due = None, False
                self._woken.clear()
            if expected:
                claims = claiming.claim_once_unlocked(self.worker_id, expected)
            else:
                claims = claiming.claim_together(self.worker_id, room, but=apart)
            for turn in claims.turns:
                self._hand_out(partial(steps.run, turn=turn))
            for task_id in claims.apart:
                with self.changed:
                    self._apart.add(task_id)
                self._hand_out(partial(self._claim_and_run, task_id))
            if claims.found == room and not expected:
                self.wake()

    def _claim_and_run(self, task_id: UUID, place: Place) -> None:
        try:
            turn = claiming.claim_alone(self.worker_id, task_id) if place.may_continue() else None
        finally:
            with self.changed:
                self._apart.remove(task_id)
        self.wake()
        steps.run(place, turn)

    def _hand_out(self, job: Callable[[Place], None]) -> None:
        with self.changed:
            self._places.add(place := Place(self))
            self._jobs.put((place, job))
            if self._threads < len(self._places):
                threading.Thread(target=self._work, name="agentflow-step", daemon=True).start()
                self._threads += 1

    def _work(self) -> None:
        while True:
            self._do(*self._jobs.get())

    def _do(self, place: Place, job: Callable[[Place], None]) -> None:
        survive(partial(job, place))
        place.free_transaction()
        with self.changed:
            self._places.remove(place)
            self.changed.notify_all()
