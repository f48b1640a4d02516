"""Workflows that really run, to try and to copy."""
