"""How a task moves through its table: snapshots, the transition function and what it needs."""
