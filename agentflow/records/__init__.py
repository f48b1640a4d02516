"""What is stored, and the triggers that keep it true."""
