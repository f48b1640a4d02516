import django.contrib.postgres.fields
import django.db.models.functions.datetime
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import agentflow.records.fields


class Migration(migrations.Migration):
    dependencies = [
        ("agentflow", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Installation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key_mark", models.CharField(default="", max_length=16)),
                ("restored_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="storeitem",
            name="ciphertext",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="storeitem",
            name="is_by_user",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="storeitem",
            name="is_present",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="task",
            name="has_secrets",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="workflow",
            name="child_workflows",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=100), default=list, size=None
            ),
        ),
        migrations.CreateModel(
            name="StoreNamespace",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                (
                    "agents",
                    models.ManyToManyField(related_name="agentflow_namespaces", to=settings.AUTH_USER_MODEL),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StoreWrite",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.CharField(max_length=200)),
                ("key", models.CharField(max_length=200)),
                ("by", models.TextField()),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("is_deletion", models.BooleanField()),
                ("was_present", models.BooleanField()),
                ("value_before", agentflow.records.fields.JSONText()),
                ("ciphertext_before", models.TextField()),
            ],
            options={
                "indexes": [models.Index(fields=["namespace", "key", "id"], name="agentflow_store_writes")],
            },
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="storewrite",
            trigger=pgtrigger.compiler.Trigger(
                name="append_only",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update or delete rows from % table', TG_TABLE_NAME;",
                    hash="655591b780201a8d6d1922d208065fb39037002a",
                    operation="UPDATE OR DELETE",
                    pgid="pgtrigger_append_only_03ba9",
                    table="agentflow_storewrite",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="storewrite",
            trigger=pgtrigger.compiler.Trigger(
                name="no_truncate",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
                    hash="b04b2eaab793ab7e4b7b49541b776e50ad97a3e1",
                    level="STATEMENT",
                    operation="TRUNCATE",
                    pgid="pgtrigger_no_truncate_3c0f4",
                    table="agentflow_storewrite",
                    when="BEFORE",
                ),
            ),
        ),
    ]
