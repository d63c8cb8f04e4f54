"""The functional forms, with the signatures and defaults of `torch.nn.functional`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import library


def _per_axis(name: str, value: Any, rank: int, least: int = 1) -> list[Any]:
    given = list(value) if hasattr(value, "__len__") else [value]
    if len(given) not in (1, rank):
        raise ValueError(f"{name} must be an integer or have {rank} entries, not {value!r}")
    for number in given:
        if isinstance(number, bool) or not (
            isinstance(number, int) or hasattr(number, "__index__")
        ):
            raise TypeError(f"{name} must hold integers, not {value!r}")
        if number < least:
            raise ValueError(f"{name} must be at least {least}, not {value!r}")
    given = [n if isinstance(n, (int, torch.SymInt)) else int(n) for n in given]
    return given * (rank // len(given))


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


def _bins(rank: int, x: Tensor, output_size: Any) -> list[int]:
    """An entry of None keeps that axis's size."""
    if isinstance(output_size, (list, tuple)) and len(output_size) == rank <= x.dim():
        output_size = [
            x.shape[n - rank] if size is None else size for n, size in enumerate(output_size)
        ]
    return _per_axis("output_size", output_size, rank)


def _batched(rank: int, x: Tensor) -> Tensor:
    if x.dim() not in (rank + 1, rank + 2):
        raise ValueError(
            f"input must have {rank + 1} or {rank + 2} axes, not shape {tuple(x.shape)}"
        )
    return x if x.dim() == rank + 2 else x.unsqueeze(0)


def _max(rank: int, x: Tensor, windows: list[int], return_indices: bool) -> Any:
    trains = x.requires_grad and torch.is_grad_enabled()
    extra = "indices" if return_indices else "winners" if trains else ""
    y, indices = library.max_pool(_batched(rank, x), windows, extra)
    if x.dim() == rank + 1:
        y, indices = y.squeeze(0), indices.squeeze(0)
    return (y, indices) if return_indices else y


def _avg(
    rank: int, x: Tensor, windows: list[int], include_pad: bool, override: int | None
) -> Tensor:
    y: Tensor = library.avg_pool(_batched(rank, x), windows, include_pad, override)
    return y if x.dim() == rank + 2 else y.squeeze(0)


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
    return _max(1, input, _bins(1, input, output_size), return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _max(2, input, _bins(2, input, output_size), return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _max(3, input, _bins(3, input, output_size), return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    return _avg(1, input, _bins(1, input, output_size), False, None)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    return _avg(2, input, _bins(2, input, output_size), False, None)


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    return _avg(3, input, _bins(3, input, output_size), False, None)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    if input.dim() < 3:
        raise ValueError(f"input must have 3 or more axes, not shape {tuple(input.shape)}")
    (size,) = _per_axis("size", size, 1)
    return library.local_response_norm(input, size, alpha, beta, k)
