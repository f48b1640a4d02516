"""Taking the next due task under its row lock, and committing the intent of its next attempt."""

from django.db import transaction
from django.db.models.expressions import RawSQL

from agentflow.engine.execution.engine_errors import record_error
from agentflow.engine.execution.intents import Intents, Turn
from agentflow.engine.execution.runner import Runner
from agentflow.engine.state.locking import PreparedLock
from agentflow.engine.state.update import TaskUpdate
from agentflow.records import prepared
from agentflow.records.models import Pause, Task
from agentflow.records.outages import is_outage

_TASKS = Task._meta.db_table
_FIRST = (
    f"SELECT workflow_id, action, due_at FROM {_TASKS} WHERE due_at IS NOT NULL {{}} ORDER BY 1, 2, 3 LIMIT 1"
)
# A backlog is the due tasks of one workflow at one action. This reads one index entry for each, so the
# length of a backlog that is paused, at a limit or on another queue costs nothing. $1 lists the actions.
_BACKLOGS = f"""
    WITH RECURSIVE head AS (
        ({_FIRST.format("")})
        UNION ALL SELECT next.* FROM head,
        LATERAL ({_FIRST.format("AND (workflow_id, action) > (head.workflow_id, head.action)")}) AS next
    )
    SELECT * FROM head WHERE due_at <= statement_timestamp() AND action = ANY($1::text[])
    AND action NOT IN (SELECT action FROM {Pause._meta.db_table})
"""
_IN_BACKLOG = f"""
    SELECT id FROM {_TASKS}
    WHERE workflow_id = backlog.workflow_id AND action = backlog.action AND due_at <= statement_timestamp()
    ORDER BY due_at
"""
# Workflows take turns: $2 lists those that have had one, the latest last. Within one, the oldest goes first.
_NEXT = f"""
    SELECT task.id
    FROM ({_BACKLOGS} ORDER BY array_position($2::bigint[], workflow_id) NULLS FIRST, due_at) AS backlog,
    LATERAL ({_IN_BACKLOG} LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) AS task LIMIT 1
"""
_COUNTS = f"""
    SELECT action, count(*) FROM ({_BACKLOGS}) AS backlog, LATERAL ({_IN_BACKLOG} LIMIT $2::int) AS task
    GROUP BY action ORDER BY min(backlog.due_at)
"""
_next_due = PreparedLock(lambda: Task.objects.filter(pk=RawSQL(_NEXT, [])))


def due_counts(actions: list[str], most: int) -> dict[str, int]:
    """How many tasks are due at each action that is not paused. Each backlog counts up to `most`."""
    return dict(prepared.run(_COUNTS, [actions, most]))


def claim(runner: Runner) -> Turn | bool:
    """True if a task was due and has moved on with nothing to call, and False if none is due."""
    update: TaskUpdate | None = None
    runner.connect()
    actions = [action for action in ("", *runner.actions()) if action not in runner.full]
    try:
        with Intents(runner) as intents, transaction.atomic():
            if (update := _next_due.first(actions, runner.workflows)) is None:
                return False
            task, turn = update.task, intents.next(update)
            if update.write.pending:
                runner.workflows[:] = [
                    *(w for w in runner.workflows if w != task.workflow_id),
                    task.workflow_id,
                ]
            else:
                runner.full.add(task.action)
            update.commit()
            return turn or True
    except Exception as error:
        if update is None or is_outage(error):
            raise
        record_error(Task.objects.filter(pk=update.task.pk, due_at__isnull=False), error)
        return True
