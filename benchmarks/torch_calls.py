"""Single pools with their gradients in PyTorch: plain, under `enable()` and as layers.

It shows where the rule in numba_pool/torch/speed/ gives a call to the slower side.
"""

import argparse
import contextlib
import functools
import itertools
import statistics

import torch
from tables import head, line, milliseconds
from timing import within
from torch.nn import functional

import numba_pool.torch

# A function, one sample's shape, and the function's arguments.
POOLS = [
    ("max_pool1d", (96, 2001), (5, 2, 2)),
    ("max_pool2d", (48, 75, 75), (2, 2)),
    ("max_pool2d", (3, 301, 299), (3, 2, 1)),
    ("max_pool2d", (320, 20, 20), (9, 1, 4)),
    ("max_pool3d", (24, 12, 33, 35), (3, 1, 1)),
    ("avg_pool2d", (40, 71, 71), (3, 1, 1)),
    ("avg_pool2d", (64, 60, 60), (6, 6)),
    ("avg_pool3d", (16, 24, 30, 30), (2, 2)),
    ("adaptive_max_pool2d", (128, 37, 50), (7,)),
    ("adaptive_avg_pool3d", (32, 10, 27, 27), ((2, 3, 3),)),
]
BATCHES = {"cpu": (1, 16), "cuda": (1, 16, 256)}
WAYS = [
    (functional, contextlib.nullcontext),
    (functional, numba_pool.torch.enable),
    (numba_pool.torch, contextlib.nullcontext),
]


def both_passes(pool, x, arguments, grad):
    y = pool(x, *arguments)
    return y, *torch.autograd.grad(y, x, grad)


def measure(name, x, arguments):
    """Plain torch's time, and the speed-ups. The best rounds count: others wait for fresh pages."""
    theirs = getattr(functional, name)
    grad, device = torch.randn_like(theirs(x, *arguments)), torch.get_device_module(x.device)
    expected = both_passes(theirs, x.contiguous(), arguments, grad)
    calls = []
    for library, context in WAYS:
        call = functools.partial(both_passes, getattr(library, name), x, arguments, grad)
        calls.append((call, context))
    for call, context in calls[1:]:
        with context():
            torch.testing.assert_close(call(), expected, atol=1e-4, rtol=1e-4)
    timed = functools.partial(within, synchronize=device.synchronize, warming=1, burst=5)
    rounds = [[timed(context, call) for call, context in calls] for _ in range(7)]
    plain, *others = map(min, zip(*rounds, strict=True))
    return plain, *(plain / other for other in others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=BATCHES)
    device = parser.parse_args().device
    head("pool", "shape", "layout", "torch, ms", "`enable()`", "layer")
    gains = {batch: [] for batch in BATCHES[device]}
    for (name, shape, arguments), layout, batch in itertools.product(
        POOLS, ["first", "last"], gains
    ):
        x = torch.randn(batch, *shape, device=device)
        x = x.movedim(1, -1).contiguous().movedim(-1, 1) if layout == "last" else x
        plain, *gain = measure(name, x.requires_grad_(), arguments)
        gains[batch].append(gain)
        ratios = [f"{ratio:.2f}" for ratio in gain]
        line(f"{name}{arguments}", str(tuple(x.shape)), layout, milliseconds(plain), *ratios)
    for batch, rows in gains.items():
        columns = zip(*rows, strict=True)
        ratios = [f"{statistics.geometric_mean(c):.2f}, {min(c):.2f}" for c in columns]
        line("geometric mean, and worst", f"batch {batch}", "", "", *ratios)


if __name__ == "__main__":
    main()
