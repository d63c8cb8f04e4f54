"""Code for NVIDIA GPUs: a thread per item, lanes in registers, and 16-byte accesses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir

from ...lang.control import when
from ...lang.lanes import join_parts, pick
from ...lang.memory import Buffer, Span
from ...lang.target import Target, address
from ...lang.trace import current
from ...lang.values import FLOAT32, I32, Number, Value, cast, lanewise, llvm_type, where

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

    def work_items(self, begin: Value, end: Value, batch: Value) -> Iterator[Value]:
        block, size, thread = (
            cast(_register(name), begin.dtype) for name in ("ctaid", "ntid", "tid")
        )
        item = begin + block * size + thread
        for _ in when(item < end):
            yield item

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        dtype, scalars = arguments[0].dtype, [argument.scalar for argument in arguments]
        symbol = f"__nv_{name}" + "f" * (dtype == FLOAT32)
        return Value(dtype, [current().call(symbol, llvm_type(dtype), *scalars)])

    def load(self, buffer: Buffer, span: Span) -> Value:
        # An access out of bounds is sent to the array's start, which keeps the code free of branches.
        dtype, builder, parts = buffer.format.storage, current().builder, []
        for lane, width, is_wanted in _accesses(span, dtype):
            place = _place(buffer, where(is_wanted, span.start + lane, 0), width)
            loaded = builder.load(place, align=width * dtype.itemsize)
            parts.append(builder.bitcast(loaded, llvm_type(dtype, width)))
        return join_parts(dtype, parts, None)

    def store(self, buffer: Buffer, span: Span, bits: Value) -> None:
        builder = current().builder
        for lane, width, is_wanted in _accesses(span, bits.dtype):
            packed = bits.parts[lane]
            if width > 1:
                packed = ir.Constant(llvm_type(bits.dtype, width), ir.Undefined)
                for n, element in enumerate(pick(bits, range(lane, lane + width)).parts):
                    packed = builder.insert_element(packed, element, I32(n))
            for _ in when(is_wanted):
                place = _place(buffer, span.start + lane, width)
                words = builder.bitcast(packed, place.type.pointee)
                builder.store(words, place, align=width * bits.dtype.itemsize)

    def quick_sqrt(self, x: Value) -> Value:
        return _assembly("sqrt.approx.f32", x) if x.dtype == FLOAT32 else self.sqrt(x)

    def quick_divide(self, a: Value, b: Value) -> Value:
        return _assembly("div.full.f32", a, b) if a.dtype == FLOAT32 else a / b

    def float_maximum(self, a: Value, b: Number) -> Value:
        return _assembly("max.NaN.f32", a, b)

    def from_float16(self, bits: Value) -> Value:
        return _assembly("cvt.f32.f16", bits)

    def to_float16(self, x: Value) -> Value:
        return _assembly("cvt.rn.f16.f32", x, result=_BITS)


def _register(name: str) -> Value:
    return Value(_WORD, [current().call(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32)])


def _accesses(span: Span, dtype: np.dtype) -> Iterator[tuple[int, int, Number]]:
    """Each aligned access of a span: its first lane, its width, and whether it is in bounds."""
    width = min(span.granule, ACCESS_BYTES // dtype.itemsize)
    for lane in range(0, span.lanes, width):
        above_low = span.low is None or lane >= span.low
        yield lane, width, above_low & (span.high is None or lane < span.high)


def _place(buffer: Buffer, index: Number, width: int) -> ir.Value:
    """Narrow elements travel as 32-bit words, since PTX has no longer vectors than four."""
    dtype = buffer.format.storage
    if dtype.itemsize < 4 <= width * dtype.itemsize:
        return address(buffer.pointer, index, dtype, llvm_type(_WORD, width * dtype.itemsize // 4))
    return address(buffer.pointer, index, dtype, llvm_type(dtype, width))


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
