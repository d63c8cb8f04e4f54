"""Time numba_pool beside its peers and the memory floor. Prints a table, and draws a plot."""

import argparse
import re
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import rows
from machines import MACHINES
from matplotlib.figure import Figure
from tables import head, line, milliseconds

import numba_pool as npl

# tinybrain rounds down, and peers round float16 gradients after each addition.
TOLERANCES = {"float32": 1e-4, "float16": 4e-2, "uint8": 1, "uint16": 1}


@dataclass
class Result:
    row: rows.Row
    ours: float
    floor: float
    peers: dict

    @property
    def speedup(self):
        return min(self.peers.values(), default=float("nan")) / self.ours


def measure(machine, row, peers):
    x = machine.random(row.shape, row.dtype)
    y = rows.ours(row, x)()
    grad = machine.random(tuple(y.shape), row.dtype) if row.train else None
    ours, calls = rows.ours(row, x, grad), {}
    for name, peer in peers.items():
        if call := peer(row, x, grad):
            difference = machine.difference(ours(), call())
            if difference <= TOLERANCES[row.dtype]:
                calls[name] = call
            elif calls:  # two libraries agree against it
                print(
                    f"{row.label}: {name} is left out, being wrong by {difference}", file=sys.stderr
                )
            else:
                raise SystemExit(f"{row.label}: the result is {difference} from that of {name}")
    sizes = (x.nbytes + y.nbytes,) * 2 if row.train else (x.nbytes, y.nbytes)
    floor, share = machine.floor(*sizes)
    times = machine.times({"ours": ours, "floor": floor} | calls)
    return Result(row, times.pop("ours"), share * times.pop("floor"), times)


def plot(results, names, title, path):
    figure = Figure((8, 1.5 + 0.22 * len(results)), layout="constrained")
    axes, labels = figure.subplots(), [result.row.label for result in results]
    axes.plot([r.ours / r.floor for r in results], labels, "ko", label="numba_pool", zorder=3)
    for name, marker in zip(names, "s^vDPX", strict=False):
        ratios = [r.peers.get(name, float("nan")) / r.floor for r in results]
        axes.plot(ratios, labels, marker, alpha=0.7, label=name)
    axes.axvline(1, color="grey")
    axes.set(xscale="log", xlabel="time, in memory floors", title=title, ylim=(len(labels), -1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=72)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", nargs="?", default="cpu", choices=MACHINES)
    parser.add_argument("--workloads", default=Path(__file__).with_name("workloads.json"))
    parser.add_argument("--rows", default="", help="a regular expression for the rows' labels")
    parser.add_argument("--peers", default="", help="a regular expression for the peers' names")
    parser.add_argument("--output", type=Path, default=Path("output"), help="the plot's folder")
    given = parser.parse_args()
    machine, device = MACHINES[given.backend](), npl.Queue(given.backend).device
    peers = {name: peer for name, peer in machine.peers.items() if re.search(given.peers, name)}
    print(f"{device}, in ms\n")
    head("row", "ours", *peers, "floor", "speed-up", "ours / floor")
    results = []
    for row in rows.load(given.workloads, machine.scale, machine.floats):
        if re.search(given.rows, row.label):
            results.append(result := measure(machine, row, peers))
            times = [result.ours, *map(result.peers.get, peers), result.floor]
            ratios = f"{result.speedup:.2f}", f"{result.ours / result.floor:.2f}"
            line(row.label, *map(milliseconds, times), *ratios)
    counted = [r for r in results if r.row.op != "space_to_batch"]  # no peer has a kernel for it
    for train, kind in enumerate(("Forward", "Forward plus gradient")):
        if peers and (speedups := [r.speedup for r in counted if r.row.train == train]):
            mean = statistics.geometric_mean(speedups)
            print(
                f"\n{kind}: geometric mean {mean:.2f}x the best peer, worst {min(speedups):.2f}x."
            )
    plot(results, list(peers), device.name, given.output / f"benchmark_{given.backend}.png")


if __name__ == "__main__":
    main()
