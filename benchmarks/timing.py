"""How long calls take."""

import statistics
import time

ROUNDS = 5


def _turn(call, wait, burst, budget):
    """The times of warm calls, for about `budget` seconds. A slow call needs no warming."""
    times = []
    while not times or (sum(times) < budget) or (len(times) == 1 and times[0] < 0.05):
        start = time.perf_counter()
        for _ in range(burst - 1):
            call()
        wait(call())
        times.append(time.perf_counter() - start)
    return [elapsed / burst for elapsed in times[1:] or times]


def interleaved(calls, wait=lambda result: None, burst=1, budget=0.03, pause=0.0):
    """Each call's median time. They take turns, so that a slow spell of the machine hits them all.

    The `pause` lets the last library's threads stop spinning.
    """
    times = {name: [] for name in calls}
    for call in calls.values():
        wait(call())
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(pause)
            times[name] += _turn(call, wait, burst, budget)
    return {name: statistics.median(own) for name, own in times.items()}


def seconds(call, wait=lambda result: None, burst=1, budget=0.08):
    return interleaved({"": call}, wait, burst, budget)[""]


def within(context, call, synchronize, warming, burst):
    """The time of each call in a burst, without that of entering `context()`."""
    with context():
        for _ in range(warming):
            call()
        synchronize()
        start = time.perf_counter()
        for _ in range(burst):
            call()
        synchronize()
        return (time.perf_counter() - start) / burst
