"""What the adapters are made of."""
