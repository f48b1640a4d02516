import uuid
from decimal import Decimal

import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.datetime
import django_fsm
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import agentflow.records.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sequence", models.IntegerField()),
                ("actor", models.TextField()),
                ("action", models.CharField(max_length=100)),
                ("result", models.CharField(max_length=100)),
                ("detail", models.TextField()),
                ("trace_id", models.UUIDField(null=True)),
                ("at", models.DateTimeField()),
                ("prev_hash", agentflow.records.fields.Hash()),
                ("hash", agentflow.records.fields.Hash()),
            ],
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sequence", models.IntegerField()),
                ("state", models.CharField(max_length=100)),
                ("event", models.CharField(max_length=100)),
                ("next", models.CharField(max_length=20)),
                ("delta", models.TextField()),
                ("at", models.DateTimeField()),
                ("format", models.SmallIntegerField(default=1)),
                ("prev_hash", agentflow.records.fields.Hash()),
                ("hash", agentflow.records.fields.Hash()),
            ],
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("salt", models.UUIDField(default=uuid.uuid4)),
                ("revision", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="FileSave",
            fields=[
                ("sha256", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("gate", models.CharField(max_length=100)),
                ("subject", agentflow.records.fields.JSONText(null=True)),
                ("digest", agentflow.records.fields.Hash()),
                ("approval_id", models.UUIDField(null=True)),
                ("by", agentflow.records.fields.JSONText()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="OutsideEvent",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("event_id", models.CharField(max_length=200)),
                ("name", models.CharField(max_length=100)),
                ("data", agentflow.records.fields.JSONText()),
                ("by", models.TextField()),
                ("position", models.IntegerField()),
                ("is_held", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                ("action", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("by", models.TextField()),
                ("reason", models.TextField()),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("handle", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("ciphertext", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Span",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("trace_id", models.UUIDField()),
                ("parent_id", models.UUIDField(null=True)),
                ("name", models.TextField()),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("failed", models.BooleanField(default=False)),
                ("attributes", agentflow.records.fields.JSONText(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                ("sha256", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("content", models.BinaryField()),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="StoreItem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.CharField(max_length=200)),
                ("key", models.CharField(max_length=200)),
                ("value", agentflow.records.fields.JSONText()),
                ("updated_by", models.TextField()),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="SystemChain",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("audit_sequence", models.IntegerField(default=-1)),
                ("audit_hash", models.CharField(default="", max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("thread_id", models.CharField(max_length=200)),
                ("authors", agentflow.records.fields.JSONText(default=list)),
                ("slot", models.TextField(default="")),
                ("position", models.IntegerField(default=0)),
                ("told_at", models.IntegerField(default=-1)),
                ("child_count", models.IntegerField(default=0)),
                (
                    "children_spent",
                    models.DecimalField(decimal_places=8, default=Decimal("0"), max_digits=24),
                ),
                ("room", models.IntegerField(default=10000)),
                ("has_news", models.BooleanField(default=False)),
                ("request_digest", agentflow.records.fields.Hash()),
                ("created_at", models.DateTimeField()),
                ("updated_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("pruned_at", models.DateTimeField(null=True)),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("in_doubt", "In doubt"),
                            ("failed", "Failed"),
                            ("completed", "Completed"),
                            ("cancelled", "Cancelled"),
                            ("compensating", "Compensating"),
                            ("compensated", "Compensated"),
                            ("compensation_failed", "Compensation failed"),
                        ],
                        default="queued",
                        max_length=20,
                        protected=True,
                    ),
                ),
                ("state", models.CharField(max_length=100)),
                ("recoverable", models.BooleanField(default=False)),
                ("cause", models.CharField(default="", max_length=100)),
                ("reason", models.TextField(default="")),
                ("failed_in", models.CharField(default="", max_length=100)),
                ("base", models.TextField()),
                ("base_sequence", models.IntegerField(default=-1)),
                ("behind", models.IntegerField(default=0)),
                ("sequence", models.IntegerField(default=-1)),
                ("checkpoint_hash", agentflow.records.fields.Hash(default="")),
                ("audit_sequence", models.IntegerField(default=-1)),
                ("audit_hash", agentflow.records.fields.Hash(default="")),
                ("budget", models.DecimalField(decimal_places=8, max_digits=24, null=True)),
                ("spent", models.DecimalField(decimal_places=8, default=Decimal("0"), max_digits=24)),
                ("grants", agentflow.records.fields.JSONText(default=dict)),
                ("reached", agentflow.records.fields.JSONText(default=dict)),
                ("held", models.IntegerField(default=0)),
                (
                    "goal",
                    models.CharField(
                        choices=[("cancel", "Cancel"), ("compensate", "Compensate")],
                        default="",
                        max_length=20,
                    ),
                ),
                ("action", models.CharField(default="", max_length=100)),
                ("attempt", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(null=True)),
                ("deadline", models.DateTimeField(null=True)),
                ("lease_token", models.UUIDField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("body", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("process_space", models.TextField()),
                ("actions", agentflow.records.fields.JSONText(default=list)),
                ("key_mark", models.CharField(default="", max_length=16)),
                ("started_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("seen_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("database_run", models.TextField(default="")),
                ("gone_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="WorkflowVersion",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("number", models.PositiveIntegerField()),
                ("definition", agentflow.records.fields.JSONText()),
                ("published_by", models.TextField()),
                ("published_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("command", models.CharField(max_length=20)),
                ("reason", models.TextField(default="")),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("started_at", models.DateTimeField(null=True)),
                (
                    "by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BatchItem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sequence", models.IntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("ready", "Ready"),
                            ("pending", "Pending"),
                            ("done", "Done"),
                            ("refused", "Refused"),
                        ],
                        max_length=10,
                    ),
                ),
                ("message", models.TextField(default="")),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="items",
                        to="agentflow.batch",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                (
                    "workflow",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="draft",
                        serialize=False,
                        to="agentflow.workflow",
                    ),
                ),
                ("document", agentflow.records.fields.JSONText()),
                ("based_on", models.PositiveIntegerField()),
                ("saved_by", models.TextField()),
                ("saved_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="Effect",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("action", models.CharField(max_length=100)),
                ("run", models.IntegerField()),
                ("generation", models.IntegerField(default=0)),
                ("key", models.CharField(max_length=64)),
                ("kind", models.CharField(max_length=20)),
                ("schema_hash", models.CharField(max_length=64)),
                ("arguments", agentflow.records.fields.JSONText()),
                ("cost", models.DecimalField(decimal_places=8, default=Decimal("0"), max_digits=24)),
                ("shared_key", models.CharField(default="", max_length=64)),
                ("owns_key", models.BooleanField(default=False)),
                (
                    "choice",
                    models.CharField(
                        choices=[("keep", "Keep"), ("redo", "Redo"), ("leave", "Leave")],
                        default="",
                        max_length=10,
                    ),
                ),
                (
                    "status",
                    django_fsm.FSMField(
                        choices=[
                            ("started", "Started"),
                            ("done", "Done"),
                            ("not_performed", "Not performed"),
                            ("unknown", "Unknown"),
                            ("undone", "Undone"),
                            ("undo_failed", "Undo failed"),
                        ],
                        default="started",
                        max_length=20,
                        protected=True,
                    ),
                ),
                ("position", models.IntegerField(default=0)),
                ("attempts", models.IntegerField(default=0)),
                ("doubts", agentflow.records.fields.JSONText(default=dict)),
                ("checks", models.IntegerField(default=0)),
                ("failure", agentflow.records.fields.JSONText(null=True)),
                ("event", models.CharField(default="", max_length=100)),
                ("result", agentflow.records.fields.JSONText(null=True)),
                ("flag", models.TextField(default="")),
                ("started_at", models.DateTimeField()),
                ("settled_at", models.DateTimeField(null=True)),
                (
                    "undoes",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="agentflow.effect",
                    ),
                ),
                (
                    "grant",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="effects",
                        to="agentflow.grant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OutsideSpan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("ref", models.CharField(max_length=200)),
                ("trace_ref", models.CharField(db_index=True, max_length=200)),
                ("parent_ref", models.CharField(max_length=200)),
                ("thread", models.CharField(max_length=200)),
                ("name", models.TextField()),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("failed", models.BooleanField()),
                ("attributes", agentflow.records.fields.JSONText()),
                (
                    "sender",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="storedfile",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="524f789576152f380f1275ede064d9921abff64d",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_22a01",
                    table="agentflow_storedfile",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="storedfile",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="8fde4cdf91760873c913546bf6e1bc4f03b412b7",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_80f34",
                    table="agentflow_storedfile",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="storeitem",
            constraint=models.UniqueConstraint(fields=("namespace", "key"), name="agentflow_store_key"),
        ),
        migrations.AddField(
            model_name="task",
            name="effect",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="agentflow.effect",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="parent",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="children",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="requester",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="agentflow_tasks",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="rerun_of",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="reruns",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="workflow",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="tasks",
                to="agentflow.workflow",
            ),
        ),
        migrations.AddField(
            model_name="span",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="spans",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="secret",
            name="task",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="secrets", to="agentflow.task"
            ),
        ),
        migrations.AddField(
            model_name="outsideevent",
            name="task",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="outside_events",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="grant",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="effect",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="effects",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="checkpoints",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="batchitem",
            name="task",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="agentflow.task"
            ),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="audit",
                to="agentflow.task",
            ),
        ),
        migrations.AddField(
            model_name="workflowversion",
            name="workflow",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="versions",
                to="agentflow.workflow",
            ),
        ),
        migrations.AddField(
            model_name="workflow",
            name="current",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="agentflow.workflowversion",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="version",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="tasks",
                to="agentflow.workflowversion",
            ),
        ),
        migrations.AddIndex(
            model_name="outsidespan",
            index=models.Index(
                condition=models.Q(("thread", ""), _negated=True),
                fields=["thread"],
                name="agentflow_outside_thread",
            ),
        ),
        migrations.AddConstraint(
            model_name="outsidespan",
            constraint=models.UniqueConstraint(fields=("sender", "ref"), name="agentflow_outside_span_once"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="outsidespan",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="8806aae82ab16728e043e7be8d40b19faa20a766",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_c5390",
                    table="agentflow_outsidespan",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="outsidespan",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="4c4365ff4040b239821545f91a47ecc857ceb73c",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_15e02",
                    table="agentflow_outsidespan",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="span",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="d9c1dc23ea8ed0e77a83531ee9799d9e6722fc33",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_a9fa7",
                    table="agentflow_span",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="span",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="c4734ae52359fb25e5d35516f55dd459869992b8",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_4e1c6",
                    table="agentflow_span",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="outsideevent",
            constraint=models.UniqueConstraint(fields=("task", "event_id"), name="agentflow_event_once"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="grant",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="9b0d8a6038d427f352f29fd9fb703272f9303c79",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_2c97a",
                    table="agentflow_grant",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="grant",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="49034c88b4ff008b47ac7bcaf47b4319ad2ab712",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_eb0ec",
                    table="agentflow_grant",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(
                condition=models.Q(("shared_key", ""), _negated=True),
                fields=["shared_key"],
                name="agentflow_effect_shared",
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(
                condition=models.Q(("undoes__isnull", False)),
                fields=["undoes"],
                name="agentflow_effect_undoes",
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(
                condition=models.Q(("flag", ""), _negated=True),
                fields=["task"],
                name="agentflow_effect_flagged",
            ),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.UniqueConstraint(
                fields=("task", "action", "run", "generation"), name="agentflow_effect_identity"
            ),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("owns_key", True), ("status__in", ["started", "unknown", "done", "undo_failed"])
                ),
                fields=("shared_key",),
                name="agentflow_effect_one_owner",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="lifecycle",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.status <> NEW.status AND OLD.status || '>' || NEW.status !~ '^((not_performed|unknown)>(started)|(started|unknown|not_performed)>(done)|(started|unknown)>(not_performed)|(started)>(unknown)|(done|undo_failed)>(undone|undo_failed))$')",
                    declare="DECLARE _is_valid_transition BOOLEAN;",
                    func='SELECT CONCAT(OLD."status", \':\', NEW."status") = ANY(\'{not_performed:started,unknown:started,started:done,unknown:done,not_performed:done,started:not_performed,unknown:not_performed,started:unknown,done:undone,undo_failed:undone,done:undo_failed}\'::text[]) INTO _is_valid_transition; IF (_is_valid_transition IS FALSE AND OLD."status" IS DISTINCT FROM NEW."status") THEN RAISE EXCEPTION \'pgtrigger: Invalid transition of field "status" from "%" to "%" on table %\', OLD."status", NEW."status", TG_TABLE_NAME; ELSE RETURN NEW; END IF;',
                    hash="b7554a18de94ddd6d2d787ae90a6bf043da0fd49",
                    operation='UPDATE OF "status"',
                    pgid="pgtrigger_lifecycle_2ede5",
                    table="agentflow_effect",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="keeps_intent",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."task_id" IS DISTINCT FROM (NEW."task_id") OR OLD."action" IS DISTINCT FROM (NEW."action") OR OLD."key" IS DISTINCT FROM (NEW."key") OR OLD."schema_hash" IS DISTINCT FROM (NEW."schema_hash") OR OLD."arguments" IS DISTINCT FROM (NEW."arguments"))',
                    func='RAISE EXCEPTION \'pgtrigger: Cannot update of "task_id", "action", "key", "schema_hash", "arguments" rows from % table\', TG_TABLE_NAME;',
                    hash="4312ab92a6b217386b29f7ed298f84d5cce79a99",
                    operation='UPDATE OF "task_id", "action", "key", "schema_hash", "arguments"',
                    pgid="pgtrigger_keeps_intent_f9168",
                    table="agentflow_effect",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="no_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="de5e5c9d69ee66fcea4920762c26328a5ac1c86c",
                    operation="DELETE",
                    pgid="pgtrigger_no_delete_db0fe",
                    table="agentflow_effect",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="effect",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="fe64b2f541ec9548c1cd11afcf9965dc0cb3d564",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_0370a",
                    table="agentflow_effect",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="checkpoint",
            index=models.Index(
                condition=models.Q(("next__in", ["retry", "failed"])),
                fields=["at"],
                name="agentflow_checkpoint_failure",
            ),
        ),
        migrations.AddConstraint(
            model_name="checkpoint",
            constraint=models.UniqueConstraint(
                fields=("task", "sequence"), name="agentflow_checkpoint_sequence"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="checkpoint",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="21cd84ac5cc4520095b2c1b3a391513af13b76d9",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_28a76",
                    table="agentflow_checkpoint",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="checkpoint",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="0bb62db0b90b62371e56725f554adf219f6a21c6",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_16439",
                    table="agentflow_checkpoint",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="batchitem",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["id"], name="agentflow_item_pending"
            ),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=django.contrib.postgres.indexes.BrinIndex(fields=["at"], name="agentflow_audit_at"),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                condition=models.Q(("actor", "(system)"), _negated=True),
                fields=["actor", "id"],
                name="agentflow_audit_actor",
            ),
        ),
        migrations.AddConstraint(
            model_name="auditentry",
            constraint=models.UniqueConstraint(fields=("task", "sequence"), name="agentflow_audit_sequence"),
        ),
        migrations.AddConstraint(
            model_name="auditentry",
            constraint=models.UniqueConstraint(
                condition=models.Q(("task", None)), fields=("sequence",), name="agentflow_audit_system"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="auditentry",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="d8d86b7d0a4f0133e6bb4eee0b7644b6e7a96885",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_174e5",
                    table="agentflow_auditentry",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="auditentry",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="93aa8035a6745837bff62c1da1e44a55785a982c",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_6514c",
                    table="agentflow_auditentry",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="workflowversion",
            constraint=models.UniqueConstraint(
                fields=("workflow", "number"), name="agentflow_version_number"
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="workflowversion",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="2a684563382af822111ac924eb1486dcb1d7afd6",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_1b95b",
                    table="agentflow_workflowversion",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="workflowversion",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="fa7afdcd4a433a0ba4266e639b82a907b45fb2a2",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_c2a4d",
                    table="agentflow_workflowversion",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["created_at", "id"], name="agentflow_task_created"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)), fields=["parent"], name="agentflow_task_parent"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("has_news", True)), fields=["id"], name="agentflow_task_news"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["status", "created_at"], name="agentflow_task_status"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", False)),
                fields=["ended_at"],
                name="agentflow_task_ended",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("rerun_of__isnull", False)),
                fields=["rerun_of"],
                name="agentflow_task_rerun",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("effect__isnull", False)), fields=["effect"], name="agentflow_task_effect"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="agentflow_task_due"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("deadline__isnull", False)),
                fields=["deadline"],
                name="agentflow_task_deadline",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("lease_until__isnull", False)),
                fields=["lease_until"],
                name="agentflow_task_lease",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(fields=("thread_id",), name="agentflow_task_thread"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="task",
            trigger=pgtrigger.compiler.Trigger(
                name="lifecycle",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.status <> NEW.status AND OLD.status || '>' || NEW.status !~ '^((queued|running|waiting|in_doubt|failed)>(queued|waiting|failed|completed|cancelled)|(queued|running|in_doubt)>(running)|(queued|running|waiting|in_doubt|failed|compensating)>(in_doubt)|(queued|running|waiting|in_doubt|failed|completed|cancelled|compensation_failed|compensating)>(compensating)|(compensating|in_doubt)>(compensated|compensation_failed))$')",
                    declare="DECLARE _is_valid_transition BOOLEAN;",
                    func='SELECT CONCAT(OLD."status", \':\', NEW."status") = ANY(\'{running:queued,waiting:queued,in_doubt:queued,failed:queued,queued:running,in_doubt:running,queued:waiting,running:waiting,in_doubt:waiting,failed:waiting,queued:in_doubt,running:in_doubt,waiting:in_doubt,failed:in_doubt,compensating:in_doubt,queued:failed,running:failed,waiting:failed,in_doubt:failed,queued:completed,running:completed,waiting:completed,in_doubt:completed,failed:completed,queued:cancelled,running:cancelled,waiting:cancelled,in_doubt:cancelled,failed:cancelled,queued:compensating,running:compensating,waiting:compensating,in_doubt:compensating,failed:compensating,completed:compensating,cancelled:compensating,compensation_failed:compensating,compensating:compensated,in_doubt:compensated,compensating:compensation_failed,in_doubt:compensation_failed}\'::text[]) INTO _is_valid_transition; IF (_is_valid_transition IS FALSE AND OLD."status" IS DISTINCT FROM NEW."status") THEN RAISE EXCEPTION \'pgtrigger: Invalid transition of field "status" from "%" to "%" on table %\', OLD."status", NEW."status", TG_TABLE_NAME; ELSE RETURN NEW; END IF;',
                    hash="99c5c7b0924b3a2c85a8fa489bb75eff1a7d0d7c",
                    operation='UPDATE OF "status"',
                    pgid="pgtrigger_lifecycle_39dac",
                    table="agentflow_task",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="task",
            trigger=pgtrigger.compiler.Trigger(
                name="no_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="5eadf17d531ac8b080deea9392ec7f90c834e031",
                    operation="DELETE",
                    pgid="pgtrigger_no_delete_6649a",
                    table="agentflow_task",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="task",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="8e6765e3874794b55dfa694f5b7d9fcee6a7731e",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_df9d7",
                    table="agentflow_task",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="task",
            trigger=pgtrigger.compiler.Trigger(
                name="keeps_version",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."thread_id" IS DISTINCT FROM (NEW."thread_id") OR OLD."workflow_id" IS DISTINCT FROM (NEW."workflow_id") OR OLD."version_id" IS DISTINCT FROM (NEW."version_id") OR OLD."requester_id" IS DISTINCT FROM (NEW."requester_id"))',
                    func='RAISE EXCEPTION \'pgtrigger: Cannot update of "thread_id", "workflow_id", "version_id", "requester_id" rows from % table\', TG_TABLE_NAME;',
                    hash="63fca8c502e1d4a0cdfe665f12bd761a898551e5",
                    operation='UPDATE OF "thread_id", "workflow_id", "version_id", "requester_id"',
                    pgid="pgtrigger_keeps_version_6f6c0",
                    table="agentflow_task",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="task",
            trigger=pgtrigger.compiler.Trigger(
                name="stays_ended",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.ended_at IS NOT NULL AND (NEW.ended_at IS NULL OR NEW.recoverable OR NEW.state <> OLD.state OR (NEW.status <> OLD.status AND NEW.status NOT IN ('compensating', 'in_doubt', 'compensated', 'compensation_failed'))))",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="891ec6ec65a353baa34458de34bc7e820aec8b52",
                    operation="UPDATE",
                    pgid="pgtrigger_stays_ended_0a3ff",
                    table="agentflow_task",
                    when="BEFORE",
                ),
            ),
        ),
    ]
