"""One system's driver: measure.py SYSTEM URL PROCESSES FLOWS ROUNDS. It answers each line with one of JSON."""

import json
import os
import sys
import time
from importlib import import_module

SAMPLES = 10


def answer(what, driver, flows, rounds):
    if what == "warm_up":
        driver.flows_per_second(flows // 2)
        driver.catch_up()
    if what in ("warm_up", "size"):
        return driver.stored_bytes()
    if what == "round":
        time.sleep(0.3)  # For whatever fell due while it was frozen.
        return {
            "rate": driver.flows_per_second(flows),
            "behind": driver.catch_up(),
            "latencies": driver.latencies(SAMPLES),
            "flows": flows + SAMPLES,
        }
    return import_module(f"tests.benchmarks.{what}").measure(driver, flows, rounds)


def main(system, url, processes, flows, rounds):
    if system == "agentflow":
        os.environ["DJANGO_SETTINGS_MODULE"] = "agentflow.settings"
        import_module("django").setup()
    with import_module(f"tests.benchmarks.on_{system}").running(url, int(processes)) as driver:
        for line in sys.stdin:
            print(json.dumps(answer(line.strip(), driver, int(flows), int(rounds))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
