"""The way of a layer's call: to our operators, or to torch's own function."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..backends.tensors import is_plain
from ..runtime.calls import shortcuts
from ..runtime.prepared import remember
from . import arguments, library, overrides, results, rules, speed, tally
from .launching import outline
from .pools import Pool

Options = tuple[Any, ...]

_REFUSALS = RuntimeError, TypeError, ValueError, IndexError


class _Call(NamedTuple):
    pool: Pool
    gives_indices: bool = False


def pool(name: str, x: Tensor, options: Options) -> Any:
    """`options` are all the other arguments of torch's function of that name."""
    is_traced = torch.compiler.is_compiling() or torch._C._is_tracing()
    if is_traced or not (isinstance(x, Tensor) and is_plain(x)):
        return _pool_in_disguise(name, x, options)
    trains = x.requires_grad and torch.is_grad_enabled()
    key = name, outline(x), trains, pickle.dumps(options)
    call, why = shortcuts.get(key) or remember(shortcuts, key, _choose(name, x, options, trains))
    if why:
        return _hand_over(name, why, x, options, lambda: _run(call, x, trains))
    return _run(call, x, trains)


def _pool_in_disguise(name: str, x: Any, options: Options) -> Any:
    """For what a tracer, a transform or a subclass gives us. Nothing is remembered of it."""

    def ours() -> Any:
        return _run(_read(name, x, options), x, x.requires_grad and torch.is_grad_enabled())

    if why := _is_torchs_own(x):
        can_run = torch.compiler.is_compiling() and not rules.lacks_kernels_for(x)
        if can_run and rules.torch_refuses(_read(name, x, options).pool, x):
            return ours()  # a refusal would spoil the graph
    else:  # a wrapper hides whether it trains
        _, why = _choose(name, x, options, torch.is_grad_enabled())
    return _either(name, why, x, options, ours)


def _is_torchs_own(x: Any) -> str | None:
    """A graph that outlives the process must hold only torch's operators."""
    if not isinstance(x, Tensor) or torch.jit.is_tracing() or _is_exporting():
        return "traced"
    if type(x) is not Tensor and type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return "the kind of tensor"
    return rules.lacks_kernels_for(x)


def _is_exporting() -> bool:
    """In some releases `is_exporting()` holds under `torch.compile` too, and 2.6 has neither."""
    return getattr(torch.compiler, "_is_exporting_flag", torch.compiler.is_compiling())


def _choose(name: str, x: Tensor, options: Options, trains: bool) -> tuple[_Call, str | None]:
    call = _read(name, x, options)
    why = rules.lacks_kernels_for(x) or rules.cannot_run(call.pool, x)
    if why or (trains and _needs_our_gradient(call.pool, x)) or rules.torch_refuses(call.pool, x):
        return call, why
    timed = speed.Call(call.pool, x, trains or call.gives_indices)
    return call, (speed.training if trains else speed.forward)(timed)


def _needs_our_gradient(pool: Pool, x: Tensor) -> bool:
    """Whether torch's might be wrong, or differ from run to run."""
    if pool.is_plain_mean:
        return False
    # The compiler scatters that of a maximum on any device, and miscounts windows that overhang.
    is_compiled = torch.compiler.is_compiling()
    if is_compiled and (pool.kind == "max" or (not pool.is_adaptive and pool.windows[4])):
        return True
    may_be_last = is_compiled or not is_plain(x) or results.is_channels_last(x, pool.windows)
    return rules.adds_atomically(pool, x) or (may_be_last and rules.drops_padding(pool, x))


def _read(name: str, x: Tensor, options: Options) -> _Call:
    rank, shape = int(name[-2]), x.shape
    if len(shape) not in (rank + 1, rank + 2):
        raise ValueError(f"input must have {rank + 1} or {rank + 2} axes, not shape {tuple(shape)}")
    if name.startswith("adaptive"):
        kind, windows = name.split("_")[1], arguments.adaptive(rank, options[0])
        return _Call(Pool(kind, shape, windows), kind == "max" and options[1])
    if name.startswith("max"):
        return _Call(Pool("max", shape, arguments.regular(rank, *options[:5])), options[5])
    return _Call(Pool("avg", shape, *arguments.for_means(rank, *options)))


def _run(call: _Call, x: Tensor, trains: bool) -> Any:
    pool = call.pool
    is_widened = pool.rank == 3 and not (call.gives_indices and not pool.is_adaptive)
    if is_widened and x.is_cpu and _is_widened(x):
        x = x.float()
    if pool.kind == "avg":
        return library.avg_pool(x, pool.windows, pool.include_pad, pool.override)
    extra = "indices" if call.gives_indices else "winners" if trains else ""
    y, indices = library.max_pool(x, pool.windows, extra)
    return (y, indices) if call.gives_indices else y


def _is_widened(x: Tensor) -> bool:
    """By autocast, for an operator that it runs in float32."""
    return x.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled(x.device.type)


def _either(name: str, why: str | None, x: Any, options: Options, ours: Callable[[], Any]) -> Any:
    if not why:
        return ours()
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return getattr(functional, name)(x, *options)
    return _hand_over(name, why, x, options, ours)


def _hand_over(name: str, why: str, x: Any, options: Options, ours: Callable[[], Any]) -> Any:
    """If torch refuses the call, we either run it or say what is wrong with it."""
    try:
        result = getattr(functional, name)(x, *options)
    except _REFUSALS:
        if not isinstance(x, Tensor) or rules.lacks_kernels_for(x):
            raise
    else:
        if not overrides.is_enabled():  # or it has been counted
            tally.calls[name, why] += 1
        return result
    return ours()


def normalize(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    def ours() -> Tensor:
        if x.dim() < 3:
            raise ValueError(f"input must have 3 or more axes, not shape {tuple(x.shape)}")
        is_widened = (x.is_cuda or x.dim() > 3) and _is_widened(x)
        sizes = arguments.per_axis("size", size, 1)
        return library.local_response_norm(x.float() if is_widened else x, *sizes, alpha, beta, k)

    why = _is_torchs_own(x) or rules.cannot_take(x)
    return _either("local_response_norm", why, x, (size, alpha, beta, k), ours)
