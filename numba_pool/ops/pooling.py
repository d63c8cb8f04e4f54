"""The pooling functions with a window. docs/pooling.md describes their arguments."""

from __future__ import annotations

from typing import Any

from ..geometry.params import Quantization
from ..runtime.prepared import run
from .avg_pool import describe_avg, describe_avg_grad, describe_norm, describe_norm_grad
from .max_pool import describe_max, describe_max_grad, describe_max_grad_grad


def max_pool(
    x: Any,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """Each window's maximum. Indices are int64, flat over one image's spatial axes."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = spec, return_indices, quant, out_quant
    return run(describe_max, {"x": x}, options, out, then, layout)


def max_pool_grad(
    x: Any,
    grad: Any,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: Any = None,
) -> Any:
    """Add each window's `grad` to that window's first maximum."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = (spec,)
    return run(describe_max_grad, {"x": x, "grad": grad}, options, out, None, layout)


def max_pool_grad_grad(
    x: Any,
    grad_grad: Any,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: Any = None,
) -> Any:
    """Read `grad_grad`, which has x's shape, at each window's first maximum."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = (spec,)
    return run(describe_max_grad_grad, {"x": x, "grad_grad": grad_grad}, options, out, None, layout)


def avg_pool(
    x: Any,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """Each window's mean. For integers it is exact, with halves away from zero."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = spec, count_include_pad, divisor_override, quant, out_quant
    return run(describe_avg, {"x": x}, options, out, then, layout)


def avg_pool_grad(
    input_shape: Any,
    grad: Any,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    layout: str | None = None,
    out: Any = None,
) -> Any:
    """The gradient of `avg_pool`."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = input_shape, spec, count_include_pad, divisor_override
    return run(describe_avg_grad, {"grad": grad}, options, out, None, layout)


def l2_pool(
    x: Any,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """Each window's root mean square."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = spec, (), count_include_pad, quant, out_quant
    return run(describe_norm, {"x": x}, options, out, then, layout)


def l2_pool_grad(
    x: Any,
    grad: Any,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    layout: str | None = None,
    out: Any = None,
) -> Any:
    """The gradient of `l2_pool`. It is zero for a window of zeros."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = spec, (), count_include_pad
    return run(describe_norm_grad, {"x": x, "grad": grad}, options, out, None, layout)


def lp_pool(
    x: Any,
    p: float,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: Any = None,
    then: Any = None,
) -> Any:
    """Each window's norm, `sum(abs(x) ** p) ** (1 / p)`."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = spec, (p,), False, None
    return run(describe_norm, {"x": x}, options, out, then, layout)


def lp_pool_grad(
    x: Any,
    grad: Any,
    p: float,
    window: Any,
    stride: Any = None,
    padding: Any = "valid",
    *,
    dilation: Any = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: Any = None,
) -> Any:
    """The gradient of `lp_pool`. It is zero for a window of zeros."""
    spec = "regular", layout, window, stride, padding, dilation, ceil_mode
    options = spec, (p,), False
    return run(describe_norm_grad, {"x": x, "grad": grad}, options, out, None, layout)
