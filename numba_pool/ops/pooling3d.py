"""The pooling functions whose rank is fixed at three."""

from __future__ import annotations

from typing import Any

from ..geometry.params import Quantization
from ..runtime.prepared import run
from .avg_pool import describe_avg, describe_avg_grad, describe_norm
from .max_pool import describe_max, describe_max_grad, describe_max_grad_grad


def max_pool3d(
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
    """`max_pool` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    spec = "3d", layout, window, stride, padding, dilation, ceil_mode
    options = spec, return_indices, quant, out_quant
    return run(describe_max, {"x": x}, options, out, then, layout)


def max_pool3d_grad(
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
    """`max_pool_grad` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    spec = "3d", layout, window, stride, padding, dilation, ceil_mode
    options = (spec,)
    return run(describe_max_grad, {"x": x, "grad": grad}, options, out, None, layout)


def max_pool3d_grad_grad(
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
    """`max_pool_grad_grad` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    spec = "3d", layout, window, stride, padding, dilation, ceil_mode
    options = (spec,)
    return run(describe_max_grad_grad, {"x": x, "grad_grad": grad_grad}, options, out, None, layout)


def avg_pool3d(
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
    """`avg_pool` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    spec = "3d", layout, window, stride, padding, dilation, ceil_mode
    options = spec, count_include_pad, divisor_override, quant, out_quant
    return run(describe_avg, {"x": x}, options, out, then, layout)


def avg_pool3d_grad(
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
    """`avg_pool_grad` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    spec = "3d", layout, window, stride, padding, dilation, ceil_mode
    options = input_shape, spec, count_include_pad, divisor_override
    return run(describe_avg_grad, {"grad": grad}, options, out, None, layout)


def l2_pool3d(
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
    """`l2_pool` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    spec = "3d", layout, window, stride, padding, dilation, ceil_mode
    options = spec, (), count_include_pad, quant, out_quant
    return run(describe_norm, {"x": x}, options, out, then, layout)
