"""Asking people: requests, policy, decisions and the inbox."""
