"""Transforms and tracers. Our answer is torch's, or else an exception."""

import functools
import io

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as theirs
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch_layers import (
    agree,
    core,
    each_family,
    each_layer,
    input_for,
    layer,
    prepared,
    random_tensor,
)

import numba_pool as npl
import numba_pool.torch as ours

pytestmark = [pytest.mark.only_on("cpu", "cuda"), pytest.mark.usefixtures("ours_at_any_size")]

# Forward mode and torch.func


@each_layer
def test_forward_mode(backend, name):
    x, v = input_for(name, backend), input_for(name, backend, 1)

    def with_duals(f, x):
        with forward_ad.dual_level():
            return tuple(forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))))

    agree(name, lambda f: func.jvp(f, (x,), (v,)))
    agree(name, lambda f: with_duals(f, x))
    agree(name, lambda f: with_duals(f, x.clone().requires_grad_()))
    agree(name, torch.no_grad()(lambda f: with_duals(f, x)))
    agree(name, lambda f: func.jacfwd(f)(x[:1, :2]))
    if "pool" in name:
        agree(name, lambda f: func.jvp(f, (x[0],), (v[0],)))


@each_layer
def test_every_order_of_two_derivatives(backend, name):
    x, v = input_for(name, backend), input_for(name, backend, 1)

    def forward(f):
        return lambda x: func.jvp(f, (x,), (v * x,))[1]

    def reverse(f):
        return func.grad(lambda x: f(x).sin().sum())

    def dual_gradient(f):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x.clone().requires_grad_(), v)
            (dx,) = torch.autograd.grad(f(dual).sin().sum(), dual)
            return forward_ad.unpack_dual(dx).tangent

    for outer in forward, reverse:
        for inner in forward, reverse:
            agree(name, lambda f, outer=outer, inner=inner: outer(inner(f))(x))
    agree(name, lambda f: forward(reverse(forward(f)))(x))
    agree(name, dual_gradient)


@each_family
def test_a_constant_gradient_has_a_tangent(backend, name):
    x, v = input_for(name, backend), input_for(name, backend, 1)
    agree(name, lambda f: func.jvp(func.grad(lambda x: f(x).sum()), (x,), (v,)))


def test_indices_have_no_tangent(backend):
    x, v = (random_tensor(backend, 2, 3, 4, 4, seed=seed) for seed in (0, 1))
    pools = (
        functools.partial(f.max_pool2d, kernel_size=2, return_indices=True) for f in (ours, theirs)
    )
    assert_close(*(func.jvp(pool, (x,), (v,), has_aux=True) for pool in pools))


def test_the_tangent_of_lrn_where_squares_overflow(backend):
    x, v = (input_for("lrn", backend, seed).float() * 2e19 for seed in (0, 1))
    found = func.jvp(lambda x: ours.local_response_norm(x, 3, 1.0, 0.5), (x,), (v,))[1]
    wide = func.jvp(
        lambda x: theirs.local_response_norm(x, 3, 1.0, 0.5), (x.double(),), (v.double(),)
    )[1]
    assert_close(found, wide.float())


@each_family
def test_batched_transforms(backend, name):
    x = input_for(name, backend)
    stack = torch.stack([x, x.cos(), -x], dim=2)
    jacobian = functools.partial(torch.autograd.functional.jacobian, vectorize=True)
    agree(name, lambda f: func.vmap(f, 2)(stack))
    agree(name, lambda f: func.vmap(func.vmap(f), 2)(stack))
    agree(name, lambda f: func.vmap(func.grad(lambda x: f(x).sin().sum()), 2)(stack))
    agree(name, lambda f: func.jacrev(f)(x))
    agree(name, lambda f: func.hessian(lambda x: f(x).sin().sum())(x))
    agree(name, lambda f: func.functionalize(f)(x))
    agree(name, lambda f: jacobian(f, x))
    by_tangents = jacobian(layer(ours, name), x, strategy="forward-mode")
    assert_close(by_tangents, jacobian(layer(theirs, name), x))


