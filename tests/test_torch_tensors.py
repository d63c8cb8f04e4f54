"""Unusual tensors. Our answer is torch's, or else an exception."""

import random

import numpy as np
import pytest
import torch
from torch import func, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.nn import functional as theirs
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only
from torch_layers import (
    LAYERS,
    agree,
    core,
    each_family,
    each_layer,
    input_for,
    layer,
    prepared,
    random_tensor,
    rank_of,
)

import numba_pool as npl
import numba_pool.torch as ours
from numba_pool import elementwise

pytestmark = [pytest.mark.only_on("cpu", "cuda"), pytest.mark.usefixtures("ours_at_any_size")]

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
                dense = x.cpu().clone(memory_format=torch.contiguous_format)
                assert_close(found, getattr(theirs, name)(dense, *arguments), check_device=False)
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
