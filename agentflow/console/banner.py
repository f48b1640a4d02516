"""The first thing that the task page says: what is happening, and why."""

from dataclasses import dataclass

from django.utils import timezone

from agentflow.records.models import Status, Task, Worker


@dataclass(frozen=True)
class Banner:
    headline: str
    explanation: str = ""


def banner_for(task: Task) -> Banner:
    match task.status:
        case Status.QUEUED:
            return _queued(task)
        case Status.RUNNING:
            return Banner(f"Running {task.action}", f"Attempt {task.attempt}." if task.attempt > 1 else "")
        case Status.WAITING:
            return Banner(f"Waiting in {task.state}")
        case Status.IN_DOUBT:
            return Banner("Stopped, so as not to repeat an effect", task.reason)
        case Status.FAILED if task.recoverable:
            return Banner("Failed, and can be retried", task.reason)
        case Status.FAILED:
            return Banner("Failed for good", f"{task.reason} The table allows no further retry.")
    return Banner(task.get_status_display(), task.reason)


def _queued(task: Task) -> Banner:
    if task.due_at and task.due_at > timezone.now():
        return Banner(f"Waiting to try {task.action} again", task.reason)
    workers = list(Worker.objects.alive())
    if not workers:
        return Banner("Queued", "No worker is running. Start one with `agentflow worker`.")
    if task.action and not any(task.action in worker.actions for worker in workers):
        return Banner("Queued", f"No running worker has the action {task.action}. Check AGENTFLOW_ACTIONS.")
    return Banner(f"About to run {task.action}")
