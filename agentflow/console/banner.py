"""The first thing that the task page says: what happened, why, and the next safe step."""

from dataclasses import dataclass

from agentflow.engine import Wait
from agentflow.machine import events
from agentflow.machine.runtime.snapshot import Next, Snapshot
from agentflow.records.models import Goal, Status, Task

_ADVICE = {
    events.ERROR: "Mend the cause, and retry. Effects that are done are kept, not repeated.",
    events.TIMEOUT: "Retry once the cause is gone. Effects that are done are kept, not repeated.",
    events.REJECT: "Retrying asks the same again. For a new draft, go further back; to drop it, cancel.",
    events.BUDGET_EXCEEDED: "No retry restores the budget. Cancel or compensate, and start a task with more.",
    events.APPROVAL_REQUIRED: "Nothing unapproved has run. Retry to have the present values approved.",
    "event_refused": "Retry, and have the event sent again with only the data that the state takes.",
    "outdated_table": "Cancel it, publish the table again, and run it again.",
    "effect_conflict": "Retry with the arguments corrected, or keep or redo an effect that is its own.",
    "bad_result": "The effect has happened. Retry, keeping it, with its result as a correction.",
    "context_too_large": "Retry with the context's biggest keys emptied. Effects that are done are kept.",
    "secret_unavailable": "Restore the secret key, or retry with the secret as a correction.",
}
# For these, the table's own retry is the obvious thing to do.
_PLAIN_RETRY = (events.ERROR, events.TIMEOUT, events.REJECT, events.APPROVAL_REQUIRED)


@dataclass(frozen=True)
class Banner:
    headline: str
    why: str = ""
    advice: str = ""
    # The command that the advice is about.
    command: str = ""


def banner_for(task: Task, snapshot: Snapshot, wait: Wait | None) -> Banner:
    obstacle = wait.message if wait and wait.cause in ("pause", "no_worker", "limit") else ""
    match task.status:
        case _ if task.pruned_at:
            pass
        case Status.QUEUED | Status.RUNNING if task.goal:
            last = "each of its children" if task.child_count else "its last effect"
            return Banner(f"To be cancelled once {task.action or last} is settled", obstacle)
        case Status.QUEUED if wait and wait.cause == "limit":
            return Banner("Queued, behind a limit", obstacle, "It starts by itself when there is room.")
        case Status.QUEUED if obstacle:
            return Banner("Queued, and held up", obstacle, "It goes on by itself once that is mended.")
        case Status.QUEUED if task.cause and task.attempt:
            return Banner(f"Waiting to try {task.action} again", task.reason, "There is nothing to do yet.")
        case Status.QUEUED:
            why = task.reason if task.cause == "shared_key" else wait.message if wait else ""
            return Banner(f"About to run {task.action or 'its children'}", why)
        case Status.RUNNING:
            return Banner(f"Running {task.action}", f"Attempt {task.attempt}." if task.attempt > 1 else "")
        case Status.WAITING:
            return _waiting(task, snapshot)
        case Status.IN_DOUBT:
            advice = "Ask the provider whether it happened, and record the answer."
            if task.due_at or task.lease_token:
                advice = "Its check is being asked and may settle it. If you know already, record the answer."
            advice += " The task is cancelled once that is settled." if task.goal == Goal.CANCEL else ""
            return Banner(
                "Stopped, so as not to repeat an effect",
                f"{task.reason} {obstacle}".strip(),
                advice,
                "resolve",
            )
        case Status.FAILED if task.recoverable:
            advice = _ADVICE.get(task.cause, "Retry with a correction to the context.")
            command = (
                "plain_retry"
                if task.cause in _PLAIN_RETRY
                else "cancel"
                if task.cause in (events.BUDGET_EXCEEDED, "outdated_table")
                else "retry"
            )
            return Banner(f"Failed in {task.failed_in}, and can be retried", task.reason, advice, command)
        case Status.FAILED:
            advice = "Compensate to undo what it did. It can then be run again as a new thread."
            return Banner(f"Failed for good in {task.failed_in}", task.reason, advice, "compensate")
        case Status.COMPENSATING:
            return Banner(f"Undoing {task.action or 'its effects'}", obstacle or task.reason)
        case Status.COMPENSATION_FAILED:
            advice = "Mend the cause, and compensate again. It goes on from the undo that failed."
            return Banner("An undo failed, so some effects still stand", task.reason, advice, "compensate")
    return Banner(task.get_status_display(), task.reason)


def recoverability(task: Task, snapshot: Snapshot) -> str:
    """Whether an operator can resume a task that has stopped, and why."""
    table, rows = task.program.table, [row for _, row in task.program.rows(task.state, events.RETRY)]
    used = f"Operators' retries so far: {snapshot.operator_retries}."
    if task.recoverable:
        allows = (
            f"a retry row of {task.state} holds" if rows else f"the table allows {table.max_retries} retries"
        )
        return f"Recoverable, because {allows}. {used}"
    if task.status != Status.FAILED:
        return "Not recoverable: a task that has ended never resumes." if task.is_terminal else ""
    if snapshot.sequence >= table.max_steps:
        return f"Not recoverable: it has reached the table's limit of {table.max_steps} steps."
    if rows and all(row.guard for row in rows):
        guards = "; ".join(row.guard for row in rows)
        return f"Not recoverable: no retry row of {task.state} holds ({guards}). {used}"
    if snapshot.operator_retries >= table.max_retries:
        return f"Not recoverable: the table allows {table.max_retries} retries. {used}"
    return "Not recoverable: its table ends it here with @failed."


def _waiting(task: Task, snapshot: Snapshot) -> Banner:
    if snapshot.next == Next.CHILDREN:
        return Banner(
            "Waiting for its children", "It goes on once each has ended. One that can be retried has not."
        )
    if snapshot.next != Next.WAIT:
        return Banner("Waiting for approval" if snapshot.next == Next.GATE else "Waiting for an answer")
    awaited = [name for name in task.program.events_in(task.state) if name != events.TIMEOUT]
    return Banner(
        "Waiting for an outside event",
        f"It goes on when it is sent {' or '.join(awaited)}." if awaited else "",
    )
