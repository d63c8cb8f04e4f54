"""The functional forms, with the signatures and defaults of `torch.nn.functional`."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from . import choosing


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool1d`."""
    options = kernel_size, stride, padding, dilation, ceil_mode, return_indices
    return choosing.pool("max_pool1d", input, options)


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool2d`."""
    options = kernel_size, stride, padding, dilation, ceil_mode, return_indices
    return choosing.pool("max_pool2d", input, options)


def max_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool3d`."""
    options = kernel_size, stride, padding, dilation, ceil_mode, return_indices
    return choosing.pool("max_pool3d", input, options)


def avg_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `torch.nn.functional.avg_pool1d`."""
    options = kernel_size, stride, padding, ceil_mode, count_include_pad
    return choosing.pool("avg_pool1d", input, options)


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool2d`."""
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return choosing.pool("avg_pool2d", input, options)


def avg_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool3d`."""
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return choosing.pool("avg_pool3d", input, options)


def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """As `torch.nn.functional.adaptive_max_pool1d`."""
    return choosing.pool("adaptive_max_pool1d", input, (output_size, return_indices))


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """As `torch.nn.functional.adaptive_max_pool2d`."""
    return choosing.pool("adaptive_max_pool2d", input, (output_size, return_indices))


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """As `torch.nn.functional.adaptive_max_pool3d`."""
    return choosing.pool("adaptive_max_pool3d", input, (output_size, return_indices))


def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool1d`."""
    return choosing.pool("adaptive_avg_pool1d", input, (output_size,))


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool2d`."""
    return choosing.pool("adaptive_avg_pool2d", input, (output_size,))


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool3d`."""
    return choosing.pool("adaptive_avg_pool3d", input, (output_size,))


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """As `torch.nn.functional.local_response_norm`."""
    return choosing.normalize(input, size, alpha, beta, k)
