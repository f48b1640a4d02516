"""The business data that the examples change."""

from django.db import models


class Report(models.Model):
    """Each draft is kept, so a later one never overwrites what was approved."""

    thread_id = models.CharField(max_length=200)
    key = models.CharField(max_length=64, unique=True)
    quarter = models.IntegerField()
    sha256 = models.CharField(max_length=64)
    is_current = models.BooleanField(default=True)
    is_withdrawn = models.BooleanField(default=False)


class Product(models.Model):
    sku = models.CharField(max_length=50, primary_key=True)
    in_stock = models.PositiveIntegerField()
    cents = models.PositiveIntegerField()


class Account(models.Model):
    """A team's purchasing budget."""

    name = models.CharField(max_length=50, primary_key=True)
    cents = models.PositiveBigIntegerField()
