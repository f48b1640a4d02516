"""The Celery job that runs steps, and the sweeper beside the pool."""
