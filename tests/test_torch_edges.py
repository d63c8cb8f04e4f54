"""Unusual tensors, transforms and tracers. Our answer is torch's, or else an exception."""

import functools
import io
import random

import numpy as np
import pytest
import torch
from torch import func, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as theirs
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import numba_pool as npl
import numba_pool.torch as ours
from numba_pool import elementwise

pytestmark = pytest.mark.only_on("cpu", "cuda")

LAYERS = {
    **{f"max_pool{rank}d": (3, 2, 1) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": (3, 2, 1) for rank in (1, 2, 3)},
    **{f"adaptive_max_pool{rank}d": (3,) for rank in (1, 2, 3)},
    **{f"adaptive_avg_pool{rank}d": (3,) for rank in (1, 2, 3)},
    "local_response_norm": (4, 0.9, 0.75, 2.0),
}
each_layer = pytest.mark.parametrize("name", LAYERS)
each_family = pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d", "local_response_norm"])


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


# Tensors whose memory is not simply their values


class Wrapper(torch.Tensor):
    """Like DTensor, it has no memory of its own."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), keywords=None):
        arguments, keywords = tree_map_only(cls, lambda t: t.inner, (arguments, keywords or {}))
        return tree_map_only(torch.Tensor, cls, operator(*arguments, **keywords))


class Subclass(torch.Tensor):
    pass


def zero_tensor(x):
    return torch._efficientzerotensor(x.shape, dtype=x.dtype, device=x.device)


def shrunk(x, size):
    x = torch.stack([x, x])[1]
    x.untyped_storage().resize_(size)
    return x


def escaped(x):
    """A tensor that has outlived its transform."""
    leaked = []
    func.grad(lambda v: leaked.append(v * 1) or v.sum())(x)
    return leaked[0]


ODD_TENSORS = {
    "zero": zero_tensor,
    "negated": torch._neg_view,
    "conjugated": lambda x: x.to(torch.complex128).conj(),
    "fake": lambda x: FakeTensorMode().from_tensor(x),
    "meta": lambda x: x.to("meta"),
    "functional": torch._to_functional_tensor,
    "batched": lambda x: torch._C._functorch._add_batch_dim(x[None], 0, 1),
    "legacy_batched": lambda x: torch._add_batch_dim(x[None], 0, 1),
    "tracking": escaped,
    "wrapper": Wrapper,
    "sparse": torch.Tensor.to_sparse,
    "freed": lambda x: shrunk(x, 0),
    "shrunk": lambda x: shrunk(x, 2 * x.nbytes - 8),
}


@npl.kernel
def copy(item, source, target):
    target[item] = source[item]


def core(x, **keywords):
    return npl.max_pool(x, (1, 1), layout="NCHW", **keywords)


def prepared(x):
    return npl.prepare(npl.max_pool, npl.ArraySpec(x.shape, np.float64), (1, 1), layout="NCHW")


CORE_CALLS = {
    "input": lambda odd, plain: core(odd),
    "out": lambda odd, plain: core(plain, out=odd),
    "operand": lambda odd, plain: core(plain, then=elementwise.add(odd)),
    "prepared": lambda odd, plain: prepared(plain)(odd),
    "read": lambda odd, plain: npl.parallel_for(copy, plain.numel(), odd, plain),
    "written": lambda odd, plain: npl.parallel_for(copy, plain.numel(), plain, odd),
}


@pytest.mark.parametrize("kind", ODD_TENSORS)
def test_core_calls_refuse_tensors_whose_memory_is_not_their_values(backend, kind):
    x = random_tensor(backend, 2, 3, 4, 4)
    for call in CORE_CALLS.values():
        with pytest.raises((TypeError, ValueError), match="cannot be used as an array"):
            call(ODD_TENSORS[kind](x), x.clone())


@pytest.mark.parametrize("kind", ODD_TENSORS)
def test_to_numpy_is_right_or_raises(backend, kind):
    x = random_tensor(backend, 2, 3, 4, 4)
    try:
        found = npl.to_numpy(ODD_TENSORS[kind](x))
    except (TypeError, ValueError, RuntimeError):
        return
    assert kind == "tracking"  # detach() unwraps it
    np.testing.assert_array_equal(found, x.cpu())


@pytest.mark.parametrize("call", CORE_CALLS)
def test_core_calls_refuse_to_drop_a_tangent(backend, call):
    x = random_tensor(backend, 2, 3, 4, 4)
    with forward_ad.dual_level():
        CORE_CALLS[call](x.clone(), x.clone())
        with pytest.raises(TypeError, match="has a tangent"):
            CORE_CALLS[call](forward_ad.make_dual(x.clone(), x.clone()), x)


def test_ordinary_tensors_of_every_kind_are_accepted(backend):
    x = random_tensor(backend, 2, 3, 4, 5)
    with torch.inference_mode():
        inferred = x.clone()
    at_the_end = torch.stack([x, x])[1]
    for given in nn.Parameter(x), x.as_subclass(Subclass), inferred, at_the_end, x[:0]:
        for name in "max_pool2d", "avg_pool2d", "local_response_norm":
            agree(name, lambda f, given=given: f(given))
        with torch.no_grad(), torch.device(backend):
            assert torch.equal(core(given), given)
    assert type(ours.max_pool2d(x.as_subclass(Subclass), 2)) is Subclass
    with torch.inference_mode():
        agree("max_pool2d", lambda f: (f(x), f(nn.Parameter(inferred))))


@each_family
def test_layers_take_tensors_whose_memory_is_not_their_values(backend, name):
    x = input_for(name, backend)
    agree(name, lambda f: f(zero_tensor(x)) + 0)
    agree(name, lambda f: f(torch._neg_view(x)))
    agree(name, lambda f: f(Wrapper(x)).inner)
    agree(name, lambda f: f(escaped(x)).detach())
    agree(name, lambda f: f(x.to("meta")).shape)
    agree(name, lambda f: f(FakeTensorMode().from_tensor(x)).shape)
    for kind in "freed", "shrunk":
        with pytest.raises(ValueError, match="storage was freed or shrunk"):
            layer(ours, name)(ODD_TENSORS[kind](x))


def test_a_freed_gradient_is_not_transposed(backend):
    x = input_for("avg_pool3d", backend).contiguous(memory_format=torch.channels_last_3d)
    y = layer(ours, "avg_pool3d")(x.requires_grad_())
    with pytest.raises(ValueError, match="storage was freed or shrunk"):
        y.backward(shrunk(y.detach(), 0))


@each_family
def test_gradients_that_are_lazily_zero_or_negated(backend, name):
    x = input_for(name, backend).requires_grad_()

    def penalty(f):
        (dx,) = torch.autograd.grad(f(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(dx.abs().sum(), x)

    agree(name, penalty)
    agree(name, lambda f: torch.autograd.grad(f(x).sgn().sum(), x)[0] + 0)
    agree(name, lambda f: torch.autograd.grad(f(x), x, torch._neg_view(f(x).detach())))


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


def test_a_core_call_must_be_kept_from_torch_compile(backend):
    def around(call):
        torch.compiler.reset()
        return torch.compile(lambda x: call(x + 1) * 2, backend="aot_eager")

    x, later = (random_tensor(backend, 2, 3, 4, 4, seed=seed) for seed in (0, 1))
    for call in core, prepared(x), npl.to_numpy:
        with pytest.raises(TypeError, match=r"torch\.compiler\.disable"):
            around(call)(x)
    compiled = around(torch.compiler.disable(core))
    assert_close((compiled(x), compiled(later)), ((x + 1) * 2, (later + 1) * 2))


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
        lambda f, x: f.max_pool1d(x[0], x.shape[-1]),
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


def test_jit_trace_refuses_sizes_that_it_would_freeze(backend):
    for use in (
        lambda x: ours.avg_pool2d(x, 2, divisor_override=x.shape[-1]),
        lambda x: ours.local_response_norm(x, x.shape[1]),
    ):
        with pytest.raises(TypeError, match="would freeze it"):
            torch.jit.trace(use, random_tensor(backend, 2, 3, 4, 4))


# Strides


def strided_tensors(backend, axes, count):
    """Permuted, with gaps, broadcast, and with axes of length one."""
    rng = random.Random(axes)
    for _ in range(count):
        shape, strides, pitch = rng.choices([1, 3, 4], [1, 2, 2], k=axes), [0] * axes, 1
        orders = [0, *range(2, axes), 1], [*range(1, axes), 0], rng.sample(range(axes), axes)
        for axis in reversed(rng.choice(orders)):
            strides[axis] = pitch * (rng.random() > 0.07)
            pitch *= shape[axis] + (rng.random() < 0.15)
        x = random_tensor(backend, pitch).as_strided(shape, strides)
        yield x.requires_grad_(rng.random() < 0.5)


def steps(y):
    """The strides that address something."""
    return [stride for stride, length in zip(y.stride(), y.shape, strict=True) if length > 1]


@each_layer
def test_results_have_torchs_strides(backend, name):
    cases = [
        LAYERS[name],
        *[(1,)] * ("adaptive" in name),
        *[(*LAYERS[name], True)] * ("adaptive_max" in name),
    ]
    compared = 0
    for axes in range(rank_of(name) + 1, rank_of(name) + 3):
        for x in strided_tensors(backend, axes, 25):
            for arguments in cases:
                try:
                    expected = getattr(theirs, name)(x, *arguments)
                except RuntimeError:  # torch refuses some strides
                    continue
                found, compared = getattr(ours, name)(x, *arguments), compared + 1
                # On a GPU, torch's own values can be wrong for such strides.
                assert_close(found, getattr(theirs, name)(x.contiguous(), *arguments))
                for y, wanted in zip(
                    *(r if type(r) is tuple else [r] for r in (found, expected)), strict=True
                ):
                    assert steps(y) == steps(wanted), (x.shape, x.stride())
    assert compared > 15


@pytest.mark.parametrize("name", [name for name in LAYERS if "3d" in name])
def test_gradients_of_channels_last_volumes(backend, name):
    x = input_for(name, backend).contiguous(memory_format=torch.channels_last_3d).requires_grad_()
    agree(name, lambda f: torch.autograd.grad(f(x).sin().sum(), x))


def test_a_permuted_volume_can_be_flattened(backend):
    x = random_tensor(backend, 2, 4, 6, 8, 3).permute(0, 4, 3, 1, 2)
    assert_close(*(f.max_pool3d(x, 2).view(2, -1) for f in (ours, theirs)))
