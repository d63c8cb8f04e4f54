"""How long a call takes."""

import time


def seconds(call, wait=lambda result: None, burst=1, budget=0.4):
    """The least time of a warm call. Disturbances only ever add to it."""
    wait(call())
    times = []
    while len(times) < 7 or sum(times) < budget:
        start = time.perf_counter()
        for _ in range(burst - 1):
            call()
        wait(call())
        times.append(time.perf_counter() - start)
    return min(times) / burst
