"""The kernel language. docs/kernels.md is its manual, and docs/architecture.md its map."""

from .errors import KernelError
from .form.indices import Const
from .plain.helpers import (
    Span,
    across_lanes,
    any_lane,
    cast,
    clamp,
    decode,
    fma,
    lane_numbers,
    loop,
    maximum,
    minimum,
    pick,
    where,
)
from .plain.kernels import Kernel, kernel
from .plain.kernels import device_func as device

__all__ = [
    "Const", "Kernel", "KernelError", "Span", "across_lanes", "any_lane", "cast", "clamp", "decode",
    "device", "fma", "kernel", "lane_numbers", "loop", "maximum", "minimum", "pick", "where",
]  # fmt: skip
