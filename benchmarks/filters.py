"""Time numba_pool.ndimage beside SciPy, OpenCV and bottleneck, or beside CuPy. Prints a table."""

import argparse
import itertools
import statistics
from functools import partial

import numpy as np
from machines import MACHINES
from tables import head, line, milliseconds

import numba_pool as npl

WIDTHS, DTYPES, FILTERS = (3, 11, 31, 101), ("uint8", "float32"), ("maximum", "uniform")
SHAPES = {
    "cpu": [(4_000_000,), (2000, 2000), (160, 160, 160)],
    "cuda": [(64_000_000,), (8000, 8000), (400, 400, 400)],
}


def scipy_call(name, x, width):
    from scipy import ndimage

    return partial(getattr(ndimage, f"{name}_filter"), x, width)


def cupy_call(name, x, width):
    from cupyx.scipy import ndimage

    return partial(getattr(ndimage, f"{name}_filter"), x, width)


def specialist_call(name, x, width):
    """OpenCV for images, and bottleneck for lines of floats: it has no code for bytes."""
    import bottleneck
    import cv2

    if x.ndim == 2 and name == "maximum":
        box = np.ones((width, width), np.uint8)
        return partial(cv2.dilate, x, box)
    if x.ndim == 2:
        return partial(cv2.blur, x, (width, width), borderType=cv2.BORDER_REFLECT)
    if x.ndim == 1 and x.dtype.kind == "f":
        moving = bottleneck.move_max if name == "maximum" else bottleneck.move_mean
        return lambda: moving(x, width)[width - 1 :]
    return None


PEERS = {
    "cpu": {"SciPy": scipy_call, "OpenCV or bottleneck": specialist_call},
    "cuda": {"cupyx": cupy_call},
}


def check(name, ours, theirs, width):
    """Peers cut an integer mean after each axis, and bottleneck's running float32 sum drifts."""
    if ours.shape != theirs.shape:  # bottleneck has no boundary modes
        ours = ours[width // 2 : -(width // 2)]
    allowed = 0 if name == "maximum" else 1e-2 if ours.dtype.kind == "f" else ours.ndim + 1
    difference = float(abs(ours.astype("f4") - theirs.astype("f4")).max())
    assert difference <= allowed, (name, ours.shape, ours.dtype, width, difference)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", nargs="?", default="cpu", choices=PEERS)
    backend = parser.parse_args().backend
    machine, peers = MACHINES[backend](), PEERS[backend]
    speedups = {peer: [] for peer in peers}
    print(f"{npl.Queue(backend).device}, in ms\n")
    head("row", "ours", *peers, *(f"speed-up over {peer}" for peer in peers))
    for shape, dtype in itertools.product(SHAPES[backend], DTYPES):
        x = machine.random(shape, dtype)
        if backend == "cuda":
            import cupy

            x = cupy.asarray(x)
        for name, width in itertools.product(FILTERS, WIDTHS):
            ours = partial(getattr(npl.ndimage, f"{name}_filter"), x, width)
            calls = {peer: call for peer, make in peers.items() if (call := make(name, x, width))}
            for call in calls.values():
                check(name, ours(), call(), width)
            times = machine.times({"ours": ours} | calls, pause=0.01)
            for peer in calls:
                speedups[peer].append(times[peer] / times["ours"])
            ratios = [f"{speedups[peer][-1]:.2f}" if peer in calls else "" for peer in peers]
            label = f"{name}, {len(shape)}-D, {dtype}, {width}"
            line(label, *(milliseconds(times.get(n)) for n in ("ours", *peers)), *ratios)
    for peer, ratios in speedups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"\nAgainst {peer}: geometric mean {mean:.2f}x, worst {min(ratios):.2f}x.")


if __name__ == "__main__":
    main()
