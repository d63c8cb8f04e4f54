"""Code for NVIDIA GPUs: a thread per item, lanes in registers, and 16-byte accesses."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir

from ...lang.arguments import Extent
from ...lang.control import choose, when
from ...lang.lanes import interleave, join_parts, pick
from ...lang.maths import isfinite
from ...lang.memory import Buffer, Span
from ...lang.target import Target, address
from ...lang.trace import current
from ...lang.values import (
    FLOAT32,
    I32,
    Number,
    Value,
    cast,
    full,
    intrinsic,
    lanewise,
    llvm_type,
    view,
    where,
)

ENTRY = "kernel"
ACCESS_BYTES = 16
_BITS, _WORD = np.dtype("u2"), np.dtype("u4")


@dataclass(frozen=True)
class CudaTarget(Target):
    widest_vector: ClassVar[int] = 1

    prefers_int32: bool = True

    def define(self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type]) -> ir.Function:
        parameters = [ir.IntType(8).as_pointer()] * arrays + list(scalars)
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), ENTRY)
        for pointer in function.args[:arrays]:
            pointer.add_attribute("noalias")  # lets loads move ahead of stores
        return function

    def receive(self, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Any, Any]:
        arguments = current().builder.function.args
        return arguments[:arrays], arguments[arrays:]

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        block, size, thread = (
            cast(_register(name), begin.dtype) for name in ("ctaid", "ntid", "tid")
        )
        item = begin + block * size + thread
        for _ in when(item < end):
            yield item

    def intrinsic_name(self, name: str, kind: ir.Type) -> str:
        return f"__nv_{name}" + "f" * (kind == ir.FloatType())  # NVVM takes few of LLVM's own

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        return Value(arguments[0].dtype, [intrinsic(name, *(a.scalar for a in arguments))])

    def load(self, buffer: Buffer, span: Span) -> Value:
        dtype, elements = buffer.format.storage, []
        for place, lanes, is_wanted in _accesses(buffer, span):
            word, count = _words(dtype, len(lanes))
            read = functools.partial(_read, place, word, len(lanes) * dtype.itemsize)
            words = choose(is_wanted, read, functools.partial(full, 0, word, count))
            for part in (pick(words, [n]) for n in range(count)):
                shifts = range(0, 8 * word.itemsize, 8 * dtype.itemsize)
                elements += [cast(part >> bit if bit else part, dtype) for bit in shifts]
        return interleave(elements, 1, 1)

    def store(self, buffer: Buffer, span: Span, bits: Value) -> None:
        builder, dtype = current().builder, bits.dtype
        for place, lanes, is_wanted in _accesses(buffer, span):
            word, count = _words(dtype, len(lanes))
            each = len(lanes) // count
            words = [_packed(pick(bits, lanes[n * each :][:each]), word) for n in range(count)]
            vector = ir.Constant(llvm_type(word, count), ir.Undefined) if count > 1 else words[0]
            for n, part in enumerate(words if count > 1 else ()):
                vector = builder.insert_element(vector, part, I32(n))
            for _ in when(is_wanted):
                builder.store(vector, place, align=len(lanes) * dtype.itemsize)

    def quick_sqrt(self, x: Value) -> Value:
        return _assembly("sqrt.approx.ftz.f32", x) if x.dtype == FLOAT32 else self.sqrt(x)

    def quick_inverse_sqrt(self, x: Value) -> Value:
        return _assembly("rsqrt.approx.f32", x) if x.dtype == FLOAT32 else 1 / self.sqrt(x)

    def divide_by_count(self, total: Value, count: Value) -> Value:
        # The usual correction step, without the branch for extreme divisors that stalls loads.
        if total.dtype != FLOAT32:
            return total / count
        inverse = _assembly("rcp.approx.ftz.f32", count)
        guess = total * inverse
        return where(
            isfinite(guess), self.fma(self.fma(-guess, count, total), inverse, guess), guess
        )

    def float_maximum(self, a: Value, b: Number) -> Value:
        return _assembly("max.NaN.f32", a, b)

    def from_float16(self, bits: Value) -> Value:
        return _assembly("cvt.f32.f16", bits)

    def to_float16(self, x: Value) -> Value:
        return _assembly("cvt.rn.f16.f32", x, result=_BITS)


def _register(name: str) -> Value:
    return Value(_WORD, [current().call(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32)])


def _accesses(buffer: Buffer, span: Span) -> Iterator[tuple[ir.Value, range, Number]]:
    """Each aligned access of a span: its address, its lanes, and whether it is in bounds."""
    dtype = buffer.format.storage
    width = min(span.granule, ACCESS_BYTES // dtype.itemsize)
    first = address(buffer.pointer, span.start, dtype, llvm_type(dtype))
    for lane in range(0, span.lanes, width):
        above_low = span.low is None or lane >= span.low
        is_wanted = above_low & (span.high is None or lane < span.high)
        place = address(first, lane, dtype, llvm_type(*_words(dtype, width)))
        yield place, range(lane, lane + width), is_wanted


def _read(place: ir.Value, word: np.dtype, size: int) -> Value:
    return join_parts(word, [current().builder.load(place, align=size)], None)


def _words(dtype: np.dtype, width: int) -> tuple[np.dtype, int]:
    """Narrow elements travel as 32-bit words, since PTX has no longer vectors than four."""
    size = width * dtype.itemsize
    return (_WORD, size // 4) if dtype.itemsize < 4 <= size else (dtype, width)


def _packed(elements: Value, word: np.dtype) -> ir.Value:
    if elements.lanes == 1:
        return elements.scalar
    size = elements.dtype.itemsize
    wide = cast(view(elements, f"u{size}"), word)
    return cast(sum(pick(wide, [n]) << 8 * size * n for n in range(wide.lanes)), word).scalar


def _assembly(instruction: str, *operands: Number, result: np.dtype = FLOAT32) -> Value:
    def emit(*parts: ir.Value) -> ir.Value:
        types = [llvm_type(result), *(part.type for part in parts)]
        text = f"{instruction} {', '.join(f'${n}' for n in range(len(types)))};"
        registers = "=" + ",".join("f" if kind == ir.FloatType() else "h" for kind in types)
        signature = ir.FunctionType(types[0], types[1:])
        call = current().builder.asm(signature, text, registers, parts, side_effect=False)
        call.attributes.add("readnone")
        return call

    return lanewise(emit, result, *operands)
