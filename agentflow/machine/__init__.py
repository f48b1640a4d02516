"""State tables and what they mean. Nothing here does I/O or reads a clock."""
