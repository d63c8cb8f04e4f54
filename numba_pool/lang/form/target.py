"""The few operations that devices do differently, in a form that any device can run.

A back end subclasses `Target` and overrides what its hardware does better.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from llvmlite import ir

from .control import Variable, choose, counting, when
from .indices import Extent, IndexSpace, Position
from .lanes import across_lanes, each_lane, lane_numbers, pick
from .llvm import Output, Parts, llvm_type, raw, type_suffix
from .nodes import FLOAT32, PRIVATE
from .ordering import Atomic, Ordering
from .spans import Memory, Span
from .trace import setting
from .values import Number, Value, cast, full, intrinsic, is_known, lanes_of, view, where

CACHE_LINE = 64
_BYTES_AHEAD = 2048


@dataclass(frozen=True)
class Target:
    """What code generation needs to know about a device. Its `repr` is part of cache keys."""

    widest_vector: ClassVar[int] = 16  # lanes in one LLVM vector
    address_spaces: ClassVar[dict[np.dtype, int]] = {}  # those that are not LLVM's default
    runs_groups: ClassVar[bool] = True  # otherwise a work-group is a loop, which the passes make
    exits_past_barriers: ClassVar[bool] = True  # an item may end while others go on to a barrier
    has_boolean_xor: ClassVar[bool] = True

    has_float64: bool = True
    has_float_maximum: bool = False  # an instruction for IEEE 754's maximum of float32
    prefers_int32: bool = False  # for offsets, where the arrays allow
    item_lanes: int = 1  # plain work-items that are run as one vector

    # The entry point.

    def define(
        self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type], may_alias: bool
    ) -> ir.Function:
        """Add the kernel's function to a module."""
        raise NotImplementedError

    def receive(self, out: Output, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Parts, Parts]:
        """Fetch the arrays' addresses and the scalars from that function's arguments."""
        raise NotImplementedError

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        """The indices that one call of that function handles, `batch` in a row at most."""
        raise NotImplementedError

    def positions(self, space: IndexSpace, end: Value) -> Iterator[Position]:
        """With `runs_groups`: where in a user's range the call is, unless it is a spare one."""
        raise NotImplementedError

    def claims(self, begin: Value, end: Value, batch: Value) -> Iterator[tuple[Value, Value]]:
        """Without `runs_groups`: the ranges of indices that one call handles."""
        raise NotImplementedError

    def intrinsic_name(self, name: str, kind: ir.Type) -> str:
        """What to call for a function of floats that LLVM knows, such as `fabs`."""
        return f"llvm.{name}.{type_suffix(kind)}"

    def mark_loop(self, back_edge: ir.Instruction) -> None:
        """Tell the optimizer to leave a loop as it is."""

    # Memory.

    def load(self, memory: Memory, span: Span) -> Value:
        """Read a span. Lanes out of its bounds read their neighbours, if the array has any."""
        whole = functools.partial(memory.read, span.start, span.lanes)
        if span.is_whole:
            return whole()
        is_in_array = (span.start >= 0) & (span.start + span.lanes <= memory.size)
        slowly = functools.partial(_lane_by_lane, memory, span)
        return choose(is_in_array, whole, slowly, memory.dtype, span.lanes)

    def store(self, memory: Memory, span: Span, bits: Value) -> None:
        is_short = (span.low is not None and span.low > 0) | (
            span.high is not None and span.high < span.lanes
        )
        for _ in when(is_short ^ True):
            memory.write(span.start, bits)
        for _ in when(is_short):
            staging = staged(bits)
            for lane in counting(*span.bounds()):
                memory.write(span.start + lane, staging.read(lane))

    def load_masked(self, memory: Memory, start: Value, mask: Value) -> Value:
        """Adjacent elements, in the lanes of a mask. No others are touched."""
        found = staged(full(0, memory.dtype, mask.lanes))
        for lane in active_lanes(mask):
            found.write(lane, memory.read(start + lane))
        return found.read(0, mask.lanes)

    def store_masked(self, memory: Memory, start: Value, bits: Value, mask: Value) -> None:
        elements = staged(bits)
        for lane in active_lanes(mask):
            memory.write(start + lane, elements.read(lane))

    def gather(self, memory: Memory, indices: Value, mask: Value) -> Value:
        """The mask is not empty, so the array has a first element for the other lanes to read."""
        return each_lane(memory.read, where(mask, indices, 0))

    def scatter(self, memory: Memory, indices: Value, bits: Value, mask: Value) -> None:
        places, elements = staged(indices), staged(bits)
        for lane in active_lanes(mask):
            memory.write(places.read(lane), elements.read(lane))

    def allocate(self, space: np.dtype, dtype: np.dtype, count: int) -> Value:
        """Memory of one work-item or of one work-group. Without `runs_groups`, of one thread."""
        kind, number = ir.ArrayType(llvm_type(dtype), count), self.address_spaces.get(space, 0)

        def emit(out: Output) -> Parts:
            if space == PRIVATE or not self.runs_groups:
                array = out.private(kind)
            else:
                module = out.builder.module
                array = ir.GlobalVariable(module, kind, module.get_unique_name("local"), number)
                array.linkage, array.initializer = "internal", kind(ir.Undefined)
            array.align = 16
            return [out.builder.bitcast(array, ir.IntType(8).as_pointer(number))]

        return raw(emit, space, 1)

    def heap(self, size: Callable[[], int]) -> AbstractContextManager[Value]:
        """Without `runs_groups`: memory on a cache line. Its size is asked for when emitting."""
        raise NotImplementedError

    def atomic(self, atomic: Atomic, memory: Memory, index: Value, *operands: Value) -> Value:
        """On integers, or else see `adds_atomically`. It gives the old element."""
        raise NotImplementedError

    def adds_atomically(self, x: Value) -> Number:
        """Whether the device has an exact atomic addition of this float."""
        return False

    def fence(self, ordering: Ordering) -> None:
        raise NotImplementedError

    def barrier(self, ordering: Ordering) -> None:
        """With `runs_groups`: wait for the work-group."""
        raise NotImplementedError

    # Numbers.

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        """A function of C's math library, on each lane."""
        raise NotImplementedError

    def any_lane(self, condition: Value) -> Value:
        return across_lanes(operator.or_, condition)

    def first_of(self, value: Value, mask: Value) -> Value:
        """A value's first lane in which a condition holds, as it does in some."""
        found = pick(value, [mask.lanes - 1])
        for lane in reversed(range(mask.lanes - 1)):
            found = where(pick(mask, [lane]), pick(value, [lane]), found)
        return found

    def for_comparing(self, x: Value) -> Value:
        """A float as one side of a user's comparison, on which a choice of numbers may rest."""
        return x

    def converted(self, x: Value) -> Value:
        """A user's float that had another width. If LLVM sees that, it may lose a zero's sign."""
        return x

    def combined(self, x: Value) -> Value:
        """The result of a user's `+`, `-`, `*` or `/` of floats."""
        return x

    def fma(self, a: Number, b: Number, c: Number) -> Value:
        return intrinsic("fma", a, b, c)

    def sqrt(self, x: Value) -> Value:
        return intrinsic("sqrt", x)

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


