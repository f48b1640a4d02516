"""A task's update in memory, and the one SQL statement that stores it."""
