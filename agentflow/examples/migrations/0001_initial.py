from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Report",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("thread_id", models.CharField(max_length=200)),
                ("key", models.CharField(max_length=64, unique=True)),
                ("quarter", models.IntegerField()),
                ("sha256", models.CharField(max_length=64)),
                ("is_current", models.BooleanField(default=True)),
            ],
        ),
    ]
