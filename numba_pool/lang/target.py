"""The few operations that devices do differently, in a form that any device can run.

A back end subclasses `Target` and overrides what its hardware does better.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir

from .arguments import Extent
from .control import choose, loop, when
from .lanes import across_lanes, lane_numbers
from .memory import Buffer, Span
from .rewrite import device
from .trace import current
from .values import (
    FLOAT32,
    I32,
    Number,
    Value,
    cast,
    common_type,
    full,
    intrinsic,
    lanewise,
    llvm_type,
    type_suffix,
    view,
    where,
    widths,
)

CACHE_LINE = 64
_BYTES_AHEAD = 2048


@dataclass(frozen=True)
class Target:
    """What code generation needs to know about a device. Its `repr` is part of cache keys."""

    widest_vector: ClassVar[int] = 16  # lanes in one LLVM vector

    has_float64: bool = True
    has_float_maximum: bool = False  # an instruction for IEEE 754's maximum of float32
    prefers_int32: bool = False  # for offsets, where the arrays allow

    def define(self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type]) -> ir.Function:
        """Add the kernel's function to a module."""
        raise NotImplementedError

    def receive(self, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Any, Any]:
        """Fetch the arrays' addresses and the scalars from that function's arguments."""
        raise NotImplementedError

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        """The indices that one call of that function handles, `batch` in a row at most."""
        raise NotImplementedError

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        """Call a function of C's math library on one lane."""
        raise NotImplementedError

    def intrinsic_name(self, name: str, kind: ir.Type) -> str:
        """What to call for a function of floats that LLVM knows, such as `fabs`."""
        return f"llvm.{name}.{type_suffix(kind)}"

    def mark_loop(self, back_edge: ir.Instruction) -> None:
        """Give the optimizer hints about a loop."""

    def load(self, buffer: Buffer, span: Span) -> Value:
        """Read a span. Lanes out of its bounds read their neighbours, if the array has any."""
        dtype = buffer.format.storage

        def whole() -> Value:
            return read_parts(buffer.pointer, span.start, dtype, span.lanes)

        if span.is_whole:
            return whole()
        is_in_array = (span.start >= 0) & (span.start + span.lanes <= buffer.size)
        return choose(is_in_array, whole, lambda: _lane_by_lane(buffer, span))

    def store(self, buffer: Buffer, span: Span, bits: Value) -> None:
        is_full = span.high is None or span.high >= span.lanes
        for _ in when(is_full):
            write_parts(buffer.pointer, span.start, bits)
        for _ in when(span.high is not None and span.high < span.lanes):
            staging = _staging(bits.dtype, span.lanes)
            write_parts(staging, 0, bits)
            for lane in loop(0, span.high):
                element = read_parts(staging, lane, bits.dtype, 1)
                write_parts(buffer.pointer, span.start + lane, element)

    def any_lane(self, condition: Value) -> Value:
        return across_lanes(operator.or_, condition)

    def fma(self, a: Number, b: Number, c: Number) -> Value:
        return lanewise(lambda *parts: intrinsic("fma", *parts), common_type(a, b, c), a, b, c)

    def sqrt(self, x: Value) -> Value:
        return lanewise(lambda part: intrinsic("sqrt", part), x.dtype, x)

    def quick_sqrt(self, x: Value) -> Value:
        """A square root that may be a few ulps off, and may take a subnormal x for zero."""
        return self.sqrt(x)

    def quick_inverse_sqrt(self, x: Value) -> Value:
        """`1 / sqrt(x)`, which may be a few ulps off."""
        return 1 / self.sqrt(x)

    def divide_by_count(self, total: Value, count: Value) -> Value:
        """A quotient whose divisor is positive and of modest size."""
        return total / count

    def float_maximum(self, a: Value, b: Number) -> Value:
        raise NotImplementedError

    def from_float16(self, bits: Value) -> Value:
        wide = cast(bits, "u4")
        size = (wide & 0x7FFF) << 13
        normal = size + where(size >= 0x7C00 << 13, cast(224 << 23, "u4"), 112 << 23)
        subnormal = view(view(size + (113 << 23), FLOAT32) - 2.0**-14, "u4")
        return view(where(size < 0x0400 << 13, subnormal, normal) | (wide & 0x8000) << 16, FLOAT32)

    def to_float16(self, x: Value) -> Value:
        size = view(abs(x), "u4")
        normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
        subnormal = view(abs(x) + 0.5, "u4") - (126 << 23)  # the sum rounds to steps of 2**-24
        finite = where(size < 113 << 23, subnormal, where(size < 143 << 23, normal, 0x7C00))
        return cast(where(x != x, 0x7E00, finite) | (view(x, "u4") >> 16) & 0x8000, "u2")


@device
def _lane_by_lane(buffer: Buffer, span: Span) -> Value:
    dtype, numbers = buffer.format.storage, lane_numbers(span.lanes, 1)
    found = full(0, dtype, span.lanes)
    for lane in loop(*span.bounds()):
        element = read_parts(buffer.pointer, span.start + lane, dtype, 1)
        found = where(numbers == cast(lane, numbers.dtype), element, found)
    return found


def _staging(dtype: np.dtype, lanes: int) -> ir.Value:
    array = current().private(ir.ArrayType(llvm_type(dtype), lanes))
    return current().builder.gep(array, [I32(0), I32(0)])


def address(pointer: ir.Value, index: Number, dtype: np.dtype, pointee: ir.Type) -> ir.Value:
    """The address of an array's element, as a pointer to `pointee`."""
    builder, space = current().builder, pointer.type.addrspace
    elements = builder.bitcast(pointer, llvm_type(dtype).as_pointer(space))
    element = builder.gep(elements, [cast(index, "i8").scalar])
    return builder.bitcast(element, pointee.as_pointer(space))


def lines_ahead(buffer: Buffer, span: Span) -> Iterator[ir.Value]:
    """The cache lines that a CPU should prefetch when it meets a span."""
    dtype = buffer.format.storage
    start = span.start + (_BYTES_AHEAD // dtype.itemsize if span.ahead is None else span.ahead)
    for lane in range(0, span.lanes, CACHE_LINE // dtype.itemsize):
        yield address(buffer.pointer, start + lane, dtype, ir.IntType(8))


def each_part(pointer: ir.Value, start: Number, dtype: np.dtype, lanes: int) -> list[ir.Value]:
    """The addresses of the parts of a value."""
    first, addresses, offset = address(pointer, start, dtype, llvm_type(dtype)), [], 0
    for width in widths(lanes):
        addresses.append(address(first, offset, dtype, llvm_type(dtype, width)))
        offset += width
    return addresses


def read_parts(pointer: ir.Value, start: Number, dtype: np.dtype, lanes: int) -> Value:
    load: Callable[..., ir.Value] = current().builder.load
    places = each_part(pointer, start, dtype, lanes)
    return Value(dtype, [load(place, align=dtype.itemsize) for place in places])


def write_parts(pointer: ir.Value, start: Number, value: Value) -> None:
    places = each_part(pointer, start, value.dtype, value.lanes)
    for place, part in zip(places, value.parts, strict=True):
        current().builder.store(part, place, align=value.dtype.itemsize)
