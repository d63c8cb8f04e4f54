"""`enable()`: our kernels in the place of torch's own, below autograd, tracers and transforms."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..backends import DeviceUnavailableError
from ..backends.tensors import is_observed, is_plain
from ..runtime.calls import shortcuts
from ..runtime.prepared import remember
from . import arguments, results, rules, speed, tally
from .launching import Launcher, key_of
from .pools import Pool


class _Operator(NamedTuple):
    """One of torch's operators. A gradient takes `grad` first, and for a maximum `indices` last."""

    name: str  # in reports
    kind: str
    rank: int
    is_adaptive: bool
    is_gradient: bool

    @property
    def gives_indices(self) -> bool:
        return self.kind == "max" and self.rank > 1

    def pool(self, given: Sequence[Any]) -> Pool:
        x, *options = given[self.is_gradient :]
        if x.dim() not in (self.rank + 1, self.rank + 2):
            raise ValueError("torch has the message for this")
        if self.is_adaptive:
            sizes = given[0].shape[-self.rank :] if self.is_gradient else options[0]
            return Pool(self.kind, x.shape, arguments.adaptive(self.rank, sizes))
        if self.kind == "max":
            return Pool("max", x.shape, arguments.regular(self.rank, *options[:5]))
        return Pool("avg", x.shape, *arguments.for_means(self.rank, *options))

    def choose(self, given: Sequence[Any], must_repeat: bool) -> Launcher | str:
        """Our way to run a call, or the reason why torch keeps it."""
        x, tensors = given[self.is_gradient], [it for it in given if isinstance(it, Tensor)]
        if not all(is_plain(it) and it.device == x.device for it in tensors):
            return "the kind of tensor"
        try:
            pool = self.pool(given)
            if why := rules.lacks_kernels_for(x) or rules.cannot_run(pool, x):
                return why
            if rules.torch_refuses(pool, x):
                return "the arguments"
            rule = speed.backward if self.is_gradient else speed.forward
            would_err = rules.drops_padding(pool, x) and results.is_channels_last(x, pool.windows)
            would_vary = must_repeat and rules.adds_atomically(pool, x)
            is_needed = self.is_gradient and (would_err or would_vary)
            if not is_needed and (why := rule(speed.Call(pool, x, self.gives_indices))):
                return why
            return self._launcher(pool, x, given)
        except (TypeError, ValueError):
            return "the arguments"
        except DeviceUnavailableError:
            return "the device"

    def _launcher(self, pool: Pool, x: Tensor, given: Sequence[Any]) -> Launcher:
        if self.is_gradient:
            if given[0].dtype != x.dtype or (self.kind == "max" and given[-1].dtype != torch.int64):
                raise TypeError("torch has the message for this")
            if self.kind == "max":
                work = pool.max_backward(0, len(given) - 1, are_indices=True)
                return Launcher(work, given, [results.max_grad(x, x, x, pool.windows)])
            work, shape = pool.mean_backward(0), x.shape
        elif self.kind == "max":
            extra = "indices" * self.gives_indices
            maxima = results.maxima(x, pool.windows, extra)
            return Launcher(pool.forward(0, extra), given, maxima if extra else maxima[:1])
        else:
            work, shape = pool.forward(0), torch.Size(results.pooled_shape(x.shape, pool.windows))
        is_last = self.rank < 3 and results.is_channels_last(x, pool.windows)
        return Launcher(work, given, [results.empty(x, shape, is_last)])


def _operators() -> dict[str, _Operator]:
    """By their names in `aten`. torch runs other 1-D pools as 2-D, and a global mean as `mean`."""
    found = {}
    for rank in 2, 3:
        for aten, kind, is_adaptive in (
            (f"max_pool{rank}d_with_indices", "max", False),
            (f"avg_pool{rank}d", "avg", False),
            (f"adaptive_max_pool{rank}d", "max", True),
            (f"_adaptive_avg_pool{rank}d", "avg", True),
        ):
            for suffix in "", "_backward":
                name = aten.lstrip("_").removesuffix("_with_indices") + suffix
                found[aten + suffix] = _Operator(name, kind, rank, is_adaptive, bool(suffix))
    return found


def _hidden_from_dynamo(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """`torch.compiler.disable` would add 3 microseconds to each call, and import the compiler."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


def _kernel(operator: _Operator, device: str, original: Any) -> Callable[..., Any]:
    name, is_gradient, hand_back = operator.name, operator.is_gradient, original.call_boxed
    may_err = rules.MAY_DROP_PADDING and (name, device) == ("avg_pool2d_backward", "CUDA")
    has_windows, first = not operator.is_adaptive, int(is_gradient)

    def kernel(keys: torch.DispatchKeySet, *given: Any) -> Any:
        must_repeat = is_gradient and torch._C._get_deterministic_algorithms()
        has_duty = must_repeat or (may_err and rules.may_be_channels_last(given[1]))
        if has_windows and not has_duty and speed.is_tiny(is_gradient, *given[first:]):
            tally.calls[name, speed.SMALL] += 1
            return hand_back(keys, *given)
        key = must_repeat, key_of(name, given)
        way = shortcuts.get(key) or remember(shortcuts, key, operator.choose(given, must_repeat))
        if type(way) is Launcher:
            return way(given)
        tally.calls[name, way] += 1
        return hand_back(keys, *given)

    return _hidden_from_dynamo(kernel)


def _max_pool1d(original: Any) -> Callable[..., Any]:
    """Where the CPU needs no gradient, torch's `max_pool1d` calls no operator of the others."""
    ours = _kernel(_Operator("max_pool1d", "max", 1, False, False), "CPU", original)

    def kernel(keys: torch.DispatchKeySet, x: Tensor, *options: Any) -> Any:
        is_seen = is_observed() or torch.autograd.forward_ad._current_level >= 0
        if is_seen or not is_plain(x) or (x.requires_grad and torch.is_grad_enabled()):
            return original.call_boxed(keys, x, *options)
        return ours(keys, x, *options)

    return _hidden_from_dynamo(kernel)


_libraries: list[torch.library.Library] = []
_switching = threading.Lock()


def is_enabled() -> bool:
    return bool(_libraries)


def enable() -> contextlib.AbstractContextManager[object]:
    """Send torch's own pooling operators to our kernels, in all threads, until `disable()`.

    As a context manager, it leaves things as it found them.
    """
    if not hasattr(torch.library, "get_kernel"):
        raise RuntimeError(f"enable() needs torch 2.9 or later, not {torch.__version__}")
    with _switching:
        if _libraries:
            return contextlib.nullcontext()
        _libraries.append(library := torch.library.Library("aten", "IMPL"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            _register(library)
    return _Enabled()


def _register(library: torch.library.Library) -> None:
    makers: list[tuple[str, str, Callable[[Any], Callable[..., Any]]]] = [
        (name, device, functools.partial(_kernel, operator, device))
        for name, operator in _operators().items()
        for device in ["CPU"] + ["CUDA"] * torch.backends.cuda.is_built()
    ]
    makers += [("max_pool1d", key, _max_pool1d) for key in ("AutogradCPU", "CPU")]
    for name, key, make in makers:
        original = torch.library.get_kernel(f"aten::{name}", key)
        library.impl(name, make(original), key, with_keyset=True)


class _Enabled(contextlib.AbstractContextManager[None]):
    def __exit__(self, *_: object) -> None:
        disable()


def disable() -> None:
    """Give torch its own kernels back."""
    with _switching:
        while _libraries:
            _libraries.pop()._destroy()
