"""Code for the host: threads that claim runs of items, and its vector instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir

from ...lang.arguments import Extent, walk
from ...lang.control import While, when
from ...lang.memory import Buffer, Span
from ...lang.target import Target, address, each_part, lines_ahead, read_parts
from ...lang.trace import current
from ...lang.values import (
    BOOL,
    FLOAT32,
    I32,
    INT64,
    Number,
    Value,
    llvm_type,
    maximum,
    minimum,
    quotient,
    type_suffix,
    width_of,
)

ENTRY = "kernel"
# All threads of a launch share its job: these counters, and then the arrays' addresses.
CLAIMED, FINISHED, SHARES, ADDRESSES = range(4)


@dataclass(frozen=True)
class HostTarget(Target):
    """The function is `void(job, scalars, waits)`. Each scalar takes eight bytes."""

    widest_vector: ClassVar[int] = 64

    masked_bytes: int = 16  # the narrowest element that has masked loads and stores
    has_fma: bool = False
    has_float16: bool = False

    def define(self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type]) -> ir.Function:
        words = llvm_type(INT64).as_pointer()
        return ir.Function(module, ir.FunctionType(ir.VoidType(), [words, words, I32]), ENTRY)

    def receive(self, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Any, Any]:
        builder, pointer = current().builder, ir.IntType(8).as_pointer()
        job, words, _ = builder.function.args
        return (
            [builder.load(address(job, ADDRESSES + n, INT64, pointer)) for n in range(arrays)],
            [builder.load(address(words, n, INT64, kind)) for n, kind in enumerate(scalars)],
        )

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        # Each claim is a share of what is left. Long runs at first keep threads off each other's
        # pages, and short ones at the end even out the finish.
        job, _, waits = current().builder.function.args
        shares, items = read_parts(job, SHARES, INT64, 1), end - begin
        claims = While([])
        for _ in claims:
            length = maximum(quotient(maximum(items - _peek(job, CLAIMED), 0), shares), batch)
            first = _add(job, CLAIMED, length)
            claims.test(first < items)
            last = minimum(first + length, items)
            yield from walk(begin + first, begin + last, grid)
            _add(job, FINISHED, last - first)
        for _ in when(Value(np.dtype("i4"), [waits]) != 0):
            waiting = While([])
            for _ in waiting:
                waiting.test(_peek(job, FINISHED) < items)
                current().call("sched_yield", I32)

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

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        dtype, scalars = arguments[0].dtype, [argument.scalar for argument in arguments]
        symbol = name + "f" * (dtype == FLOAT32)
        return Value(dtype, [current().call(symbol, llvm_type(dtype), *scalars)])

    def _is_masked(self, buffer: Buffer, span: Span) -> bool:
        # An odd lane count would end in a lone scalar, which has no masked form.
        fits = buffer.format.storage.itemsize >= self.masked_bytes and span.lanes % 2 == 0
        return fits and not span.is_whole

    def load(self, buffer: Buffer, span: Span) -> Value:
        _prefetch(buffer, span)
        if not self._is_masked(buffer, span):
            return super().load(buffer, span)
        dtype, parts = buffer.format.storage, []
        places = each_part(buffer.pointer, span.start, dtype, span.lanes)
        for place, mask in zip(places, span.mask().parts, strict=True):
            kind = llvm_type(dtype, width_of(mask))
            name = f"llvm.masked.load.{type_suffix(kind)}.p0{type_suffix(kind)}"
            parts.append(current().call(name, kind, place, I32(1), mask, kind(None)))
        return Value(dtype, parts)

    def store(self, buffer: Buffer, span: Span, bits: Value) -> None:
        _prefetch(buffer, span)
        if not self._is_masked(buffer, span):
            return super().store(buffer, span, bits)
        places = each_part(buffer.pointer, span.start, bits.dtype, span.lanes)
        for part, place, mask in zip(bits.parts, places, span.mask().parts, strict=True):
            name = f"llvm.masked.store.{type_suffix(part.type)}.p0{type_suffix(part.type)}"
            current().call(name, ir.VoidType(), part, place, I32(1), mask)

    def any_lane(self, condition: Value) -> Value:
        builder, bits = current().builder, ir.IntType(condition.lanes)
        packed = builder.bitcast(condition.parts[0], bits)
        return Value(BOOL, [builder.icmp_unsigned("!=", packed, bits(0))])

    def fma(self, a: Number, b: Number, c: Number) -> Value:
        return super().fma(a, b, c) if self.has_fma else a * b + c

    def from_float16(self, bits: Value) -> Value:
        if not self.has_float16:
            return super().from_float16(bits)
        builder = current().builder
        halves = [builder.bitcast(part, _halves(part)) for part in bits.parts]
        return Value(FLOAT32, [builder.fpext(h, llvm_type(FLOAT32, width_of(h))) for h in halves])

    def to_float16(self, x: Value) -> Value:
        if not self.has_float16:
            return super().to_float16(x)
        builder, bits = current().builder, np.dtype("u2")
        halves = [builder.fptrunc(part, _halves(part)) for part in x.parts]
        return Value(bits, [builder.bitcast(h, llvm_type(bits, width_of(h))) for h in halves])


def _prefetch(buffer: Buffer, span: Span) -> None:
    """Masked accesses do not train the hardware's prefetcher. This is up to five times faster."""
    for place in lines_ahead(buffer, span):
        current().call("llvm.prefetch.p0i8", ir.VoidType(), place, I32(0), I32(3), I32(1))


def _halves(like: ir.Value) -> ir.Type:
    return ir.HalfType() if width_of(like) == 1 else ir.VectorType(ir.HalfType(), width_of(like))


def _peek(job: ir.Value, counter: int) -> Value:
    place = address(job, counter, INT64, llvm_type(INT64))
    return Value(INT64, [current().builder.load_atomic(place, "acquire", 8)])


def _add(job: ir.Value, counter: int, amount: Value) -> Value:
    place = address(job, counter, INT64, llvm_type(INT64))
    return Value(INT64, [current().builder.atomic_rmw("add", place, amount.scalar, "acq_rel")])
