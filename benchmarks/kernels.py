"""Time users' plain kernels, launched both ways, beside the same algorithms in a peer."""

import argparse
import functools
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import seconds

import numba_pool as npl

FOLDERS = [
    Path(__file__).parent / "user_kernels",
    Path(__file__).parent.parent / "examples/kernels",
]
PEERS = {"cpu": "with_njit", "sycl": "numba_dpex", "cuda": "with_cuda_jit"}
WAYS = {"call_kernel": "by_items", "parallel_for": "by_index"}
# A thread for each long chunk suits a CPU alone, and the other peers have no such algorithm.
ONLY_ON_THE_CPU = {("by_index", "histogram"), ("by_index", "prefix_scan")}


def as_numba_dpex(folder):
    for path in (path for source in FOLDERS for path in source.glob("*.py")):
        Path(folder, path.name).write_text(path.read_text().replace("numba_pool", "numba_dpex"))
    sys.path.insert(0, folder)
    return "by_items"


def measure(module, backend, rows):
    """By problem: the seconds of a warm call, and of the first."""
    problems, times, queue = importlib.import_module("problems").PROBLEMS, {}, npl.Queue(backend)
    programs = vars(importlib.import_module(module))
    for name in filter(re.compile(rows).search, problems):
        if name not in programs or (backend != "cpu" and (module, name) in ONLY_ON_THE_CPU):
            continue
        arrays, is_right = problems[name](16 if backend == "cuda" else 1)
        arrays = [npl.to_device(array, queue) for array in arrays]
        call, start = functools.partial(programs[name], *arrays), time.perf_counter()
        result = call()
        first = time.perf_counter() - start
        assert is_right(npl.to_numpy(arrays[-1] if result is None else result)), (module, name)
        times[name] = seconds(call, lambda _: queue.wait()), first
    return times


def in_a_process(given, *arguments, python=sys.executable):
    """Each gets a cold cache, and none meets another's spinning threads."""
    command = [python, __file__, given.backend, "--rows", given.rows, "--only", *arguments]
    libraries = {"LD_LIBRARY_PATH": str(Path(python).parents[1] / "lib")}
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_POOL_CACHE_DIR": cache}
        environment |= libraries if "numba_dpex" in arguments else {}
        return json.loads(subprocess.check_output(command, env=environment))


def report(given):
    peer = in_a_process(given, PEERS[given.backend], python=given.peer_python)
    print(f"{npl.Queue(given.backend).device}, in ms\n")
    print(
        "| kernel | launch | peer | ours | unchecked | speed-up | first call |"
        + "\n|"
        + " --- |" * 7
    )
    speedups, costs = [], []
    for way, module in WAYS.items():
        checked, unchecked = in_a_process(given, module), in_a_process(given, module, "--unchecked")
        for name, (ours, first) in checked.items():
            speedups.append(peer[name][0] / ours)
            costs.append(ours / unchecked[name][0])
            cells = " | ".join(f"{1e3 * t:.3g}" for t in (peer[name][0], ours, unchecked[name][0]))
            print(f"| {name} | {way} | {cells} | {speedups[-1]:.2f} | {1e3 * first:.0f} |")
    print(
        f"\nGeometric mean {statistics.geometric_mean(speedups):.2f}x the peer, worst "
        f"{min(speedups):.2f}x. Index checks cost {statistics.geometric_mean(costs) - 1:.0%}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", nargs="?", default="cpu", choices=PEERS)
    parser.add_argument("--rows", default="", help="a regular expression for the kernels' names")
    parser.add_argument("--peer-python", default=sys.executable, help="one that has the peer")
    parser.add_argument("--only", help="time one module, and print JSON")
    parser.add_argument("--unchecked", action="store_true", help="with boundscheck=False")
    given = parser.parse_args()
    if not given.only:
        return report(given)
    sys.path[:0] = map(str, FOLDERS)
    npl.kernel = functools.partial(npl.kernel, boundscheck=not given.unchecked)
    with tempfile.TemporaryDirectory() as folder:
        module = as_numba_dpex(folder) if given.only == "numba_dpex" else given.only
        print(json.dumps(measure(module, given.backend, given.rows)))


if __name__ == "__main__":
    main()
