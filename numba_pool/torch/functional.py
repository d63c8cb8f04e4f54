"""The functional forms, with the signatures and defaults of `torch.nn.functional`."""

from __future__ import annotations

from operator import index
from typing import Any

import torch
from torch import Tensor

from . import library
from .results import SAME_SIZE


def _is_traced(number: Any) -> bool:
    """Whether it may come from a tensor's sizes, and so change when the trace is replayed."""
    return isinstance(number, Tensor) and torch.jit.is_tracing()


def _refuse_traced(**numbers: Any) -> None:
    for name, number in numbers.items():
        if _is_traced(number):
            raise TypeError(f"{name} must be a plain number under jit.trace, which would freeze it")


def _integer(name: str, number: Any, value: Any, least: int) -> Any:
    """One entry of the argument `value`."""
    if type(number) is not int:
        if _is_traced(number) and not number.is_floating_point():
            return number
        if isinstance(number, bool) or not hasattr(number, "__index__"):
            raise TypeError(f"{name} must hold integers, not {value!r}")
        number = number if isinstance(number, torch.SymInt) else index(number)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return number


def _per_axis(name: str, value: Any, rank: int, least: int = 1) -> list[Any]:
    if type(value) is int and value >= least:  # the usual case, kept quick
        return [value] * rank
    is_several = hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
    given = list(value) if is_several else [value]
    if len(given) not in (1, rank):
        raise ValueError(f"{name} must be an integer or have {rank} entries, not {value!r}")
    return [_integer(name, number, value, least) for number in given] * (rank // len(given))


def _windows(
    rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[int]:
    is_default = stride is None or (isinstance(stride, (list, tuple)) and not stride)
    groups = (
        _per_axis("kernel_size", kernel_size, rank),
        _per_axis("stride", kernel_size if is_default else stride, rank),
        _per_axis("padding", padding, rank, 0),
        _per_axis("dilation", dilation, rank),
        [int(ceil_mode)] * rank,
    )
    return [group[axis] for axis in range(rank) for group in groups]


def _bins(rank: int, output_size: Any) -> list[int]:
    """An entry of None keeps that axis's size."""
    if isinstance(output_size, (list, tuple)) and len(output_size) == rank:
        return [
            SAME_SIZE if size is None else _integer("output_size", size, output_size, 1)
            for size in output_size
        ]
    return _per_axis("output_size", output_size, rank)


def _check_rank(rank: int, x: Tensor) -> None:
    if x.dim() not in (rank + 1, rank + 2):
        raise ValueError(
            f"input must have {rank + 1} or {rank + 2} axes, not shape {tuple(x.shape)}"
        )


def _stacked(windows: list[Any]) -> Tensor:
    return torch.stack(
        [n.reshape(()) if _is_traced(n) else torch.full((), n, device="cpu") for n in windows]
    )


def _max(rank: int, x: Tensor, windows: list[int], return_indices: bool) -> Any:
    _check_rank(rank, x)
    is_tracing = torch.jit.is_tracing()  # and a trace must be the same with and without gradients
    trains = x.requires_grad and torch.is_grad_enabled() and not is_tracing
    extra = "indices" if return_indices else "winners" if trains else ""
    if is_tracing and any(map(_is_traced, windows)):
        y, indices = library.traced_max_pool(x, _stacked(windows), extra)
    else:
        y, indices = library.max_pool(x, windows, extra)
    return (y, indices) if return_indices else y


def _avg(
    rank: int, x: Tensor, windows: list[int], include_pad: bool, override: int | None
) -> Tensor:
    _check_rank(rank, x)
    if torch.jit.is_tracing():
        _refuse_traced(divisor_override=override)
        if any(map(_is_traced, windows)):
            return library.traced_avg_pool(x, _stacked(windows), include_pad, override)
    return library.avg_pool(x, windows, include_pad, override)


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return _max(
        1, input, _windows(1, kernel_size, stride, padding, dilation, ceil_mode), return_indices
    )


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return _max(
        2, input, _windows(2, kernel_size, stride, padding, dilation, ceil_mode), return_indices
    )


def max_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return _max(
        3, input, _windows(3, kernel_size, stride, padding, dilation, ceil_mode), return_indices
    )


def avg_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    windows = _windows(1, kernel_size, stride, padding, 1, ceil_mode)
    return _avg(1, input, windows, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    windows = _windows(2, kernel_size, stride, padding, 1, ceil_mode)
    return _avg(2, input, windows, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    windows = _windows(3, kernel_size, stride, padding, 1, ceil_mode)
    return _avg(3, input, windows, count_include_pad, divisor_override)


def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _max(1, input, _bins(1, output_size), return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _max(2, input, _bins(2, output_size), return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _max(3, input, _bins(3, output_size), return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    return _avg(1, input, _bins(1, output_size), False, None)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    return _avg(2, input, _bins(2, output_size), False, None)


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    return _avg(3, input, _bins(3, output_size), False, None)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    if input.dim() < 3:
        raise ValueError(f"input must have 3 or more axes, not shape {tuple(input.shape)}")
    if torch.jit.is_tracing():
        _refuse_traced(size=size, alpha=alpha, beta=beta, k=k)
    (size,) = _per_axis("size", size, 1)
    return library.local_response_norm(input, size, alpha, beta, k)
