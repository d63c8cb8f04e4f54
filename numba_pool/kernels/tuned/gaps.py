"""The voxels of a volume that hold no data."""

from __future__ import annotations

from dataclasses import dataclass

from ...lang.machine import Buffer, Number, Place, Value, cast, full, isnan, span_of, view, where
from .conversions import rounded
from .exact import Exact, ExactSteps


@dataclass(frozen=True)
class Gaps:
    nodata: Number = None  # a NumPy number. For NaN, there is `skips_nan`
    skips_nan: bool = False
    filling: Number = None  # the bits of a result that is a gap, as a uint64

    def __bool__(self) -> bool:
        return self.filling is not None

    def hold(self, x: Buffer, place: Place) -> Number:
        """Whether the voxels at a place are gaps."""
        value = x.unmasked(place)
        is_nodata = self.nodata is not None and value == cast(self.nodata, value.dtype)
        return is_nodata | isnan(value) if self.skips_nan else is_nodata

    def store(self, y: Buffer, place: Place, value: Value | Exact, is_empty: Number) -> None:
        """A result, unless its block is empty. Linked steps leave a gap alone."""
        span = span_of(place)
        if isinstance(value, Exact):
            assert isinstance(y.then, ExactSteps)
            bits = y.then.finish(value, span, y.format)
        else:
            bits = (y.then or rounded)(full(value, value.dtype, span.lanes), span, y.format)
        if self:
            storage = y.format.storage
            filling = view(cast(self.filling, f"u{storage.itemsize}"), storage)
            bits = where(is_empty, filling, bits)
        y.write_bits(span, bits)
