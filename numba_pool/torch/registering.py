"""Registering a function with `torch.library`, and calling it with little overhead.

`torch.library.custom_op` would be shorter, but its autograd kernel drops tangents without a word.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from ..backends.tensors import is_observed, is_plain
from .recording import Derivative, Keep, recorder

_LIBRARY = torch.library.Library("numba_pool", "DEF")


def _define(function: Callable[..., Any]) -> torch._ops.OpOverload:
    schema = torch.library.infer_schema(function, mutates_args=())
    _LIBRARY.define(function.__name__ + schema, tags=(torch.Tag.pt2_compliant_tag,))
    return getattr(torch.ops.numba_pool, function.__name__).default


class Operator:
    """`results` allocates what the function returns, for real and for fake tensors.

    The function must treat the entries along its tensors' first axis independently.
    """

    def __init__(self, function: Callable[..., Any], results: Callable[..., Any]) -> None:
        self.function, self.registered = function, _define(function)
        _LIBRARY.impl(self.registered, self._compute, "CompositeExplicitAutograd")
        _LIBRARY.impl(self.registered, self._differentiate, "Autograd", with_keyset=True)
        torch.library.register_fake(self.registered, results, lib=_LIBRARY)
        torch.library.register_vmap(self.registered, self._map, lib=_LIBRARY)

    def derive(self, keep: Keep, derivatives: dict[int, Derivative]) -> None:
        """Give it a derivative for each of its floating-point tensors, by their positions."""
        self._record = recorder(self.function.__name__, keep, derivatives)

    def __call__(self, *arguments: Any) -> Any:
        # The dispatcher doubles the cost of a call, and has nothing to add for plain tensors.
        if torch.compiler.is_compiling() or is_observed() or forward_ad._current_level >= 0:
            return self.registered(*arguments)
        trains = False
        for argument in arguments:
            if isinstance(argument, Tensor):
                if type(argument) is not Tensor or not is_plain(argument):
                    return self.registered(*arguments)
                trains = trains or argument.requires_grad
        if trains and torch.is_grad_enabled():
            return self._record(self.function, *arguments)
        return self.function(*arguments)

    @torch._disable_dynamo
    def _compute(self, *arguments: Any) -> Any:
        """The dispatcher's last stop, where all derivatives have been seen to."""
        with torch.no_grad(), forward_ad._set_fwd_grad_enabled(False):
            return self.function(*arguments)

    @torch._disable_dynamo
    def _differentiate(self, keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        """The dispatcher comes here once for autograd, and once for each `torch.func` transform."""
        # A node's forward would switch differentiation off, for the outer transforms too.
        with torch._C._AutoDispatchBelowAutograd():
            result = self.registered.redispatch(keys & torch._C._after_autograd_keyset, *arguments)
        with enable_single_level_autograd_function():
            return self._record(lambda *_: result, *arguments)

    def _map(self, info: Any, axes: Sequence[int | None], *arguments: Any) -> tuple[Any, Any]:
        """`vmap` in one call, with the mapped axis folded into the first."""
        count, folded = info.batch_size, list(arguments)
        for n, (given, axis) in enumerate(zip(arguments, axes, strict=True)):
            if isinstance(given, Tensor):
                stack = (
                    given.expand(count, *given.shape) if axis is None else given.movedim(axis, 0)
                )
                folded[n], length = stack.flatten(0, 1), stack.shape[1]
        result = self.registered(*folded)
        if isinstance(result, Tensor):
            return result.unflatten(0, (count, length)), 0
        return tuple(each.unflatten(0, (count, length)) for each in result), 0


def operator(results: Callable[..., Any]) -> Callable[[Callable[..., Any]], Operator]:
    return lambda function: Operator(function, results)


def composite(function: Callable[..., Any]) -> torch._ops.OpOverload:
    """Register a function of other operators, which `jit.trace` then records as one step."""
    registered = _define(function)
    _LIBRARY.impl(registered, function, "CompositeImplicitAutograd")
    return registered
