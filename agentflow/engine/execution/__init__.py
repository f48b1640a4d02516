"""Claiming a due task, calling its action and recording the result."""
