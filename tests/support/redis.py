from contextlib import contextmanager

from tests.support import needs
from tests.support.processes import Child, free_port, until


@contextmanager
def redis_server(folder, port=None):
    """The URL of a Redis of the caller's own."""
    program = needs.program("redis-server", get="apt install redis-server, or brew install redis")
    port = port or free_port()
    child = Child(folder / "redis.log", [program, "--port", str(port), "--bind", "127.0.0.1", "--save", ""])
    try:
        until(lambda: "Ready to accept" in child.output)
        yield f"redis://127.0.0.1:{port}"
    finally:
        child.destroy(politely=False)
