"""People and programs: their roles, their tokens, and what they may do."""
