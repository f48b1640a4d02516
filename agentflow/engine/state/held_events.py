"""Outside events that wait for their state, because they came early or a rewind has gone back past them."""

from agentflow.engine.state.write import Write
from agentflow.machine.runtime.snapshot import Next, Snapshot
from agentflow.records.models import OutsideEvent


def held(write: Write) -> list[OutsideEvent]:
    """In the order in which they came."""
    if not write.task.held:
        return []
    for stored in OutsideEvent.objects.filter(task_id=write.task.pk, is_held=True):
        write.track(stored)
    return sorted((each for each in write.rows(OutsideEvent) if each.is_held), key=lambda each: each.position)


def follow_rewind(write: Write, before: Snapshot, after: Snapshot) -> list[OutsideEvent]:
    """Hold again those that `after` has not received, and return them."""
    had, has = before.provenance.received, after.provenance.received
    if has is had or (len(has) == len(had) + 1 and has[:-1] == had and before.next != Next.RETRY):
        return []
    kept, undone = set(has), []
    for stored in OutsideEvent.objects.filter(task_id=write.task.pk, position__in=kept ^ set(had)):
        record, is_held = write.track(stored), stored.position not in kept
        write.task.held += is_held - record.is_held
        record.is_held = is_held
        undone += [record] * is_held
    return sorted(undone, key=lambda each: each.position)
