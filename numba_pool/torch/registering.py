"""Registering a function with `torch.library`, and calling it with little overhead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class Operator:
    """`results` allocates what the function returns, for real and for fake tensors."""

    def __init__(self, function: Callable[..., Any], results: Callable[..., Any]) -> None:
        self.function = function
        name = f"numba_pool::{function.__name__}"
        self.registered = torch.library.custom_op(name, function, mutates_args=())
        self.registered.register_fake(results)
        self.differentiable: Callable[..., Any] = self.registered

    def derive(self, keep: Callable[..., None], backward: Callable[..., Any]) -> None:
        """Give it the two halves of an autograd formula."""
        self.registered.register_autograd(backward, setup_context=keep)

        def forward(ctx: Any, *arguments: Any) -> Any:
            result = self.function(*arguments)
            keep(ctx, arguments, result)
            return result

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        node: Any = type(self.function.__name__, (torch.autograd.Function,), methods)
        self.differentiable = node.apply

    def __call__(self, *arguments: Any) -> Any:
        # Going through the dispatcher doubles the cost of a call. Only tracers and modes need it.
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        if _is_observed() or any(type(t) is not Tensor or t.is_meta for t in tensors):
            return self.registered(*arguments)
        trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        return (self.differentiable if trains else self.function)(*arguments)


def _is_observed() -> bool:
    return bool(
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def operator(results: Callable[..., Any]) -> Callable[[Callable[..., Any]], Operator]:
    return lambda function: Operator(function, results)
