"""Integers that stand for real numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .. import checks
from ..lang.machine import Buffer


@dataclass(frozen=True)
class Quantization:
    """A stored integer `q` stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checks.real("scale", self.scale))
        object.__setattr__(
            self, "zero_point", checks.integer("zero_point", self.zero_point, -128, 255)
        )
        if not 1e-30 <= self.scale <= 1e30:
            raise ValueError(f"scale must be from 1e-30 to 1e30, not {self.scale}")


def quantizations(
    dtype: np.dtype, quant: Quantization | None, out_quant: Quantization | None = None
) -> tuple[Quantization | None, Quantization | None]:
    """The input's and the result's quantization, checked against their dtype."""
    if quant is None and out_quant is not None:
        raise ValueError(
            f"out_quant={checks.show(out_quant)} needs quant, the input's quantization"
        )
    for name, given in (("quant", quant), ("out_quant", out_quant)):
        if given is None:
            continue
        if not isinstance(given, Quantization):
            raise TypeError(f"{name} must be a Quantization, not {checks.show(given)}")
        checks.dtype("x", dtype, ("int8", "uint8"), f"{name}=")
        least = -128 if dtype.kind == "i" else 0
        checks.integer(
            f"the zero_point of {name} for {dtype}", given.zero_point, least, least + 255
        )
    return quant, out_quant or quant


def quantized(buffer: Buffer, quantization: Quantization | None) -> Buffer:
    if quantization is None:
        return buffer
    scale = buffer.format.real.type(quantization.scale)
    zero_point = np.int32(quantization.zero_point)
    return replace(buffer, format=replace(buffer.format, scale=scale, zero_point=zero_point))


def requantized(y: Buffer, quant: Quantization | None, out_quant: Quantization | None) -> Buffer:
    """A result has a scale only if it is not just in the input's steps."""
    return quantized(y, out_quant) if y.then or out_quant != quant else y
