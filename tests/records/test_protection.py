from itertools import permutations

import pgtrigger
import pytest
from django.db import DatabaseError, connection, transaction
from django.utils import timezone
from django_fsm import TransitionNotAllowed

from agentflow.records.models import (
    AuditEntry,
    Checkpoint,
    Effect,
    Grant,
    Span,
    StoredFile,
    Task,
    WorkflowVersion,
)
from agentflow.records.models.task import LIFECYCLE, Status
from approvals.models import ApprovalRequest, Decision
from tests.support.tables import publish


@pytest.mark.parametrize(
    "model", [Checkpoint, AuditEntry, Span, WorkflowVersion, StoredFile, Grant, Decision]
)
def test_postgresql_keeps_history_append_only(task, model):
    table, key, count = model._meta.db_table, model._meta.pk.column, model.objects.count()
    for sql in (f"UPDATE {table} SET {key} = {key}", f"DELETE FROM {table}", f"TRUNCATE {table} CASCADE"):
        with pytest.raises(DatabaseError, match="pgtrigger: Cannot"), connection.cursor() as cursor:
            cursor.execute(sql)
    assert model.objects.count() == count > 0


@pytest.mark.parametrize(
    ("model", "illegal"), [(Task, "compensated"), (Effect, "started"), (ApprovalRequest, "open")]
)
def test_a_status_is_protected_in_python_and_in_postgresql(task, model, illegal):
    row = model.objects.get()
    row.refresh_from_db()
    with pytest.raises(AttributeError):
        row.status = illegal
    with pytest.raises(DatabaseError, match="pgtrigger"):
        model.objects.update(status=illegal)


def test_an_illegal_transition_is_refused_in_memory(task):
    with pytest.raises(TransitionNotAllowed):
        task.finish_compensation()


def test_protection_outlasts_a_refresh_that_fails(task):
    with pytest.raises(Task.DoesNotExist):
        Task().refresh_from_db()
    with pytest.raises(AttributeError):
        task.status = "completed"


def test_a_task_that_failed_for_good_cannot_be_resumed_even_by_sql(task):
    Task.objects.update(status="failed", ended_at=timezone.now())
    for change in ({"status": "queued"}, {"ended_at": None}, {"recoverable": True}, {"state": "INIT"}):
        with pytest.raises(DatabaseError, match="pgtrigger"):
            Task.objects.update(**change)


def test_a_tasks_version_and_an_effects_intent_cannot_be_changed(task):
    with pytest.raises(DatabaseError, match="pgtrigger"):
        Task.objects.update(version=publish("INIT | task_received | | | @completed"))
    with pytest.raises(DatabaseError, match="pgtrigger"):
        Effect.objects.update(arguments={})


def test_postgresql_allows_exactly_the_moves_of_a_tasks_lifecycle(task):
    def is_allowed(old, new):
        with transaction.atomic(), connection.cursor() as cursor:
            with pgtrigger.ignore("agentflow.Task:lifecycle"):
                Task.objects.update(status=old)
            try:
                cursor.execute("UPDATE agentflow_task SET status = %s", [new])
            except DatabaseError:
                return False
            finally:
                transaction.set_rollback(True)
        return True

    pairs = list(permutations([*Status.values, "queue", "queued|running"], 2))
    assert [pair for pair in pairs if is_allowed(*pair)] == [
        (a, b) for a, b in pairs if a in LIFECYCLE.get(b, ())
    ]
