"""The threads that run steps. One claims due tasks while there is room, and hands each to another."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from uuid import UUID

from agentflow.engine import claiming, steps
from agentflow.engine.attempt import Attempt
from agentflow.engine.claiming import Claims, Room, holds_connection
from agentflow.engine.pools import Pools
from agentflow.engine.scribe import Scribe
from agentflow.engine.surviving import survive

# Enough to share the cost of a commit, and few enough to leave work for other workers.
CLAIM_AT_ONCE = 16
# Each holds a connection throughout. The rest stay queued, so that any worker can take them.
DATABASE_ACTIONS_AT_ONCE = 10
# So do more tasks of an action that has waited this long for a connection.
STARVED_SECONDS = 0.5


class Place:
    """One task's stay on a thread, and the `Host` of its steps."""

    def __init__(self, crew: "Crew", action: str) -> None:
        self.crew, self.worker_id = crew, crew.worker_id
        self.write, self.lending = crew.scribe.write, crew.pools.lending
        self.held: Attempt | None = None
        self.holds_connection = holds_connection(action)
        # A thread cannot be killed, so one that overruns gives up its place and is left to finish.
        self.is_given_up = False

    def may_begin(self, action: str) -> bool:
        with self.crew.changed:
            needs_one = holds_connection(action)
            if needs_one and not self.holds_connection and self.crew.spare_connections() <= 0:
                return False
            if action in self.crew.starved:
                return False
            self.holds_connection |= needs_one
            return not (self.crew.is_stopping or self.is_given_up)

    def hold(self, attempt: Attempt) -> None:
        with self.crew.changed:
            self.held, self.is_given_up = attempt, False
            if self.holds_connection and not attempt.in_transaction:
                self.crew.wake()
            self.holds_connection = attempt.in_transaction


class Crew:
    def __init__(self, worker_id: int, concurrency: int, pools: Pools) -> None:
        self.worker_id, self.concurrency = worker_id, concurrency
        self.pools, self.scribe = pools, Scribe(pools)
        self.changed, self.is_stopping = threading.Condition(), False
        self._places: set[Place] = set()
        self._threads, self._jobs = 0, SimpleQueue[tuple[Place, Callable[[Place], None]]]()
        # Handed to a thread that is still to claim them.
        self._apart: set[UUID] = set()
        # Connections that the claim under way may give out.
        self._reserved = 0
        self.starved = frozenset[str]()
        self._woken, self._is_any_due = threading.Event(), False
        self._expected: UUID | None = None
        self._claimer = pools.start_thread("claim", self._keep_claiming)

    def wake(self, expected: UUID | None = None) -> None:
        """`expected` is a task that a command is about to make due."""
        with self.changed:
            self._is_any_due |= expected is None
            self._expected = expected or self._expected
            self._woken.set()

    def in_flight(self) -> list[tuple[Place, Attempt]]:
        with self.changed:
            return [(place, place.held) for place in self._taken() if place.held]

    def spare_connections(self) -> int:
        held = sum(place.holds_connection for place in self._taken())
        return DATABASE_ACTIONS_AT_ONCE - held - self._reserved

    def notice_starving(self) -> None:
        attempts = [attempt for _, attempt in self.in_flight()]
        self.starved = frozenset(a.action.name for a in attempts if a.countdown.stopped_for > STARVED_SECONDS)

    def give_up(self, place: Place, attempt: Attempt) -> None:
        with self.changed:
            place.is_given_up = place.held is attempt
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
        def until_trouble() -> None:
            # It keeps its connection meanwhile, for the sake of the time from a wake-up to a step.
            while wanted := self._wait_for_work_and_room():
                self._claim(*wanted)

        while not self.is_stopping:
            survive(until_trouble)

    def _wait_for_work_and_room(self) -> tuple[Room, UUID | None] | None:
        self._reserved = 0
        self._woken.wait()
        with self.changed:
            self.changed.wait_for(lambda: self.is_stopping or len(self._taken()) < self.concurrency)
            tasks = min(self.concurrency - len(self._taken()), CLAIM_AT_ONCE)
            self._reserved = max(self.spare_connections(), 0)
            room = Room(tasks, self._reserved, list(self._apart), self.starved)
            # A notice is only a short cut, so it gives way to tasks that are due already.
            expected = None if self._is_any_due or self._expected in room.but else self._expected
            self._expected, self._is_any_due = None, False
            self._woken.clear()
            return None if self.is_stopping else (room, expected)

    def _claim(self, room: Room, expected: UUID | None) -> None:
        # First, so that no intent commits for which there then turns out to be no thread.
        while self._threads < len(self._places) + room.tasks:
            self.pools.start_thread("step", self._work)
            self._threads += 1
        if expected:
            self._hand_out(claiming.claim_once_unlocked(self.worker_id, expected, room))
        else:
            self._hand_out(claims := claiming.claim_together(self.worker_id, room))
            if claims.found == room.tasks:
                self.wake()

    def _hand_out(self, claims: Claims) -> None:
        jobs = [(turn[0].task.action, partial(steps.run, turn=turn)) for turn in claims.turns]
        jobs += [(task.action, partial(self._claim_and_run, task.pk)) for task in claims.apart]
        with self.changed:
            self._apart |= {task.pk for task in claims.apart}
            for action, job in jobs:
                self._places.add(place := Place(self, action))
                self._jobs.put((place, job))

    def _claim_and_run(self, task_id: UUID, place: Place) -> None:
        try:
            turn = None if self.is_stopping else claiming.claim_alone(self.worker_id, task_id)
        finally:
            with self.changed:
                self._apart.remove(task_id)
        self.wake()
        steps.run(place, turn)

    def _work(self) -> None:
        while True:
            self._do(*self._jobs.get())

    def _do(self, place: Place, job: Callable[[Place], None]) -> None:
        survive(partial(job, place))
        with self.changed:
            self._places.remove(place)
            self.changed.notify_all()
        if place.holds_connection:
            self.wake()
