from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Account",
            fields=[
                ("name", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("cents", models.PositiveBigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Product",
            fields=[
                ("sku", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("in_stock", models.PositiveIntegerField()),
                ("cents", models.PositiveIntegerField()),
            ],
        ),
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
                ("is_withdrawn", models.BooleanField(default=False)),
            ],
        ),
    ]
