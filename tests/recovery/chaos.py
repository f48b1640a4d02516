"""Orders on two workers, while workers and single processes are killed, workers frozen, the queue is emptied and PostgreSQL restarts.

uv run python -m tests.recovery.chaos [--orders 1000] [--seed 1] [--seconds 900]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import django


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=900, help="tasks unfinished by then count as lost")
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.conf import settings

    from agentflow.ops.postgres import throwaway
    from tests.recovery.storm import Storm

    with throwaway(settings.AGENTFLOW_HOME, fsync=True) as postgres, tempfile.TemporaryDirectory() as folder:
        storm = Storm(postgres, Path(folder), options.orders, options.seed)
        faults = storm.run(options.seconds)
    for name, count in {**storm.tally, **faults}.items():
        print(f"{name}: {count}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
