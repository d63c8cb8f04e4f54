"""A variant for global pooling: fold each image into a shorter one, in parallel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....lang.machine import Extent, Number, Span, Value, decode, minimum, quotient, where
from .reductions import Divisor, Reduction
from .tiling import Tap


@dataclass(frozen=True)
class Folding:
    """An image's elements are laid in rows of whole pixels, and each `rows` of them become one.

    Channels keep their places in a row, so the result is an image again, and can be folded on.
    """

    length: Number  # elements in an image
    row_length: Number
    rows: Number
    grid: tuple[Extent, Extent]  # result rows in an image, and work-items in a row
    lanes: int
    granule: int
    is_ragged: bool  # an image may end within a row

    def reduce(self, item: Number, reduction: Reduction) -> Iterator[tuple[Fold, Value]]:
        image, row, group = decode(item, self.grid)
        fold = Fold(self, image, row, minimum(group * self.lanes, self.row_length - self.lanes))
        yield fold, fold.reduce(reduction)


@dataclass(frozen=True, eq=False)
class Fold:
    """Stands in for a `Window`."""

    folding: Folding
    image: Number
    row: Number
    column: Number

    @property
    def span(self) -> Span:
        folding = self.folding
        row = self.image * folding.grid[0].length + self.row
        return Span(row * folding.row_length + self.column, folding.lanes, granule=folding.granule)

    def count(self, divisor: Divisor, dtype: np.dtype) -> Number:
        return divisor.at((), dtype)

    def reduce(self, reduction: Reduction) -> Value:
        folding = self.folding
        first = self.row * folding.rows * folding.row_length + self.column
        start, left = self.image * folding.length + first, folding.length - first

        def term(row: Value, high: Number = None) -> Value:
            span = Span(
                start + row * folding.row_length, folding.lanes, None, high, folding.granule
            )
            value = reduction.term(Tap(span, (), ()))
            return value if span.is_whole else reduction.only_where(span.mask(), value)

        whole_rows = minimum(folding.rows, quotient(left + self.column, folding.row_length))
        total = reduction.over(0, whole_rows, folding.lanes, term)
        if not folding.is_ragged:
            return total
        rest = where(whole_rows < folding.rows, left - whole_rows * folding.row_length, 0)
        return reduction.combine(total, term(whole_rows, rest))

    def reduce_slowly(self, reduction: Reduction, wanted: Number = True) -> Value:
        return self.reduce(reduction)
