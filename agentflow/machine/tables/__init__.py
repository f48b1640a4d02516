"""A state table, its file formats, and the frozen program that tasks run."""
