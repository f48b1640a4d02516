"""JSON values, their deltas and secrets, and the expressions that read them."""
