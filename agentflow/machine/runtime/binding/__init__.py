"""A gate binds the effects that follow it: they run with the values that were approved, or not at all."""
