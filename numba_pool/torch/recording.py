"""Recording a call for autograd, in reverse and in forward mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

Keep = Callable[..., Sequence[Any]]
"""From an operator's result and arguments, picks what its derivatives need."""


class Derivative(NamedTuple):
    """Of an operator's first result by one argument. Both halves also take what was kept."""

    pull: Callable[..., Tensor]  # the result's gradient to the argument's
    push: Callable[..., Tensor]  # the argument's tangent to the result's


def recorder(name: str, keep: Keep, derivatives: dict[int, Derivative]) -> Callable[..., Any]:
    """A function `record(compute, *arguments)`, which gives `compute(*arguments)` a history."""

    def forward(ctx: Any, compute: Callable[..., Any], *arguments: Any) -> Any:
        result = compute(*arguments)
        _save(ctx, keep(result, *arguments))
        ctx.set_materialize_grads(False)  # or zeros of the indices' size would be made
        ctx.more_results = len(result) - 1 if isinstance(result, tuple) else 0
        return result

    def backward(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        is_wanted, kept = ctx.needs_input_grad, _restore(ctx, ctx.saved_tensors)
        grads: list[Tensor | None] = [None] * len(is_wanted)
        for n, derivative in derivatives.items():
            if grad is not None and is_wanted[1 + n]:
                grads[1 + n] = derivative.pull(grad, *kept)
        return tuple(grads)

    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        # torch switches forward mode off here, which would make the jvp of a jvp zero.
        with forward_ad._set_fwd_grad_enabled(True):
            kept = _restore(ctx, [_primal(tensor) for tensor in ctx.saved_tensors])
            terms = [
                d.push(tangents[n], *kept)
                for n, d in derivatives.items()
                if tangents[n] is not None
            ]
            tangent = reduce(torch.add, terms)
        return (tangent, *[None] * ctx.more_results) if ctx.more_results else tangent

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    # A `Function` would hand the call to `torch.func`, which the dispatcher has already done.
    node: Any = type(name, (torch.autograd.function._SingleLevelFunction,), methods)
    return node.apply


def _save(ctx: Any, kept: Sequence[Any]) -> None:
    """Tensors go through torch, which notices if they change and frees them after use."""
    tensors = [thing if isinstance(thing, Tensor) else None for thing in kept]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.others = [None if isinstance(thing, Tensor) else thing for thing in kept]


def _restore(ctx: Any, tensors: Sequence[Tensor | None]) -> list[Any]:
    return [other if t is None else t for t, other in zip(tensors, ctx.others, strict=True)]


def _primal(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else forward_ad.unpack_dual(tensor, level=0).primal
