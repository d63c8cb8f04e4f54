"""Our layers beside torch's, and inputs for them."""

import contextlib

import numpy as np
import pytest
import torch
from torch.nn import functional as theirs
from torch.testing import assert_close

import numba_pool as npl
import numba_pool.torch as ours

LAYERS = {
    **{f"max_pool{rank}d": (3, 2, 1) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": (3, 2, 1) for rank in (1, 2, 3)},
    **{f"adaptive_max_pool{rank}d": (3,) for rank in (1, 2, 3)},
    **{f"adaptive_avg_pool{rank}d": (3,) for rank in (1, 2, 3)},
    "local_response_norm": (4, 0.9, 0.75, 2.0),
}
each_layer = pytest.mark.parametrize("name", LAYERS)
each_family = pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d", "local_response_norm"])
each_entry = pytest.mark.parametrize(
    ("library", "context"),
    [(theirs, ours.enable), (ours, contextlib.nullcontext)],
    ids=["enable", "layers"],
)


def rank_of(name):
    return int(name[-2]) if "pool" in name else 2


def random_tensor(backend, *shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(backend)


def input_for(name, backend, seed=0):
    return random_tensor(backend, 2, 3, *(4, 5, 4)[: rank_of(name)], seed=seed)


def layer(library, name):
    return lambda x: getattr(library, name)(x, *LAYERS[name])


def agree(name, use):
    """`use(f)` is the same for our function as for torch's."""
    assert_close(use(layer(ours, name)), use(layer(theirs, name)))


def core(x, **keywords):
    return npl.max_pool(x, (1, 1), layout="NCHW", **keywords)


def prepared(x):
    return npl.prepare(npl.max_pool, npl.ArraySpec(x.shape, np.float64), (1, 1), layout="NCHW")


def counts():
    """The calls that we ran, and those that torch kept."""
    tallies = ours.report(reset=True).values()
    return sum(tally["ours"] for tally in tallies), sum(tally["torch"] for tally in tallies)


def laid_out(x, is_last):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if is_last else x


def outcome(library, name, x, *arguments, **keywords):
    """Values, indices if asked for, and the gradient."""
    x = x.detach().requires_grad_()
    results = getattr(library, name)(x, *arguments, **keywords)
    y, *indices = results if isinstance(results, tuple) else [results]
    grad = torch.empty_like(y).copy_(random_tensor(x.device, *y.shape, seed=1))
    return y, *indices, *torch.autograd.grad(y, x, grad)
