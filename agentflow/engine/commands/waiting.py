"""Why a task that is ready for a worker has not started."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from agentflow.engine.effects.limits import room_for
from agentflow.engine.state.waking import queue_of
from agentflow.records.clock import database_now
from agentflow.records.models import Pause, Task, Worker

NO_WORKER = "No worker is running, so nothing moves. Start one with `agentflow worker`."


@dataclass(frozen=True)
class Wait:
    cause: Literal["pause", "no_worker", "backoff", "limit", "turn"]
    message: str
    until: datetime | None = None


def why_waiting(task: Task) -> Wait | None:
    """None for a task that is running, has ended, or waits for a person or an event."""
    if task.due_at is None:
        return None
    if pause := Pause.objects.filter(action=task.action).first():
        return Wait("pause", f"{pause.by} has paused {pause.action}: {pause.reason}")
    if why := why_no_worker(task.action, list(Worker.objects.answering())):
        return Wait("no_worker", why)
    if task.due_at > (now := database_now()):
        return Wait("backoff", "It waits a while before it tries again.", task.due_at)
    if task.action and not task.effect_id and not (room := room_for(task.action, now)).attempts:
        return Wait("limit", room.why, room.opens_at)
    return Wait("turn", f"It waits for a free process on the queue {queue_of(task.action)}.")


def why_no_worker(action: str, workers: Sequence[Worker]) -> str:
    """Nothing, if one of these can run the action. Any can take a step that has none."""
    if not workers:
        return NO_WORKER
    if serving := [worker for worker in workers if not action or action in worker.served]:
        first, can_run = serving[0], any(not worker.problem for worker in serving)
        return "" if can_run else f"The worker {first.pid} on {first.host} runs nothing. {first.problem}"
    if any(action in worker.actions for worker in workers):
        remedy = f"Start one with `agentflow worker --queues {queue_of(action)}`."
        return f"No worker serves the queue {queue_of(action)}, which {action} is on. {remedy}"
    return f"No running worker has the action {action}. Check AGENTFLOW_ACTIONS."
