import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

import agentflow.records.fields

# Their ids are below zero, so that mails can keep theirs. Each keeps the id that its receiver knows.
COPY_WEBHOOKS = """
    INSERT INTO agentflow_message (id, channel, kind, key, detail, created_at, due_at, attempts, error)
    SELECT -row_number() OVER (ORDER BY created_at DESC), 'webhook', 'event', replace(id::text, '-', ''),
        body, created_at, due_at, attempts, error
    FROM agentflow_webhook
"""


class Migration(migrations.Migration):
    dependencies = [
        ("agentflow", "0005_events_and_webhooks"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Limit",
            fields=[
                ("action", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("concurrency", models.IntegerField(null=True)),
                ("rate", models.CharField(default="", max_length=40)),
                ("by", models.TextField()),
                ("reason", models.TextField()),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="LimitedAttempt",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("action", models.CharField(max_length=100)),
                ("started_at", models.DateTimeField()),
                ("running_on", models.BigIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("channel", models.CharField(max_length=20)),
                ("kind", models.CharField(max_length=30)),
                ("key", models.CharField(max_length=100)),
                ("detail", agentflow.records.fields.JSONText(default=dict)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "due_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), null=True),
                ),
                ("sent_at", models.DateTimeField(null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.TextField(default="")),
            ],
        ),
        migrations.RunSQL(COPY_WEBHOOKS),
        migrations.DeleteModel(
            name="Webhook",
        ),
        migrations.RemoveIndex(
            model_name="task",
            name="agentflow_task_due",
        ),
        migrations.RemoveField(
            model_name="worker",
            name="database_run",
        ),
        migrations.AddField(
            model_name="effect",
            name="lost_checks",
            field=models.SmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="installation",
            name="timeline",
            field=models.CharField(default="", max_length=40),
        ),
        migrations.AddField(
            model_name="task",
            name="abandoned",
            field=agentflow.records.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="worker",
            name="concurrency",
            field=models.IntegerField(default=1),
        ),
        migrations.AddField(
            model_name="worker",
            name="folder",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="worker",
            name="problem",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="worker",
            name="queues",
            field=agentflow.records.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="worker",
            name="served",
            field=agentflow.records.fields.JSONText(default=list),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(
                condition=models.Q(("status", "unknown")), fields=["task"], name="agentflow_effect_unknown"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["workflow", "action", "due_at"],
                name="agentflow_task_due",
            ),
        ),
        migrations.AddIndex(
            model_name="limitedattempt",
            index=models.Index(fields=["action", "started_at"], name="agentflow_limited_started"),
        ),
        migrations.AddIndex(
            model_name="limitedattempt",
            index=models.Index(
                condition=models.Q(("running_on__isnull", False)),
                fields=["action"],
                name="agentflow_limited_running",
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("sent_at", None)),
                fields=["channel", "user", "kind", "due_at"],
                name="agentflow_message_due",
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                fields=("user", "kind", "key", "channel"), name="agentflow_message_once"
            ),
        ),
    ]
