"""The PyTorch layers, against torch's own."""

import copy
import inspect
import runpy

import pytest
import strategies
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from support import ROOT, examples
from torch import nn
from torch.nn import functional as theirs
from torch_layers import LAYERS, each_layer, input_for

import numba_pool as npl
import numba_pool.torch as ours
from numba_pool.torch import library

pytestmark = [pytest.mark.only_on("cpu", "cuda"), pytest.mark.usefixtures("ours_at_any_size")]


def tensor(backend, *shape, dtype=torch.float64, channels_last=False):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=dtype).to(backend)
    return (x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x).requires_grad_()


def compare(name, x, *arguments, **keywords):
    """Values, indices and gradients."""
    try:
        expected = getattr(theirs, name)(x.cpu(), *arguments, **keywords)
    except RuntimeError:
        assume(False)
    actual = getattr(ours, name)(x, *arguments, **keywords)
    torch.testing.assert_close(actual, expected, check_device=False)
    actual, expected = (r[0] if isinstance(r, tuple) else r for r in (actual, expected))
    grad = torch.randn_like(expected)
    dx = torch.autograd.grad(actual, x, grad.to(x.device))
    torch.testing.assert_close(dx, torch.autograd.grad(expected, x, grad))


@st.composite
def inputs(draw):
    batch, *spatial, channels = draw(strategies.shapes(st.sampled_from([3, 19])))
    return len(spatial), (*[batch] * draw(st.booleans()), channels, *spatial), draw(st.booleans())


