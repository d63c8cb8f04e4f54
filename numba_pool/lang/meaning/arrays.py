"""Arrays in a user's kernel: arguments, local and private memory, tables, and views of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import KernelError
from ..form.details import Allocation
from ..form.formats import Format
from ..form.nodes import FLOAT64, GLOBAL
from ..form.sites import Site
from ..form.trace import current
from ..form.values import Number, Value, cast, is_known, lanewise, record, resized, where
from ..syntax.digests import digest
from ..syntax.flow import flow
from ..syntax.frames import usable
from ..syntax.patterns import Names
from ..syntax.state import Inert
from .context import context, real
from .functions import extreme, index_of
from .integers import MOST, Int
from .kinds import INT, Kind, element_kind, numpy_kind
from .messages import joined
from .numbers import (
    Numeric,
    Scalar,
    Unknown,
    convert,
    float_of,
    int_of,
    integer,
    main_kind,
    select,
    truth_of,
)
from .operators import binary

_NONE = Names()


def offset_of(number: Numeric) -> Number:
    """An integer that is known to lie within an array's extent, as the machine's."""
    return resized(int_of(number).bits, current().index) if isinstance(number, Unknown) else number


def as_number(offset: Number, low: int | None = None) -> Numeric:
    """Undo `offset_of`."""
    most = 2**30 - 1 if current().coordinate.itemsize == 4 else 2**60
    return (
        offset
        if is_known(offset)
        else integer(Int.within(offset, -most if low is None else low, most))
    )


def checked(index: Numeric, length: Numeric, name: str, axis: int | None = None) -> Number:
    """The offset that an index stands for. One that is out of range ends the work-item."""
    index = index_of(index)
    if isinstance(index, int) and isinstance(length, int) and -length <= index < length:
        return int(index) % length
    i, n = int_of(index), int_of(length)
    bits = i.bits if i.high <= MOST else where((i.bits < 0) & (i.is_negative ^ True), MOST, i.bits)
    dtype = max(bits.dtype, n.bits.dtype)
    bits, size = resized(bits, dtype), resized(n.bits, dtype)
    if i.low < 0:
        bits = bits + size if i.high < 0 else lanewise("wrap", bits, size)
    if context().checks_indices and not -n.low <= i.low <= i.high < n.low:
        along = "" if axis is None else f" along axis {axis}"
        text = joined(
            ["index ", index, f" is out of range for {name}, whose length{along} is ", length]
        )
        site = Site(IndexError, text.parts, flow().line)
        bits = record("check", bits, size, *text.words(), dtype=dtype, detail=site)
    return resized(bits, current().index)


def element(bits: Value, dtype: np.dtype, kind: Kind) -> Numeric:
    """The number that stored bits stand for."""
    if kind.is_float:
        return Scalar(kind, Format(dtype.name).decode(bits))
    return Scalar(kind, bits != 0) if kind.is_bool else integer(Int.from_machine(bits), kind)


def bits_of(number: Numeric, dtype: np.dtype) -> Value:
    """Undo `element`, as NumPy stores a number, but that integers wrap."""
    form, kind = Format(dtype.name), numpy_kind(dtype)
    if form.is_half and not isinstance(number, Unknown):  # devices differ in the bits of a NaN
        return cast(int(convert(number, kind).view("u2")), form.storage)
    if kind.is_float:
        return form.encode(float_of(number, kind))
    value = truth_of(number) if kind.is_bool else int_of(convert(number, INT)).bits
    return cast(value, form.storage)


@dataclass(frozen=True, eq=False)
class View(Inert):
    pointer: Value
    dtype: np.dtype
    kind: Kind  # of its elements, once read
    shape: tuple[Numeric, ...]
    strides: tuple[Numeric, ...]  # in elements
    start: Numeric = 0
    is_dense: bool = True
    is_flat: bool = False  # one index counts all elements, as under `parallel_for`
    arguments: Names = _NONE  # the launch's arrays that it may be a view of. None is a table

    @classmethod
    def dense(cls, pointer: Value, dtype: np.dtype, shape: Sequence[Numeric], **more: Any) -> View:
        pitches = [math.prod(map(offset_of, shape[n + 1 :])) for n in range(len(shape))]
        more.setdefault("kind", element_kind(dtype))
        return cls(
            pointer, dtype, shape=tuple(shape), strides=tuple(map(as_number, pitches)), **more
        )

    @classmethod
    def allocated(
        cls, space: np.dtype, allocation: Allocation, shape: Sequence[int], **more: Any
    ) -> View:
        if allocation.dtype == FLOAT64 != real():
            raise TypeError("this device has no float64")
        pointer = record("allocate", dtype=space, detail=allocation)
        return cls.dense(pointer, allocation.dtype, shape, **more)

    @classmethod
    def of_table(cls, array: np.ndarray, kind: Kind | None = None) -> View:
        kind = kind or element_kind(array.dtype.newbyteorder("="))
        dtype = real() if array.dtype.name == "float64" else array.dtype.newbyteorder("=")
        elements = np.array(array, dtype, order="C")
        elements = context().tables.setdefault(digest(elements), elements)
        pointer = record("table", dtype=GLOBAL, detail=elements)
        return cls.dense(pointer, dtype, array.shape, kind=kind, arguments=Names([None]))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Numeric:
        return as_number(math.prod(map(offset_of, self.shape)), 0)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def storage(self) -> np.dtype:
        return Format(self.dtype.name).storage

    def usable(self, name: str) -> View:
        for part in vars(self).values():
            usable(part, name)
        return self

    def length(self) -> Numeric:
        if self.ndim != 1 and (self.is_flat or not self.ndim):
            raise KernelError(
                f"an array of {self.ndim} axes has no single length here: use its size or shape"
            )
        return self.shape[0]

    def flat_offset(self, index: Numeric, name: str) -> Number:
        position, offset = checked(index, self.size, name), offset_of(self.start)
        if self.is_dense:
            return offset + position
        rest = as_number(position, 0)
        for length, stride in zip(self.shape[:0:-1], self.strides[:0:-1], strict=True):
            offset = offset + offset_of(binary("mod", rest, length)) * offset_of(stride)
            rest = binary("floordiv", rest, length)
        return offset + offset_of(rest) * offset_of(self.strides[0])

    def part(self, key: object, name: str) -> View:
        """A view without axes is one element."""
        if (
            self.is_flat
            and not isinstance(key, tuple)
            and (self.ndim != 1 or type(key) is not slice)
        ):
            start = self.flat_offset(_integer_key(key), name)
            return replace(self, shape=(), strides=(), start=as_number(start))
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim:
            raise IndexError(f"{name} has {self.ndim} axes, but is given {len(keys)} indices")
        start, shape, strides = offset_of(self.start), [], []
        for axis, (one, length, stride) in enumerate(
            zip(keys, self.shape, self.strides, strict=False)
        ):
            if isinstance(one, slice):
                first, count, step = _sliced(one, length)
                shape.append(count)
                strides.append(as_number(offset_of(stride) * step))
            else:
                first = checked(_integer_key(one), length, name, axis if self.ndim > 1 else None)
            start = start + first * offset_of(stride)
        return replace(
            self,
            shape=(*shape, *self.shape[len(keys) :]),
            strides=(*strides, *self.strides[len(keys) :]),
            start=as_number(start),
            is_dense=self.is_dense and not shape,
            is_flat=False,
        )

    @property
    def offset(self) -> Value:
        return cast(offset_of(self.start), current().index)

    def load(self) -> Numeric:
        bits = record("load", self.pointer, self.offset, dtype=self.storage)
        return element(bits, self.dtype, self.kind)

    def note_write(self, name: str) -> None:
        if None in self.arguments:
            raise KernelError(f"{name} is from outside the kernel: to write it, pass it in")
        current().facts.written |= self.arguments  # type: ignore[arg-type]

    def store(self, number: Numeric, name: str) -> None:
        self.note_write(name)
        bits = bits_of(number, self.dtype)
        if bits.lanes > 1:
            raise KernelError(f"{bits.lanes} lanes cannot be stored in one element: use a Span")
        record("store", self.pointer, self.offset, bits)


def _integer_key(key: object) -> Numeric:
    if key is None or key is ... or isinstance(key, (list, slice, np.ndarray, View)):
        raise KernelError(
            "an array's index is an integer, a slice or a tuple of those. Under parallel_for, one "
            "index counts all elements, and a slice needs a tuple: x[a:b, :]"
        )
    if main_kind(key).is_bool:
        raise KernelError("NumPy takes a truth value for a mask, not an index: write int(...)")
    return key


def _sliced(key: slice, length: Numeric) -> tuple[Number, Numeric, int]:
    """Its first offset, its length and its step."""
    step = 1 if key.step is None else key.step.__index__()
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, binary("sub", length, 1))

    def bound(given: Numeric, default: Numeric) -> Numeric:
        if given is None:
            return default
        given = index_of(given)
        given = select(truth_of(binary("lt", given, 0)), binary("add", given, length), given)
        return extreme("lt", extreme("gt", given, low), high)

    first, stop = (
        bound(key.start, low if step > 0 else high),
        bound(key.stop, high if step > 0 else low),
    )
    distance = functools.reduce(
        functools.partial(binary, "sub"), (first, stop)[:: -1 if step > 0 else 1]
    )
    count = binary("floordiv", binary("add", extreme("gt", distance, 0), abs(step) - 1), abs(step))
    return offset_of(first), count, step
