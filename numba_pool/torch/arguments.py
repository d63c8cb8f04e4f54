"""Reading the arguments of torch's pools into `windows`, which pools.py describes."""

from __future__ import annotations

from operator import index
from typing import Any

import torch

from .results import SAME_SIZE


def _integer(name: str, number: Any, value: Any, least: int) -> Any:
    """One entry of the argument `value`."""
    if type(number) is not int:
        if isinstance(number, bool) or not hasattr(number, "__index__"):
            raise TypeError(f"{name} must hold integers, not {value!r}")
        number = number if isinstance(number, torch.SymInt) else index(number)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return number


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> list[Any]:
    is_several = hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
    given = list(value) if is_several else [value]
    if len(given) not in (1, rank):
        raise ValueError(f"{name} must be an integer or have {rank} entries, not {value!r}")
    return [_integer(name, number, value, least) for number in given] * (rank // len(given))


def regular(
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[int]:
    is_default = stride is None or (isinstance(stride, (list, tuple)) and not stride)
    groups = (
        per_axis("kernel_size", kernel_size, rank),
        per_axis("stride", kernel_size if is_default else stride, rank),
        per_axis("padding", padding, rank, 0),
        per_axis("dilation", dilation, rank),
        [int(ceil_mode)] * rank,
    )
    return [group[axis] for axis in range(rank) for group in groups]


def for_means(
    rank: int,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> tuple[list[int], bool, int | None]:
    windows = regular(rank, kernel_size, stride, padding, 1, ceil_mode)
    return windows, count_include_pad, divisor_override


def adaptive(rank: int, output_size: Any) -> list[int]:
    """An entry of None keeps that axis's size."""
    if isinstance(output_size, (list, tuple)) and len(output_size) == rank:
        return [
            SAME_SIZE if size is None else _integer("output_size", size, output_size, 0)
            for size in output_size
        ]
    return per_axis("output_size", output_size, rank, 0)