@examples(60)
@given(inputs(), st.data())
def test_windowed_pools(backend, case, data):
    rank, shape, is_last = case
    x = tensor(backend, *shape, channels_last=is_last)
    window = tuple(data.draw(st.integers(1, min(n, 5))) for n in shape[-rank:])
    stride = data.draw(st.none() | st.integers(1, 3) | strategies.each(rank, st.integers(1, 3)))
    padding = tuple(data.draw(st.integers(0, k // 2)) for k in window)
    ceil_mode = data.draw(st.booleans())
    dilation = data.draw(st.integers(1, 2 if min(shape[-rank:]) > 1 else 1))
    compare(f"avg_pool{rank}d", x, window, stride, padding, ceil_mode, data.draw(st.booleans()))
    compare(
        f"max_pool{rank}d",
        x,
        window,
        stride,
        padding,
        dilation,
        ceil_mode,
        data.draw(st.booleans()),
    )


@examples(15)
@given(inputs(), st.data())
def test_adaptive_pools(backend, case, data):
    rank, shape, is_last = case
    size = data.draw(
        st.integers(1, 5) | strategies.each(rank, st.sampled_from([None, 2, 7][rank == 1 :]))
    )
    compare(f"adaptive_avg_pool{rank}d", tensor(backend, *shape, channels_last=is_last), size)
    compare(f"adaptive_max_pool{rank}d", tensor(backend, *shape), size, data.draw(st.booleans()))


@examples(10)
@given(strategies.shapes(st.just(19)), st.integers(1, 6))
def test_local_response_norm(backend, shape, size):
    compare(
        "local_response_norm",
        tensor(backend, shape[0], shape[-1], *shape[1:-1]),
        size,
        0.9,
        0.75,
        2.0,
    )


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_large_tensors_in_either_memory_format(backend, dtype, channels_last):
    x = tensor(backend, 2, 24, 9, 20, 21, dtype=dtype, channels_last=channels_last)
    for layer in nn.MaxPool3d(3, 2, 1), nn.AvgPool3d(2), nn.LocalResponseNorm(3):
        expected, y = layer(x.float()), ours.convert(layer)(x)
        (dx,) = torch.autograd.grad(y, x, y)
        (wanted,) = torch.autograd.grad(expected, x, y.float())
        assert y.stride() == expected.stride()
        assert dx.stride() == (x if isinstance(layer, nn.LocalResponseNorm) else wanted).stride()
        torch.testing.assert_close(y, expected.to(dtype))
        torch.testing.assert_close(dx, wanted)


@pytest.mark.parametrize(
    "layer",
    [
        ours.MaxPool3d(3, 2, 1),
        ours.MaxPool2d(2, return_indices=True),
        ours.AvgPool3d(3, 2, 1, True),
        ours.AdaptiveMaxPool3d(2),
        ours.AdaptiveAvgPool3d(3),
        ours.LocalResponseNorm(2, 1.0),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_first_and_second_derivatives(backend, layer):
    x = tensor(backend, 2, 3, *[4] * (2 if "2d" in repr(layer) else 3))
    assert torch.autograd.gradcheck(layer, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)


@pytest.mark.parametrize("channels_last", [False, True])
def test_opcheck(backend, channels_last):
    x, grad = (tensor(backend, 2, 3, n, n, channels_last=channels_last) for n in (6, 4))
    windows = [3, 2, 1, 1, 1] * 2
    _, winners = library.max_pool(x.detach(), windows, "winners")
    for operator, arguments in [
        *((library.max_pool, (x, windows, extra)) for extra in ("", "indices", "winners")),
        (library.max_pool, (x, [4, 4], "winners")),
        (library.max_pool_grad, (x.detach(), grad, winners, windows)),
        (library.max_pool_grad_grad, (x.detach(), windows, x)),
        (library.avg_pool, (x, windows, True, None)),
        (library.avg_pool_grad, (grad, x.shape[1:], channels_last, windows, True, None)),
        (library.local_response_norm, (x, 3, 1.0, 0.75, 1.0)),
        (library.local_response_norm_grad, (x.detach(), x.detach(), 3, 1.0, 0.75, 1.0)),
    ]:
        assert set(torch.library.opcheck(operator.registered, arguments).values()) == {"SUCCESS"}


def models(backend):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.MaxPool2d(3, 2, 1), nn.ReLU(True), nn.LocalResponseNorm(3),
        nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), nn.AdaptiveAvgPool2d((None, 2))),
    ).to(backend)  # fmt: skip
    return model, ours.convert(copy.deepcopy(model))


def test_a_converted_model_compiles_without_graph_breaks(backend):
    model, converted = models(backend)
    assert sum(type(m).__module__.startswith("numba_pool") for m in converted.modules()) == 4
    compiled = torch.compile(
        converted.double(),
        fullgraph=True,
        dynamic=True,
        backend="inductor" if backend == "cuda" else "aot_eager",
    )
    for size in (17, 24):
        x = tensor(backend, 2, 3, size, size)
        y, expected = compiled(x), model.double()(x)
        torch.testing.assert_close(y, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(r.square().sum(), x) for r in (y, expected))
        )


@each_layer
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_gives_torchs_dtypes(backend, name, dtype):
    x = input_for(name, backend).to(dtype).requires_grad_()
    for keywords in [{}, *[{"return_indices": True}] * ("max" in name)]:
        with torch.autocast(backend, torch.bfloat16):
            results = [getattr(f, name)(x, *LAYERS[name], **keywords) for f in (ours, theirs)]
        torch.testing.assert_close(*results, atol=0.02, rtol=0)


def test_layers_have_torchs_signatures():
    layers = [name for name in ours.__all__ if name[0].isupper()]
    assert len(layers) == 13
    for name in layers:
        assert inspect.signature(getattr(ours, name)) == inspect.signature(getattr(nn, name))


def test_tensors_in_the_plain_functions(backend):
    x = tensor(backend, 2, 3, 8, 8)
    with pytest.raises(TypeError, match=r"requires grad: use numba_pool\.torch"):
        npl.max_pool(x, (2, 2), layout="NCHW")
    with pytest.raises(TypeError, match="layout must be given"):
        npl.max_pool(x.detach(), (2, 2))
    assert torch.equal(
        npl.max_pool(x.detach().mT, (2, 2), layout="NCHW"), theirs.max_pool2d(x.mT, 2)
    )


def test_two_training_runs_are_identical(backend):
    train = runpy.run_path(ROOT / "examples/train_deterministic.py")["train"]
    first, second = train(backend, steps=8), train(backend, steps=8)
    torch.use_deterministic_algorithms(False)
    assert first == second and first[0][-1] < first[0][0]


@pytest.mark.only_on("cuda")
def test_cuda_graphs_and_streams(backend):
    layers = ours.convert(nn.Sequential(nn.MaxPool3d(3, 2, 1), nn.AvgPool3d(2)))
    x, later = (tensor(backend, 2, 8, 16, 16, 16) for _ in range(2))
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(layers), (x,))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # work on any other stream would run ahead of the product
        eager = layers(later * 3)
    torch.cuda.synchronize()
    y, expected = graphed(later * 3), theirs.avg_pool3d(theirs.max_pool3d(later * 3, 3, 2, 1), 2)
    torch.testing.assert_close((y, eager), (expected, expected))
    torch.testing.assert_close(*(torch.autograd.grad(r.sum(), later) for r in (y, expected)))