_target: ContextVar[Target] = ContextVar("target")
targeting = functools.partial(setting, _target)


def target() -> Target:
    """The one that the current kernel is compiled for."""
    return _target.get()


def any_lane(condition: Number) -> Number:
    """Whether a condition holds in at least one lane."""
    if is_known(condition) or lanes_of(condition) == 1:
        return condition
    return target().any_lane(cast(condition, bool))


def staged(value: Value) -> Memory:
    """A value in memory, where its lanes can be picked at run time."""
    memory = Memory(target().allocate(PRIVATE, value.dtype, value.lanes), value.dtype)
    memory.write(0, value)
    return memory


def active_lanes(mask: Value) -> Iterator[Value]:
    """A run-time loop over the lanes in which a condition holds."""
    flags = staged(cast(mask, "u1"))
    for lane in counting(0, mask.lanes):
        for _ in when(flags.read(lane)):
            yield lane


def _lane_by_lane(memory: Memory, span: Span) -> Value:
    found, numbers = Variable.of(full(0, memory.dtype, span.lanes)), lane_numbers(span.lanes, 1)
    for lane in counting(*span.bounds()):
        element = memory.read(span.start + lane)
        found.set(where(numbers == cast(lane, numbers.dtype), element, found.get()))
    return found.get()


def lines_ahead(memory: Memory, span: Span) -> Iterator[Value]:
    """An element of each cache line that a CPU should prefetch when it meets a span."""
    size = memory.dtype.itemsize
    start = span.start + (_BYTES_AHEAD // size if span.ahead is None else span.ahead)
    for lane in range(0, span.lanes, CACHE_LINE // size):
        yield cast(start + lane, "i8")
