"""The language that kernels are written in. See docs/kernels.md."""

from .arguments import Const, Extent, decode
from .control import loop
from .formats import Format, higher_ordinal
from .kernel import Kernel, kernel
from .lanes import across_lanes, any_lane, combine_all, interleave, lane_numbers, pick
from .maths import exp, floor, fma, isfinite, isnan, per, positive_power, sqrt
from .memory import Buffer, Span
from .rewrite import device
from .trace import KernelError, current
from .values import (
    Number,
    Value,
    cast,
    clamp,
    full,
    is_known,
    maximum,
    minimum,
    quotient,
    view,
    where,
)

__all__ = [
    "Buffer", "Const", "Extent", "Format", "Kernel", "KernelError", "Number", "Span", "Value",
    "across_lanes", "any_lane", "cast", "clamp", "combine_all", "current", "decode", "device",
    "exp", "floor", "fma", "full", "higher_ordinal", "interleave", "is_known", "isfinite", "isnan",
    "kernel", "lane_numbers", "loop", "maximum", "minimum", "per", "pick", "positive_power",
    "quotient", "sqrt", "view", "where",
]  # fmt: skip
