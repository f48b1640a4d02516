"""The first thing that the task page says: what is happening, and why."""

from dataclasses import dataclass

from agentflow.records.models import Pause, Status, Task, Worker


@dataclass(frozen=True)
class Banner:
    headline: str
    explanation: str = ""


def banner_for(task: Task) -> Banner:
    match task.status:
        case Status.QUEUED | Status.RUNNING if task.goal:
            return Banner(
                f"To be cancelled once {task.action or 'its last effect'} is settled", _obstacle(task)
            )
        case Status.QUEUED:
            return _queued(task)
        case Status.COMPENSATING:
            return Banner(f"Undoing {task.action or 'its effects'}", _obstacle(task) or task.reason)
        case Status.COMPENSATION_FAILED:
            return Banner("An undo failed. Compensating again goes on from there", task.reason)
        case Status.RUNNING:
            return Banner(f"Running {task.action}", f"Attempt {task.attempt}." if task.attempt > 1 else "")
        case Status.WAITING:
            return Banner(f"Waiting in {task.state}")
        case Status.IN_DOUBT:
            return Banner("Stopped, so as not to repeat an effect", task.reason)
        case Status.FAILED if task.recoverable:
            return Banner("Failed, and can be retried", task.reason)
        case Status.FAILED:
            return Banner("Failed, and its table allows no further retry", task.reason)
    return Banner(task.get_status_display(), task.reason)


def _queued(task: Task) -> Banner:
    if obstacle := _obstacle(task):
        return Banner("Queued", obstacle)
    if task.cause:
        return Banner(f"Waiting to try {task.action} again", task.reason)
    return Banner(f"About to run {task.action}")


def _obstacle(task: Task) -> str:
    """Why no worker will take a task that is due."""
    if task.due_at is None:
        return ""
    if pause := Pause.objects.filter(action=task.action).first():
        return f"{pause.by} has paused {task.action}: {pause.reason}"
    workers = list(Worker.objects.alive())
    if not workers:
        return "No worker is running. Start one with `agentflow worker`."
    if task.action and not any(task.action in worker.actions for worker in workers):
        return f"No running worker has the action {task.action}. Check AGENTFLOW_ACTIONS."
    return ""
