"""Users' windowed operators: their kernel sees one window, and runs on all lanes of a work-item."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...lang import KernelError, embedded
from ...lang.errors import NotKnownError
from ...lang.form.control import Variable
from ...lang.form.nodes import BOOL, INT64
from ...lang.machine import Buffer, Format, Number, Value, full, kernel
from ...lang.meaning.arrays import element, offset_of
from ...lang.meaning.dialect import Indexed
from ...lang.meaning.kinds import element_kind
from ...lang.meaning.numbers import Numeric, Unknown, select, truth_of, truth_value
from ...lang.meaning.objects import Native
from ...lang.meaning.snapshots import Snapshot
from ...lang.meaning.tracing import call
from ...lang.syntax.state import Inert
from .exact import Exact, ExactSteps
from .windows.pool import Pool, Window
from .windows.tiling import Tap


@kernel
def custom_pool(
    item: Value,
    x: Buffer,
    y: Buffer,
    pool: Pool,
    function: Snapshot,
    sides: tuple[int, ...],
    dtype: np.dtype,
) -> None:
    """`sides` are the window's lengths along the last of the pool's axes."""
    window = pool.window(item)
    parts = [Variable(part, pool.width) for part in (y.format.real, INT64, BOOL)]
    run = functools.partial(_run, _Source(sides, dtype, y.format, x, window), parts)
    embedded.embed(function, run, pool.width, window.span.is_whole or window.span.mask())
    result = Exact(*[part.get() for part in parts])
    if isinstance(y.then, ExactSteps):
        y.write_bits(window, y.then.finish(result, window.span, y.format))
    else:
        y.write_bits(
            window, (Exact(result.real) if y.format.is_float else result).encoded(y.format)
        )


def snapshot_of(function: object, sides: tuple[int, ...], dtype: np.dtype) -> Snapshot:
    source = _Source(sides, dtype, Format(dtype.name, np.dtype("f8")))
    return embedded.snapshot_of(
        function, (sides, dtype), lambda: [functools.partial(_run, source, [])]
    )


def _run(source: _Source, results: Sequence[Variable], function: object) -> None:
    y = _Result(source)
    if call(function, _Item(), source, y, _Pool(source)) is not None:
        raise KernelError("a kernel returns nothing: write y[window]")
    embedded.hand_over([full(v.get(), v.dtype, 1) for v in y.parts[: len(results)]], list(results))


class _Item(Inert):
    """A work-item is several windows wide, so its index means nothing to a user."""


@dataclass(frozen=True, eq=False)
class _Tap(Inert):
    source: _Source
    numbers: tuple[Numeric, ...]

    @property
    def inside(self) -> Numeric:
        """False where it is padding."""
        return truth_value(self.source.at(self, lambda tap: tap.inside, BOOL))


@dataclass(frozen=True, eq=False)
class _Source(Indexed):
    """The kernel's `x`. Without a window, it is only being traced for what it reads."""

    sides: tuple[int, ...]
    dtype: np.dtype
    form: Format
    x: Buffer | None = None
    window: Window | None = None

    def at(self, tap: object, read: Callable[[Tap], Number], dtype: np.dtype) -> Value:
        if not isinstance(tap, _Tap):
            raise KernelError("in a windowed operator, x takes one of window.taps()")
        if self.window and self.window.pool.columns and isinstance(tap.numbers[-1], Unknown):
            raise NotKnownError("a tap must be known at compile time here")

        def make(*values: Value) -> Value:
            assert self.window
            window, given = self.window, iter(values)
            numbers = [next(given) if isinstance(n, Unknown) else n for n in tap.numbers]
            numbers = [0] * (len(window.pool.axes) - len(numbers)) + numbers
            triples = enumerate(zip(window.pool.axes, window.position, numbers, strict=True))
            outer = len(window.pool.outer_axes)
            along = [(a.checked_tap if n < outer else a.tap)(o, t) for n, (a, o, t) in triples]
            return full(read(window.tap(tuple(along))), dtype, window.pool.width)

        return embedded.given(
            make, dtype, *(offset_of(n) for n in tap.numbers if isinstance(n, Unknown))
        )

    def read(self, tap: _Tap, padding: Numeric) -> Numeric:
        """The element at a tap, or `padding` where there is none."""
        bits = self.at(tap, lambda place: self.x.bits(place), self.form.storage)  # type: ignore[union-attr]
        return select(
            truth_of(tap.inside), element(bits, self.dtype, element_kind(self.dtype)), padding
        )

    def item(self, key: object) -> object:
        return self.read(key, element_kind(self.dtype).type(0))  # type: ignore[arg-type]

    def set_item(self, key: object, value: object) -> None:
        raise KernelError("a windowed operator writes only y[window]")


@dataclass(frozen=True, eq=False)
class _Pool(Inert):
    source: _Source

    def window(self, item: object) -> _Window:
        if not isinstance(item, _Item):
            raise KernelError("pool.window takes the kernel's own item")
        return _Window(self.source)


@dataclass(frozen=True, eq=False)
class _Window(Inert):
    source: _Source

    def taps(self) -> object:
        """Every cell in row-major order, padding too."""
        window = self.source.window
        is_shuffled = window is not None and bool(window.pool.columns)
        make = Native(functools.partial(_Tap, self.source))
        return call(_taps, make, self.source.sides, is_shuffled, ())


def _taps(
    make: Callable[..., _Tap], sides: tuple[int, ...], is_shuffled: bool, numbers: tuple[int, ...]
) -> Iterable[_Tap]:
    """Kernel code. If lanes run along the last axis, its taps are shuffles, and unrolled."""
    if not sides:
        yield make(numbers)
        return
    for t in iter(range(sides[0])) if is_shuffled and len(sides) == 1 else range(sides[0]):
        yield from _taps(make, sides[1:], is_shuffled, (*numbers, t))


class _Result(Indexed):
    """The kernel's `y`. What it is last given is stored when the kernel ends."""

    def __init__(self, source: _Source) -> None:
        self.dtype, self._form = source.dtype, source.form
        self.parts = [Variable(dtype) for dtype in (source.form.real, INT64, BOOL)]

    def _check(self, key: object) -> None:
        if not isinstance(key, _Window):
            raise KernelError("in a windowed operator, y takes the window: y[pool.window(item)]")

    def set_item(self, key: object, value: object) -> None:
        self._check(key)
        for variable, part in zip(
            self.parts, embedded.parts_of(value, self._form.real), strict=True
        ):
            variable.set(part)

    def item(self, key: object) -> object:
        self._check(key)
        real, low, is_whole = (part.get() for part in self.parts)
        number = Exact(real) if self._form.is_float else Exact(real, low, is_whole)
        return element(number.encoded(self._form), self.dtype, element_kind(self.dtype))
