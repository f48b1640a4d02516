from django.db import migrations

# A mail keeps its id, which is part of its Message-ID.
COPY_MAIL = """
    INSERT INTO agentflow_message (id, channel, user_id, kind, key, detail, created_at, due_at, sent_at, attempts, error)
    SELECT id, 'mail', user_id, kind, key, detail, created_at, due_at, sent_at, attempts, error
    FROM agentflow_accounts_mail;
    SELECT setval(pg_get_serial_sequence('agentflow_message', 'id'), greatest(max(id), 1)) FROM agentflow_message;
    SET CONSTRAINTS ALL IMMEDIATE
"""


class Migration(migrations.Migration):
    dependencies = [
        ("agentflow_accounts", "0002_safe_defaults"),
        ("agentflow", "0006_queues_limits_and_outbox"),
    ]

    operations = [migrations.RunSQL(COPY_MAIL), migrations.DeleteModel(name="Mail")]
