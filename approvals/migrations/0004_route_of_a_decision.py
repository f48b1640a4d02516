from django.db import migrations, models

# Changing a column's type fires no trigger, so the table stays append-only throughout.
TO_ROUTE = """
    ALTER TABLE agentflow_approvals_decision ALTER COLUMN by_link TYPE varchar(20)
        USING CASE WHEN by_link THEN 'link' WHEN delegate_id IS NOT NULL THEN 'delegate' ELSE '' END;
    ALTER TABLE agentflow_approvals_decision RENAME COLUMN by_link TO route
"""


class Migration(migrations.Migration):
    dependencies = [("agentflow_approvals", "0003_edits_only_where_asked")]

    operations = [
        migrations.RunSQL(
            TO_ROUTE,
            state_operations=[
                migrations.RemoveField("decision", "by_link"),
                migrations.AddField("decision", "route", models.CharField(max_length=20)),
            ],
        )
    ]
