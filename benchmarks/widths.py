"""How a pool's time depends on its window's width. Prints a table."""

import argparse
import itertools
import re
from functools import partial

from machines import MACHINES
from tables import head, line, milliseconds

import numba_pool as npl

WIDTHS = 3, 7, 15, 31, 35, 63, 127, 255
SHAPES = {
    "1-D": (1, 4_000_000, 1),
    "2-D": (1, 2000, 2000, 1),
    "2-D, 32 channels": (1, 360, 360, 32),
    "3-D": (1, 256, 256, 256, 1),
}
CALLS = {
    "max": lambda x, grad, **kw: npl.max_pool(x, **kw),
    "mean": lambda x, grad, **kw: npl.avg_pool(x, **kw),
    "L2": lambda x, grad, **kw: npl.l2_pool(x, **kw),
    "indices": lambda x, grad, **kw: npl.max_pool(x, return_indices=True, **kw)[1],
    "max gradient": lambda x, grad, **kw: npl.max_pool_grad(x, grad, **kw),
    "mean gradient": lambda x, grad, **kw: npl.avg_pool_grad(tuple(x.shape), grad, **kw),
    "Lp gradient": lambda x, grad, **kw: npl.lp_pool_grad(x, grad, 2.5, **kw),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", nargs="?", default="cpu", choices=MACHINES)
    parser.add_argument("--rows", default="", help="a regular expression for the rows' labels")
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--stride", type=int, default=1)
    given = parser.parse_args()
    machine = MACHINES[given.backend]()
    print(f"{npl.Queue(given.backend).device}, in ms\n")
    head("row", *map(str, given.widths), "most from 15 on, over the first")
    rows = [("max", "uint8"), ("mean", "uint8"), *((name, "float32") for name in CALLS)]
    for (name, dtype), (kind, (_, *shape)) in itertools.product(rows, SHAPES.items()):
        if not re.search(given.rows, label := f"{name}, {dtype}, {kind}"):
            continue
        x = machine.random((max(machine.scale // (4 if kind == "3-D" else 1), 1), *shape), dtype)
        common = {"stride": given.stride, "padding": "same", "layout": "channels_last"}
        windows = {width: (width,) * (len(shape) - 1) for width in given.widths}
        grad = npl.max_pool(x, (1,) * (len(shape) - 1), **common)
        calls = {n: partial(CALLS[name], x, grad, window=it, **common) for n, it in windows.items()}
        times = machine.times(calls, pause=0)
        wide = [elapsed for width, elapsed in times.items() if width >= 15]
        line(label, *map(milliseconds, times.values()), f"{max(wide) / wide[0]:.1f}")


if __name__ == "__main__":
    main()
