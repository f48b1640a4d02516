"""Agents that run elsewhere. Each request or call is an ordinary task, of the table that is its policy."""
