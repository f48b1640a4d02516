"""The ledger of effects: whether one may start, and finding out whether it happened."""
