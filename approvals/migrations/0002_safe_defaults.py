import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agentflow_approvals", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="link",
            name="code_mailed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="link",
            name="code_mails",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="link",
            name="code_seed",
            field=models.CharField(default="", max_length=32),
        ),
        migrations.AddField(
            model_name="link",
            name="wrong_codes",
            field=models.IntegerField(default=0),
        ),
        migrations.CreateModel(
            name="KnownBrowser",
            fields=[
                ("sha256", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("address", models.TextField()),
                ("tenure", models.BigIntegerField()),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
