"""How time depends on the call's size, the threads and fusion. Prints tables."""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc

from machines import MACHINES
from timing import seconds

import numba_pool as npl
from numba_pool.elementwise import bias, relu, scale

FIRST_CALL = """
import time, numba, numpy as np
x = np.ones((1, 32, 32, 32, 32), "f4")
start = time.perf_counter()
import numba_pool
numba_pool.max_pool3d(x, 3, 2, 1)
print(time.perf_counter() - start)
"""
LAST = {"layout": "channels_last"}


def tiny_call(machine):
    x = machine.random((1, 4, 4, 4, 8), "float32")
    queue, prepared = npl.Queue.of(x), npl.prepare(npl.max_pool3d, x, 2, **LAST)
    for name, call in (
        ("plain", lambda: npl.max_pool3d(x, 2, **LAST)),
        ("prepared", lambda: prepared(x)),
    ):
        print(f"tiny array, {name} call: {1e6 * seconds(call, lambda _: queue.wait(), 200):.0f} µs")


@npl.kernel
def double(i, x):
    x[i] *= 2


@npl.kernel
def double_by_item(item, x):
    x[item.get_id(0), item.get_id(1)] *= 2


def tiny_launch(machine):
    x = machine.random((8, 8), "float32")
    queue, items = npl.Queue.of(x), npl.Range(8, 8)
    for name, call in (
        ("parallel_for", lambda: queue.parallel_for(double, items, x)),
        ("call_kernel", lambda: npl.call_kernel(double_by_item, items, x)),
    ):
        print(f"tiny kernel, {name}: {1e6 * seconds(call, lambda _: queue.wait(), 200):.0f} µs")


def first_call(machine):
    with tempfile.TemporaryDirectory() as folder:
        for state in ("an empty", "a warm"):
            environment = os.environ | {"NUMBA_POOL_CACHE_DIR": folder}
            elapsed = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            print(f"import and first call on the CPU, with {state} cache: {float(elapsed):.2f} s")


def growth(machine):
    for batch in (2, 20):
        x = machine.random((batch * machine.scale, 32, 64, 64, 64), "float32")
        results = [npl.max_pool3d(x, 3, 2, 1, **LAST)]  # kept, so that no memory is recycled
        tracemalloc.start()
        results.append(npl.max_pool3d(x, 3, 2, 1, **LAST))
        peak = f", {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB peak"
        tracemalloc.stop()
        elapsed = machine.seconds(lambda x=x: npl.max_pool3d(x, 3, 2, 1, **LAST))
        print(f"{x.nbytes / 1e6:.0f} MB: {elapsed * 1e3:.3g} ms{peak * (machine.backend == 'cpu')}")


def fusion(machine):
    x = machine.random((32 * machine.scale, 56, 56, 128), "float32")
    offsets = machine.random((1, 128), "float32")[0]
    steps = [bias(offsets), relu(), scale(0.5)]

    def apart():
        y = npl.avg_pool(x, (3, 3), 1, 1, **LAST)
        for step in steps:
            y = npl.max_pool(y, (1, 1), then=step, **LAST)  # a window of one cell is a bare pass
        return y

    calls = (
        lambda: npl.avg_pool(x, (3, 3), 1, 1, **LAST),
        lambda: npl.avg_pool(x, (3, 3), 1, 1, then=steps, **LAST),
        apart,
    )
    print(
        "ms for pooling alone, with three linked steps, and with three passes:",
        *(f"{machine.seconds(c) * 1e3:.3g}" for c in calls),
    )


def threads(machine):
    counts = [n for n in (1, 2, 4, 8, 16) if n <= len(os.sched_getaffinity(0))]
    batch = machine.random((8, 32, 64, 64, 64), "float32")
    volume = machine.random((1, 384, 384, 384, 1), "float32")
    for name, call in {
        "3x3x3 max of a batch": lambda: npl.max_pool3d(batch, 3, 2, 1),
        "3x3x3 max of one single-channel volume": lambda: npl.max_pool3d(volume, 3, 2, 1),
        "global mean of that volume": lambda: npl.global_avg_pool(volume),
    }.items():
        times = []
        for count in counts:
            with npl.options(threads=count):
                times.append(machine.seconds(call))
        print(f"{name}, ms on {counts} threads:", *(f"{t * 1e3:.3g}" for t in times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", nargs="?", default="cpu", choices=MACHINES)
    backend = parser.parse_args().backend
    print(npl.Queue(backend).device)
    for measure in [
        tiny_call,
        tiny_launch,
        growth,
        fusion,
        *[first_call, threads] * (backend == "cpu"),
    ]:
        measure(MACHINES[backend]())


if __name__ == "__main__":
    main()
