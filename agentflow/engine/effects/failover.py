"""A database that has gone back in time may have forgotten a payment, and a worker would make it again."""

import logging
from typing import Any
from weakref import WeakSet

from django.conf import settings
from django.db import connection, transaction
from django.db.models.functions import Now

from agentflow.engine.state import gates
from agentflow.records import audit, prepared
from agentflow.records.models import Installation, Pause, Task, Workflow
from agentflow.records.models.workflow import program_of

WHY = (
    "The database was restored, or a replica took over, so it may not know all that this action has done. "
    "Check its unfinished tasks against the provider before you resume it."
)

logger = logging.getLogger(__name__)

# A session stays with one server, so each is checked once.
_checked: WeakSet[Any] = WeakSet()


def check_timeline() -> None:
    """Call it before starting an effect. It pauses effects if the server is not the one last seen."""
    connection.ensure_connection()
    if (session := connection.connection) in _checked:
        return
    if (now := current_timeline()) != Installation.current().timeline:
        with transaction.atomic():
            row, _ = Installation.objects.select_for_update().get_or_create(pk=1)
            # A part that either lacks is not compared.
            if any(old != new for old, new in zip(row.timeline.split(), now.split(), strict=False)):
                logger.error("%s Paused: %s.", WHY, ", ".join(pause_effects("failover")) or "nothing")
            Installation.objects.update(timeline=now)
    transaction.on_commit(lambda: _checked.add(session))


def current_timeline() -> str:
    """A restored dump has a new system identifier. A promotion or a recovery starts a new timeline."""
    parts = ["system_identifier"]
    if not getattr(settings, "AGENTFLOW_SYNCHRONOUS_REPLICATION", False):
        parts.append("left(pg_walfile_name(pg_current_wal_lsn()), 8)")
    return str(prepared.run(f"SELECT concat_ws(' ', {', '.join(parts)}) FROM pg_control_system()")[0][0])


def pause_effects(by: str) -> list[str]:
    """A database effect went back in time with its task. Any other may have happened since."""
    versions = {
        *Workflow.objects.exclude(current=None).values_list("current", flat=True),
        *Task.objects.filter(pruned_at=None).values_list("version", flat=True).distinct(),
    }
    described = (item for version in versions for item in program_of(version).actions.items())
    names = sorted({name for name, action in described if action["effect"] in ("external", "idempotent")})
    names += gates.registered().outside_effects()
    Pause.objects.bulk_create(
        [Pause(name, by, WHY, Now()) for name in names],
        update_conflicts=True,
        unique_fields=["action"],
        update_fields=["by", "reason", "at"],
    )
    audit.record_system(None, by, "paused", actions=names)
    return names
