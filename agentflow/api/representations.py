"""Records as the API shows them."""

from dataclasses import asdict
from decimal import Decimal

from agentflow.engine import batch_progress, limits_of, queue_of, why_waiting
from agentflow.machine.data.values import Data
from agentflow.records import checkpoints
from agentflow.records.models import (
    AuditEntry,
    Batch,
    BatchItem,
    Checkpoint,
    Effect,
    OutsideSpan,
    Pause,
    Span,
    StoreItem,
    StoreWrite,
    Task,
)
from approvals.models import ApprovalRequest
from approvals.requests import open_request


def task_summary(task: Task) -> Data:
    return _pick(task, "thread_id status state sequence recoverable created_at updated_at pruned_at") | {
        "workflow": task.workflow.name,
        "version": task.version.number,
        "cause": task.cause or None,
        "failed_in": task.failed_in or None,
        "reason": f"{task.cause}: {task.reason}" if task.cause else None,
        "budget": _number(task.budget),
        "spent": _number(task.spent),
    }


def task(task: Task) -> Data:
    request = open_request(task)
    return task_summary(task) | {
        "context": checkpoints.current(task).context,
        "rerun_of": task.rerun_of and task.rerun_of.thread_id,
        "parent": task.parent and task.parent.thread_id,
        "queued_because": (wait := why_waiting(task)) and asdict(wait),
        "approval": request and _pick(request, "id digest subject"),
    }


def checkpoint(row: Checkpoint) -> Data:
    return _pick(row, "sequence state event next at format prev_hash hash") | {"delta": row.changes}


def effect(row: Effect) -> Data:
    names = "id key status kind run attempts arguments result schema_hash started_at settled_at"
    links = {"action": row.name, "grant": row.grant_id, "undoes": row.undoes_id}
    return _pick(row, names) | links | {"cost": _number(row.cost), "flag": row.flag or None}


def audit_entry(row: AuditEntry) -> Data:
    return _pick(row, "sequence actor action result trace_id at prev_hash hash") | {"detail": row.details}


def span(row: Span) -> Data:
    return _pick(row, "id trace_id parent_id name started_at ended_at failed attributes")


def outside_span(row: OutsideSpan) -> Data:
    ids = {"id": row.ref, "trace_id": row.trace_ref, "parent_id": row.parent_ref or None}
    return ids | _pick(row, "name started_at ended_at failed attributes")


def store_item(row: StoreItem) -> Data:
    return _pick(row, "namespace key value updated_by updated_at")


def store_write(row: StoreWrite) -> Data:
    return _pick(row, "by at is_deletion was_present value_before")


def action(name: str, pause: Pause | None) -> Data:
    return {"name": name, "queue": queue_of(name), "paused": pause and _pick(pause, "by reason at")} | asdict(
        limits_of(name)
    )


def batch(row: Batch) -> Data:
    counts = batch_progress(row)
    status = "preview" if row.started_at is None else "running" if counts["pending"] else "finished"
    return _pick(row, "id command reason started_at") | {"status": status, "counts": counts}


def batch_item(row: BatchItem) -> Data:
    return {"thread_id": row.task.thread_id} | _pick(row, "status message")


def approval(row: ApprovalRequest) -> Data:
    return _pick(row, "id status title gate digest subject offered groups quorum created_at deadline") | {
        "thread_id": row.task.thread_id,
        "decisions": [
            {"by": vote.by.get_username(), "delegate": vote.delegate and vote.delegate.get_username()}
            | _pick(vote, "decision comment edits answer by_link digest at")
            for vote in row.decisions.all()
        ],
    }


def _pick(row: object, names: str) -> Data:
    return {name: getattr(row, name) for name in names.split()}


def _number(amount: Decimal | None) -> float | None:
    return None if amount is None else float(amount)
