"""Code for the host: threads that claim runs of items, and its vector instructions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from llvmlite import ir

from ...lang.form.control import block, counting, forever, leave, when
from ...lang.form.indices import Extent, walk
from ...lang.form.lanes import each_lane, interleave, pick
from ...lang.form.llvm import (
    I32,
    I64,
    PURE,
    Output,
    Parts,
    effect,
    llvm_type,
    raw,
    type_suffix,
    width_of,
)
from ...lang.form.nodes import BOOL, FLOAT32, GLOBAL, INT32, INT64, PRIVATE
from ...lang.form.ordering import Atomic, MemoryOrder, Ordering, llvm_atomic
from ...lang.form.spans import Memory, Span
from ...lang.form.target import CACHE_LINE, Target, lines_ahead
from ...lang.form.trace import current
from ...lang.form.values import Number, Value, cast, intrinsic, lanewise, maximum, minimum, quotient
from .. import latches
from .c_math import scalar_function, vector_function

ENTRY = "kernel"
# All threads of a launch share its job: these counters, a latch or 0, and the arrays' addresses.
CLAIMED, FINISHED, SHARES, LATCH, ADDRESSES = range(5)
_SPINS = 1 << 17  # about as long as it takes to wake a thread
_BYTES = ir.IntType(8).as_pointer()


@dataclass(frozen=True)
class HostTarget(Target):
    """The function is `void(job, scalars, waits)`. Each scalar takes eight bytes.

    The thread that finishes the last item gives the latch, and the one that `waits` takes it.
    """

    widest_vector: ClassVar[int] = 64
    runs_groups: ClassVar[bool] = False

    vector_bytes: int = 16
    masked_bytes: int = 16  # the narrowest element that has quick masked loads and stores
    has_fma: bool = False
    has_float16: bool = False

    def define(
        self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type], may_alias: bool
    ) -> ir.Function:
        words = I64.as_pointer()
        return ir.Function(module, ir.FunctionType(ir.VoidType(), [words, words, I32]), ENTRY)

    def receive(self, out: Output, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Parts, Parts]:
        load, (job, words, _) = out.builder.load, out.builder.function.args
        return (
            [load(out.address(job, ADDRESSES + n, INT64, _BYTES)) for n in range(arrays)],
            [load(out.address(words, n, INT64, kind)) for n, kind in enumerate(scalars)],
        )

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        for first, stop in self.claims(begin, end, batch):
            yield from walk(first, stop, grid)

    def claims(self, begin: Value, end: Value, batch: Value) -> Iterator[tuple[Value, Value]]:
        # Each claim is a share of what is left. Long runs at first keep threads off each other's
        # pages, and short ones at the end even out the finish.
        job = raw(
            lambda out: [out.builder.bitcast(out.builder.function.args[0], _BYTES)], GLOBAL, 1
        )
        counters, items = Memory(job, INT64), end - begin
        batches, latch = counters.read(SHARES) * batch, counters.read(LATCH)
        with forever() as done:
            left = maximum(items - _peek(counters, CLAIMED), 0)
            length = maximum(quotient(left, batches), 1) * batch
            first = self._add(counters, CLAIMED, length)
            leave(done, first >= items)
            stop = minimum(first + length, items)
            yield begin + first, begin + stop
            finished = self._add(counters, FINISHED, stop - first) + (stop - first)
            for _ in when((finished == items) & (latch != 0)):
                effect(_latch_call(latches.GIVE, ir.VoidType()), latch)
        for _ in when(raw(lambda out: [out.builder.function.args[2]], INT32, 1)):
            with block() as done:
                for _ in counting(0, _SPINS):
                    leave(done, _peek(counters, FINISHED) >= items)
            effect(_latch_call(latches.TAKE, I32, I32(1)), latch)

    def _add(self, counters: Memory, counter: int, amount: Value) -> Value:
        add = Atomic("add", Ordering(MemoryOrder.ACQ_REL))
        return self.atomic(add, counters, cast(counter, INT64), amount)

    def mark_loop(self, back_edge: ir.Instruction) -> None:
        # Kernels say what to unroll and vectorize. More of either only costs compile time.
        module = back_edge.module
        hints = [
            module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")]),
            module.add_metadata([ir.MetaDataString(module, "llvm.loop.isvectorized"), I32(1)]),
        ]
        identity = ir.MDValue(module, [], str(len(module.metadata)))
        identity.operands = (identity, *hints)
        back_edge.set_metadata("llvm.loop", identity)

    # Memory.

    def _is_masked(self, memory: Memory, span: Span) -> bool:
        # An odd lane count would end in a lone scalar, which has no masked form.
        fits = memory.dtype.itemsize >= self.masked_bytes and span.lanes % 2 == 0
        return fits and not span.is_whole

    def load(self, memory: Memory, span: Span) -> Value:
        _prefetch(memory, span)
        if self._is_masked(memory, span):
            return self.load_masked(memory, span.start, span.mask())
        return super().load(memory, span)

    def store(self, memory: Memory, span: Span, bits: Value) -> None:
        _prefetch(memory, span)
        if self._is_masked(memory, span):
            return self.store_masked(memory, span.start, bits, span.mask())
        super().store(memory, span, bits)

    def _has_masks(self, dtype: np.dtype) -> bool:
        return dtype.itemsize >= (4 if self.vector_bytes == 32 else self.masked_bytes)

    def load_masked(self, memory: Memory, start: Value, mask: Value) -> Value:
        def emit(out: Output, pointer: Parts, start: Parts, masks: Parts) -> Parts:
            places, parts = out.addresses(pointer[0], start[0], memory.dtype, mask.lanes), []
            for place, part in zip(places, masks, strict=True):
                kind = llvm_type(memory.dtype, width_of(part))
                name = f"llvm.masked.load.{type_suffix(kind)}.p0{type_suffix(kind)}"
                parts.append(out.call(name, kind, place, I32(1), part, kind(None)))
            return parts

        if not self._has_masks(memory.dtype) or mask.lanes % 2:
            return super().load_masked(memory, start, mask)
        return raw(emit, memory.dtype, mask.lanes, memory.pointer, cast(start, INT64), mask)

    def store_masked(self, memory: Memory, start: Value, bits: Value, mask: Value) -> None:
        def emit(out: Output, pointer: Parts, start: Parts, parts: Parts, masks: Parts) -> None:
            places = out.addresses(pointer[0], start[0], memory.dtype, mask.lanes)
            for part, place, wanted in zip(parts, places, masks, strict=True):
                name = f"llvm.masked.store.{type_suffix(part.type)}.p0{type_suffix(part.type)}"
                out.call(name, ir.VoidType(), part, place, I32(1), wanted)

        if not self._has_masks(memory.dtype) or mask.lanes % 2:
            return super().store_masked(memory, start, bits, mask)
        effect(emit, memory.pointer, cast(start, INT64), bits, mask)

    def gather(self, memory: Memory, indices: Value, mask: Value) -> Value:
        def emit(out: Output, pointer: Parts, offsets: Parts, masks: Parts) -> Parts:
            element, kind = llvm_type(memory.dtype), llvm_type(memory.dtype, mask.lanes)
            places = out.builder.gep(
                out.builder.bitcast(pointer[0], element.as_pointer()), [I32(0)]
            )
            # llvmlite has no way to write a vector of addresses.
            places.indices, places.type = offsets, ir.VectorType(places.type, mask.lanes)
            name = f"llvm.masked.gather.{type_suffix(kind)}.v{mask.lanes}p0{type_suffix(element)}"
            return [out.call(name, kind, places, I32(1), masks[0], kind(None))]

        if self.vector_bytes < 32 or memory.dtype.itemsize < 4 or not _is_one_vector(mask):
            return super().gather(memory, indices, mask)
        offsets = cast(indices, current().coordinate)
        return raw(emit, memory.dtype, mask.lanes, memory.pointer, offsets, mask)

    @contextmanager
    def heap(self, size: Callable[[], int]) -> Iterator[Value]:
        def allocate(out: Output) -> Parts:
            return [out.call("malloc", _BYTES, I64(size() + CACHE_LINE))]

        def align(out: Output, parts: Parts) -> Parts:
            gap = out.builder.neg(out.builder.ptrtoint(parts[0], I64))
            return [out.builder.gep(parts[0], [out.builder.and_(gap, I64(CACHE_LINE - 1))])]

        pointer = effect(allocate, dtype=PRIVATE)
        yield raw(align, PRIVATE, 1, pointer)
        effect(lambda out, parts: out.call("free", ir.VoidType(), *parts), pointer)

    def atomic(self, atomic: Atomic, memory: Memory, index: Value, *operands: Value) -> Value:
        order = "monotonic" if atomic.ordering.order == MemoryOrder.RELAXED else "seq_cst"
        return llvm_atomic(atomic.operation, order, memory, index, *operands)

    def fence(self, ordering: Ordering) -> None:
        effect(lambda out: out.builder.fence("seq_cst"))

    # Numbers.

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        dtype, lanes = arguments[0].dtype, arguments[0].lanes
        name += "f" * (dtype == FLOAT32)
        width = min(lanes, self.vector_bytes // dtype.itemsize)
        symbol = None if lanes % width else vector_function(name, dtype, width, len(arguments))
        if symbol is None:
            return each_lane(functools.partial(_call, scalar_function(name)), *arguments)
        pieces = [
            _call(symbol, *(pick(argument, range(start, start + width)) for argument in arguments))
            for start in range(0, lanes, width)
        ]
        return interleave(pieces, width, width)

    def any_lane(self, condition: Value) -> Value:
        def emit(out: Output, parts: Parts) -> Parts:
            packed = [out.builder.bitcast(part, ir.IntType(width_of(part))) for part in parts]
            tests = [out.builder.icmp_unsigned("!=", bits, bits.type(0)) for bits in packed]
            return [functools.reduce(out.builder.or_, tests)]

        return raw(emit, BOOL, 1, condition)

    def first_of(self, value: Value, mask: Value) -> Value:
        def emit(out: Output, parts: Parts, masks: Parts) -> Parts:
            bits = out.builder.bitcast(masks[0], ir.IntType(mask.lanes))
            lane = out.builder.cttz(out.builder.zext(bits, I64), ir.IntType(1)(1))
            return [out.builder.extract_element(parts[0], lane)]

        if not _is_one_vector(mask):
            return super().first_of(value, mask)
        return raw(emit, value.dtype, 1, value, mask)

    def fma(self, a: Number, b: Number, c: Number) -> Value:
        return super().fma(a, b, c) if self.has_fma else a * b + c

    def converted(self, x: Value) -> Value:
        return intrinsic("arithmetic.fence", x)

    def from_float16(self, bits: Value) -> Value:
        def emit(out: Output, part: ir.Value) -> ir.Value:
            halves = out.builder.bitcast(part, _halves(part))
            return out.builder.fpext(halves, llvm_type(FLOAT32, width_of(part)))

        if not self.has_float16:
            return super().from_float16(bits)
        return self.converted(lanewise("lanewise", bits, result=FLOAT32, detail=emit))

    def to_float16(self, x: Value) -> Value:
        def emit(out: Output, part: ir.Value) -> ir.Value:
            halves = out.builder.fptrunc(part, _halves(part))
            return out.builder.bitcast(halves, llvm_type(bits, width_of(part)))

        bits = np.dtype("u2")
        if not self.has_float16:
            return super().to_float16(x)
        return lanewise("lanewise", x, result=bits, detail=emit)


def _latch_call(name: str, result: ir.Type, *others: ir.Value) -> Callable[..., None]:
    def emit(out: Output, latch: Parts) -> None:
        out.call(name, result, out.builder.inttoptr(latch[0], _BYTES), *others)

    return emit


def _is_one_vector(value: Value) -> bool:
    return value.lanes <= HostTarget.widest_vector and value.lanes.bit_count() == 1


def _call(symbol: str, *arguments: Value) -> Value:
    def emit(out: Output, *parts: ir.Value) -> ir.Value:
        return out.call(symbol, parts[0].type, *parts, attributes=PURE)

    return lanewise("lanewise", *arguments, detail=emit)


def _prefetch(memory: Memory, span: Span) -> None:
    """Masked accesses do not train the hardware's prefetcher. This is up to five times faster."""

    def emit(out: Output, pointer: Parts, index: Parts) -> None:
        place = out.address(pointer[0], index[0], memory.dtype, ir.IntType(8))
        out.call("llvm.prefetch.p0i8", ir.VoidType(), place, I32(0), I32(3), I32(1))

    for index in lines_ahead(memory, span):
        effect(emit, memory.pointer, index)


def _halves(like: ir.Value) -> ir.Type:
    return ir.HalfType() if width_of(like) == 1 else ir.VectorType(ir.HalfType(), width_of(like))


def _peek(counters: Memory, counter: int) -> Value:
    def emit(out: Output, pointer: Parts) -> Parts:
        return [out.builder.load_atomic(out.address(pointer[0], counter, INT64, I64), "acquire", 8)]

    return effect(emit, counters.pointer, dtype=INT64)
