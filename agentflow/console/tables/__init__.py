"""Editing state tables, in Django's admin."""
