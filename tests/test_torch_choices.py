"""The choice between our kernels and torch's, at the sizes where it falls by default."""

import pytest
import torch
from torch import func
from torch.nn import functional as theirs
from torch.testing import assert_close
from torch_layers import (
    LAYERS,
    counts,
    each_entry,
    input_for,
    laid_out,
    layer,
    outcome,
    random_tensor,
)

import numba_pool.torch as ours
from numba_pool.torch import speed
from numba_pool.torch.pools import Pool

pytestmark = [pytest.mark.only_on("cpu", "cuda"), pytest.mark.usefixtures("torch_afresh")]


@each_entry
@pytest.mark.parametrize("name", ["avg_pool1d", "avg_pool2d"])
def test_small_padded_means_have_the_right_gradient_with_channels_last(
    backend, name, library, context
):
    """Before 2.14, torch's own is wrong on CUDA."""
    x, f = laid_out(input_for(name, backend), True), layer(library, name)
    expected = outcome(theirs, name, x.cpu(), *LAYERS[name])
    with context():
        assert_close(outcome(library, name, x, *LAYERS[name]), expected, check_device=False)
        each = func.vmap(func.grad(lambda sample: f(sample).square().sum()))(x)
    whole = func.grad(lambda x: layer(theirs, name)(x).square().sum())(x.cpu())
    assert_close(each.cpu(), whole)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_compiled_means_keep_our_gradient_where_windows_overhang(backend, rank):
    """Inductor's own divides by the whole window."""
    name, x = f"avg_pool{rank}d", random_tensor(backend, 1, 2, *[6] * rank).requires_grad_()
    torch.compiler.reset()
    compiled = torch.compile(getattr(ours, name), fullgraph=True, backend="aot_eager")
    found, expected = (f(x, 3, 2, 0, True).sum() for f in (compiled, getattr(theirs, name)))
    assert_close(torch.autograd.grad(found, x), torch.autograd.grad(expected, x))
    assert counts() == (2, 0)


def test_compiled_layers_follow_the_same_rule(backend):
    def pools(x):
        return ours.adaptive_avg_pool2d(ours.avg_pool2d(x, 3, 1), 1)

    torch.compiler.reset()
    compiled = torch.compile(pools, fullgraph=True, dynamic=True, backend="aot_eager")
    for batch, expected in (2, 0), (1024 if backend == "cuda" else 64, 1):
        x = random_tensor(backend, batch, 3 if backend == "cpu" else 64, 12, 13)
        assert_close(compiled(x), theirs.avg_pool2d(x, 3, 1).mean((2, 3), keepdim=True))
        assert counts()[0] == expected


class OnGpu(torch.Tensor):
    is_cuda = True


@pytest.mark.parametrize(
    ("kind", "shape", "is_last", "window", "reasons"),
    [
        ("max", (256, 64, 112, 112), True, (3, 2, 1), [None, None, None]),
        ("max", (8, 192, 28, 28), True, (3, 1, 1), [speed.SMALL] * 3),
        ("avg", (64, 256, 28, 28), True, (2, 2, 0), [speed.SMALL, None, None]),
        ("avg", (256, 64, 112, 112), False, (6, 6, 0), [speed.SUITS_TORCH, None, None]),
        ("max", (256, 64, 112, 112), False, (7, 7, 0), [speed.SUITS_TORCH] * 3),
        ("max", (8, 64, 16, 56, 56), True, (3, 1, 1), [None, speed.SUITS_TORCH, None]),
    ],
)
def test_the_rule_for_a_gpu(kind, shape, is_last, window, reasons):
    x, rank = (
        laid_out(torch.empty(shape, device="meta"), is_last).as_subclass(OnGpu),
        len(shape) - 2,
    )
    call = speed.Call(Pool(kind, x.shape, [*window, 1, 0] * rank), x)
    assert [rule(call) for rule in (speed.forward, speed.backward, speed.training)] == reasons
    sizes = [[number] * rank for number in window]
    for is_gradient in False, True:
        assert speed.is_tiny(is_gradient, x, *sizes) == (reasons[is_gradient] == speed.SMALL)


@each_entry
def test_the_report_and_the_profiler_tell_who_ran_a_call(backend, library, context):
    large = torch.zeros(256 if backend == "cuda" else 1, 16, 64, 64, device=backend)
    with context(), torch.profiler.profile() as profile:
        for x in large, large[:1, :1, :8, :8], large[:1, :1, :8, :8]:
            library.max_pool2d(x, 3, 1, 1)
    assert ours.report() == {"max_pool2d": {"ours": 1, "torch": 2, "why": {"too small": 2}}}
    names = [event.name for event in profile.events() if event.device_type.name == "CPU"]
    assert names.count("numba_pool::max_pool2d") == 1
