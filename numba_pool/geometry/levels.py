"""One level of a pyramid: its blocks in the level before, and in the source."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..checks import Shape
from .axes import Axis
from .pooled import Geometry, unpooled

_LONGEST_COMPILED_IN = 32


def _block_axis(size: int, factor: int) -> Axis:
    if factor > _LONGEST_COMPILED_IN:  # so cutting it costs no new kernel
        factor = min(factor, max(size, _LONGEST_COMPILED_IN + 1))
    if factor == 1:
        return unpooled(size)
    return Axis(size, -(-size // factor), factor, factor, ceil_mode=True)


def shrunk(shape: Shape, factors: Shape) -> Shape:
    return tuple(-(-n // factor) for n, factor in zip(shape, factors, strict=True))


@dataclass(frozen=True)
class Level:
    source: Shape
    before: Shape  # the factors of all earlier levels together
    factors: Shape
    voxels: int  # of the source, in the largest block

    @classmethod
    def chain(cls, source: Shape, factors: Sequence[Shape]) -> Iterator[Level]:
        before = (1,) * len(source)
        for own in factors:
            totals = tuple(a * b for a, b in zip(before, own, strict=True))
            yield cls(source, before, own, math.prod(map(min, source, totals)))
            before = totals

    @property
    def totals(self) -> Shape:
        return tuple(a * b for a, b in zip(self.before, self.factors, strict=True))

    @property
    def input_shape(self) -> Shape:
        return shrunk(self.source, self.before)

    @property
    def shape(self) -> Shape:
        return shrunk(self.source, self.totals)

    def geometries(self, order: Sequence[int]) -> tuple[Geometry, Geometry]:
        """Over the level before, and over the source. Both pool the `pooled_axes`."""
        step, whole = (
            [_block_axis(shape[n], factors[n]) for n in order]
            for shape, factors in ((self.input_shape, self.factors), (self.source, self.totals))
        )
        pooled = self.pooled_axes(order)
        first, stop = order.index(pooled[0]), order.index(pooled[-1]) + 1
        batch, channels = (math.prod(a.size for a in ends) for ends in (step[:first], step[stop:]))
        step, whole = step[first:stop], whole[first:stop]
        return Geometry(batch, tuple(step), channels), Geometry(batch, tuple(whole), channels)

    def pooled_axes(self, order: Sequence[int]) -> Sequence[int]:
        """From the first to the last that has been shrunk."""
        places = [place for place, n in enumerate(order) if self.totals[n] > 1] or [len(order) - 1]
        return order[places[0] : places[-1] + 1]
