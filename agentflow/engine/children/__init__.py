"""Child tasks, and compensation, which reaches into them."""
