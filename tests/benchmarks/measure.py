"""One measurement, in a process of its own: measure.py WHAT SYSTEM URL PROCESSES FLOWS ROUNDS. It prints JSON."""

import json
import os
import sys
from importlib import import_module


def speed(driver, flows, rounds):
    latency = driver.latency()
    rate, size = driver.throughput(flows, rounds)
    return {"flows/s": rate, "ms to next step": latency, "KB/flow": size / 1000}


def main(what, system, url, processes, flows, rounds):
    if system == "agentflow":
        os.environ["DJANGO_SETTINGS_MODULE"] = "agentflow.settings"
        import_module("django").setup()
    measure = speed if what == "speed" else import_module(f"tests.benchmarks.{what}").measure
    with import_module(f"tests.benchmarks.on_{system}").running(url, int(processes)) as driver:
        print(json.dumps(measure(driver, int(flows), int(rounds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
