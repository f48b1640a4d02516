"""Programs that only tests need. Each is fetched once, into the virtual environment's folder."""

import asyncio
import fcntl
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import needs

FOLDER = Path(sys.prefix) / "for-tests"


@contextmanager
def _once(name):
    """Yields its folder, and whether that is still to be filled."""
    folder = FOLDER / re.sub(r"\W+", "-", name)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_missing := not (folder / "complete").exists():
            needs.network(name)
        yield folder, is_missing
        (folder / "complete").touch()


def from_conda(package):
    """The folder of its programs."""
    with _once(package) as (folder, is_missing):
        if is_missing:
            # In a process of its own, since the library leaves threads behind.
            subprocess.run([sys.executable, "-m", __name__, package, folder], check=True)
        return folder / "bin"


def from_npm(*packages):
    """Node, and the folder that holds the packages."""
    node = from_conda("nodejs 24.*")
    with _once(" ".join(package.rpartition("/")[2] for package in packages)) as (folder, is_missing):
        if is_missing:
            env = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
            subprocess.run(
                [node / "npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, *packages],
                env=env,
                check=True,
            )
        return str(node / "node"), folder / "node_modules"


async def _install(package, folder):
    import rattler

    solved = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(solved, folder, cache_dir=FOLDER / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)
