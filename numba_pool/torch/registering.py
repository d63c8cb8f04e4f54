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
from ..runtime.calls import shortcuts
from ..runtime.prepared import remember
from .launching import Launcher, Work, key_of
from .recording import Derivative, Keep, recorder

_LIBRARY = torch.library.Library("numba_pool", "DEF")


class Operator:
    """`work` takes the schema's arguments, and `results` allocates, for real and for fake tensors.

    The work must treat the entries along its tensors' first axis independently.
    """

    def __init__(self, work: Callable[..., Work], schema: str, results: Callable[..., Any]) -> None:
        self.work, self.results = work, results
        _LIBRARY.define(work.__name__ + schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.registered = getattr(torch.ops.numba_pool, work.__name__).default
        _LIBRARY.impl(self.registered, self._compute, "CompositeExplicitAutograd")
        _LIBRARY.impl(self.registered, self._differentiate, "Autograd", with_keyset=True)
        torch.library.register_fake(self.registered, results, lib=_LIBRARY)
        torch.library.register_vmap(self.registered, self._map, lib=_LIBRARY)

    def derive(self, keep: Keep, derivatives: dict[int, Derivative]) -> None:
        """Give it a derivative for each of its floating-point tensors, by their positions."""
        self._record = recorder(self.work.__name__, keep, derivatives)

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
            return self._record(self._launch, *arguments)
        return self._launch(*arguments)

    def _launch(self, *arguments: Any) -> Any:
        launcher = shortcuts.get(key := key_of(self, arguments))
        if launcher is None:
            results = self.results(*arguments)
            results = results if isinstance(results, tuple) else (results,)
            launcher = remember(shortcuts, key, Launcher(self.work(*arguments), arguments, results))
        return launcher(arguments)

    @torch._disable_dynamo
    def _compute(self, *arguments: Any) -> Any:
        """The dispatcher's last stop, where all derivatives have been seen to."""
        return self._launch(*arguments)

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


def operator(schema: str, results: Callable[..., Any]) -> Callable[[Callable[..., Work]], Operator]:
    return lambda work: Operator(work, schema, results)