# Tracers


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Watching(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        return operator(*arguments, **(keywords or {}))


def watched(f, x):
    with Watching():
        f(x)
    return f


TRACERS = {
    "jit": lambda f, x: torch.jit.trace(f, x),
    "make_fx": lambda f, x: make_fx(f)(x),
    "pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "symbolic": lambda f, x: make_fx(f, tracing_mode="symbolic")(x),
    "export": lambda f, x: torch.export.export(Calling(f), (x,), strict=False).module(),
    "mode": watched,
}


@each_family
@pytest.mark.parametrize("tracer", TRACERS)
def test_traced_layers_follow_their_input_and_its_tangent(backend, name, tracer):
    x, later = input_for(name, backend), input_for(name, backend, 1)
    with torch.jit.optimized_execution(False):  # on CUDA, its fused kernels take no tangents
        traced, expected = TRACERS[tracer](layer(ours, name), x), layer(theirs, name)
        assert_close(traced(later), expected(later))
        assert_close(*(func.jvp(f, (later,), (x,)) for f in (traced, expected)))


@pytest.mark.parametrize("tracer", TRACERS)
def test_core_calls_refuse_tracers(backend, tracer):
    x = random_tensor(backend, 2, 3, 4, 4)
    pool = prepared(x)
    for call in lambda x: core(x), lambda x: pool(x), lambda x: torch.tensor(npl.to_numpy(x)):
        with pytest.raises(TypeError, match="would miss this call"):
            TRACERS[tracer](call, x)


def test_core_calls_refuse_transforms(backend):
    x = random_tensor(backend, 2, 3, 4, 4)
    for transformed in (
        lambda: func.vmap(core)(x[None]),
        lambda: func.jvp(core, (x,), (x,)),
        lambda: func.grad(lambda x: core(x).sum())(x),
        lambda: func.functionalize(core)(x),
    ):
        with pytest.raises(TypeError, match="would miss this call"):
            transformed()


@npl.kernel
def double(i, x, y):
    y[i] = 2 * x[i]


@npl.kernel
def element(i, x):
    return x[i]


def doubled(x):
    y = torch.empty_like(x)
    npl.parallel_for(double, x.numel(), x, y).wait()
    return y


@pytest.mark.parametrize(
    "call",
    [
        core,
        doubled,
        lambda x: prepared(x)(x),
        lambda x: npl.parallel_reduce(element, x.numel(), x),
        lambda x: npl.ndimage.maximum_filter(x, 2, output=torch.empty_like(x)),
        lambda x: npl.pyramid(x[0], 2, 2)[1],
        lambda x: npl.space_to_batch(x, (2, 2), layout="NCHW"),
        lambda x: npl.adaptive_avg_pool_grad((2, 3, 5, 5), x, layout="NCHW"),
        lambda x: torch.from_numpy(npl.avg_pool(x.cpu().numpy(), (2, 2))),
        lambda x: torch.from_numpy(npl.to_numpy(x)),
    ],
)
def test_a_core_call_is_a_graph_break(backend, call):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: call(x + 1) * 2, backend="aot_eager")
    for seed in 0, 1:
        x = random_tensor(backend, 2, 3, 4, 4, seed=seed)
        assert_close(compiled(x), call(x + 1) * 2)


@each_family
def test_a_backward_pass_inside_a_compiled_function(backend, name):
    x = input_for(name, backend).requires_grad_()
    torch.compiler.reset()
    gradient = torch.compile(lambda y: torch.autograd.grad(y.sin().sum(), x), backend="aot_eager")
    agree(name, lambda f: gradient(f(x)))


@each_family
def test_a_compiled_jvp(backend, name):
    x, v = input_for(name, backend), input_for(name, backend, 1)
    torch.compiler.reset()
    f = layer(ours, name)
    compiled = torch.compile(lambda x, v: func.jvp(f, (x,), (v,)), backend="aot_eager")
    assert_close(compiled(x, v), func.jvp(layer(theirs, name), (x,), (v,)))


@pytest.mark.parametrize(
    "use",
    [
        lambda f, x: f.adaptive_avg_pool2d(x, (None, 2)),
        lambda f, x: f.adaptive_max_pool3d(x, (2, None, None)),
        lambda f, x: f.adaptive_avg_pool2d(x, (x.shape[2] // 2, 3)),
        lambda f, x: f.avg_pool2d(x, x.shape[2:]),
        lambda f, x: f.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    ],
)
def test_jit_trace_freezes_no_size(backend, use):
    x = random_tensor(backend, 2, 3, 4, 5).requires_grad_()
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(lambda x: use(ours, x), x), file)
    traced = torch.jit.load(io.BytesIO(file.getvalue()))
    later = random_tensor(backend, 3, 4, 7, 6).requires_grad_()
    for _ in range(3):  # TorchScript optimizes after it has profiled
        results = traced(later), use(theirs, later)
        assert_close(*results)
        assert_close(*(torch.autograd.grad(y.sin().sum(), later) for y in results))
    point = (later.detach(),)
    assert_close(*(func.jvp(f, point, point) for f in (traced, lambda x: use(theirs, x))))
