"""The built-in actions, and building blocks for your own."""
