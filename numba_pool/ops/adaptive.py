"""The pooling functions whose windows follow from the input's size: global and adaptive."""

from __future__ import annotations

from typing import Any

from ..geometry.layout import Layout
from ..geometry.params import Quantization
from ..runtime.prepared import run, spec_of
from .avg_pool import describe_avg, describe_avg_grad, describe_norm
from .max_pool import describe_max, describe_max_grad


def global_max_pool(
    x: Any,
    *,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """Each image's maximum for each channel. Spatial axes are kept, with size 1."""
    spec = "global", layout
    options = spec, False, quant, out_quant
    return run(describe_max, {"x": x}, options, out, then, layout)


def global_avg_pool(
    x: Any,
    *,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """Each image's mean for each channel. Spatial axes are kept, with size 1."""
    spec = "global", layout
    options = spec, False, None, quant, out_quant
    return run(describe_avg, {"x": x}, options, out, then, layout)


def global_l2_pool(
    x: Any,
    *,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """Each image's root mean square for each channel. Spatial axes are kept, with size 1."""
    spec = "global", layout
    options = spec, (), False, quant, out_quant
    return run(describe_norm, {"x": x}, options, out, then, layout)


def adaptive_max_pool(
    x: Any,
    output_size: Any,
    *,
    return_indices: bool = False,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """The maximum of each of PyTorch's bins."""
    spec = "adaptive", layout, output_size
    options = spec, return_indices, quant, out_quant
    return run(describe_max, {"x": x}, options, out, then, layout)


def adaptive_max_pool_grad(
    x: Any, grad: Any, output_size: Any = None, *, layout: str | None = None, out: Any = None
) -> Any:
    """The gradient of `adaptive_max_pool`. `output_size` follows from `grad` if left out."""
    spec = "adaptive", layout, _bins(grad, output_size, layout)
    options = (spec,)
    return run(describe_max_grad, {"x": x, "grad": grad}, options, out, None, layout)


def adaptive_avg_pool(
    x: Any,
    output_size: Any,
    *,
    layout: str | None = None,
    out: Any = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Any = None,
) -> Any:
    """The mean of each of PyTorch's bins."""
    spec = "adaptive", layout, output_size
    options = spec, False, None, quant, out_quant
    return run(describe_avg, {"x": x}, options, out, then, layout)


def adaptive_avg_pool_grad(
    input_shape: Any,
    grad: Any,
    output_size: Any = None,
    *,
    layout: str | None = None,
    out: Any = None,
) -> Any:
    """The gradient of `adaptive_avg_pool`. `output_size` follows from `grad` if left out."""
    spec = "adaptive", layout, _bins(grad, output_size, layout)
    options = input_shape, spec, False, None
    return run(describe_avg_grad, {"grad": grad}, options, out, None, layout)


def _bins(grad: Any, output_size: Any, layout: Any) -> Any:
    if output_size is not None:
        return output_size
    return Layout.of("grad", spec_of(grad, "grad").shape, layout).spatial
