from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agentflow_accounts", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="is_suspended",
            field=models.BooleanField(default=False),
        ),
    ]
