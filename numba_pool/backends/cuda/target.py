"""Code for NVIDIA GPUs: a thread per item, lanes in registers, and 16-byte accesses."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from llvmlite import ir

from ...lang.form.control import choose, when
from ...lang.form.indices import Extent, IndexSpace, Position, decode
from ...lang.form.lanes import interleave, pick
from ...lang.form.llvm import I32, Output, Parts, effect, llvm_type, raw
from ...lang.form.maths import isfinite
from ...lang.form.nodes import FLOAT32, INT64, LOCAL
from ...lang.form.ordering import Atomic, MemoryOrder, MemoryScope, Ordering, llvm_atomic
from ...lang.form.spans import Memory, Span
from ...lang.form.target import Target
from ...lang.form.values import Number, Value, cast, full, intrinsic, lanewise, view, where

ENTRY = "kernel"
ACCESS_BYTES = 16
_REGISTERS = {"i16": "h", "float": "f", "double": "d"}
_BITS, _WORD = np.dtype("u2"), np.dtype("u4")


@dataclass(frozen=True)
class CudaTarget(Target):
    widest_vector: ClassVar[int] = 1
    address_spaces: ClassVar[dict[np.dtype, int]] = {LOCAL: 3}

    prefers_int32: bool = True

    def define(
        self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type], may_alias: bool
    ) -> ir.Function:
        parameters = [ir.IntType(8).as_pointer()] * arrays + list(scalars)
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), ENTRY)
        for pointer in () if may_alias else function.args[:arrays]:
            pointer.add_attribute("noalias")  # lets loads move ahead of stores
        return function

    def receive(self, out: Output, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Parts, Parts]:
        arguments = out.builder.function.args
        return arguments[:arrays], arguments[arrays:]

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        item = begin + _thread_in_grid(begin.dtype)
        for _ in when(item < end):
            yield item

    def positions(self, space: IndexSpace, end: Value) -> Iterator[Position]:
        if not space.group:
            item = _thread_in_grid(end.dtype)
            for _ in when(item < end):
                yield decode(item, space.extents[1:])
            return
        effect(functools.partial(_fit_registers_to, math.prod(space.group)))
        block, thread = (cast(_register(name), end.dtype) for name in ("ctaid", "tid"))
        yield [*decode(block, space.extents[1:]), *decode(thread, space.group[1:])]

    def intrinsic_name(self, name: str, kind: ir.Type) -> str:
        return f"__nv_{name}" + "f" * (kind == ir.FloatType())  # NVVM takes few of LLVM's own

    # Memory.

    def load(self, memory: Memory, span: Span) -> Value:
        dtype, elements = memory.dtype, []
        for lanes, is_wanted in _accesses(memory, span):
            word, count = _words(dtype, len(lanes))
            read = functools.partial(_read, memory, span.start, lanes)
            words = choose(is_wanted, read, functools.partial(full, 0, word, count), word, count)
            for part in (pick(words, [n]) for n in range(count)):
                shifts = range(0, 8 * word.itemsize, 8 * dtype.itemsize)
                elements += [cast(part >> bit if bit else part, dtype) for bit in shifts]
        return interleave(elements, 1, 1)

    def store(self, memory: Memory, span: Span, bits: Value) -> None:
        for lanes, is_wanted in _accesses(memory, span):
            word, count = _words(bits.dtype, len(lanes))
            each = len(lanes) // count
            words = [_packed(pick(bits, lanes[n * each :][:each]), word) for n in range(count)]
            for _ in when(is_wanted):
                _write(memory, span.start, lanes, interleave(words, 1, 1))

    def adds_atomically(self, x: Value) -> Number:
        # The instruction takes subnormal float32s for zero. Beside a larger x, that cannot show.
        return x.dtype != FLOAT32 or abs(x) >= 2.0**-100

    def atomic(self, atomic: Atomic, memory: Memory, index: Value, *operands: Value) -> Value:
        def add(out: Output, pointer: Parts, index: Parts, x: Parts) -> Parts:
            kind, space = x[0].type, pointer[0].type.addrspace
            name = f"llvm.nvvm.atomic.load.add.{kind.intrinsic_name}.p{space}{kind.intrinsic_name}"
            return [out.call(name, kind, out.address(pointer[0], index[0], memory.dtype, kind), *x)]

        self.fence(atomic.ordering)
        if memory.dtype.kind == "f":
            old = effect(add, memory.pointer, cast(index, INT64), *operands, dtype=memory.dtype)
        else:
            old = llvm_atomic(atomic.operation, "monotonic", memory, index, *operands)
        self.fence(atomic.ordering)
        return old

    def fence(self, ordering: Ordering) -> None:
        level = {MemoryScope.SYSTEM: "sys", MemoryScope.DEVICE: "gl"}.get(ordering.scope, "cta")
        if ordering.order != MemoryOrder.RELAXED:
            effect(lambda out: out.call(f"llvm.nvvm.membar.{level}", ir.VoidType()))

    def barrier(self, ordering: Ordering) -> None:
        if ordering.scope > MemoryScope.WORK_GROUP:
            self.fence(ordering)
        effect(lambda out: out.call("llvm.nvvm.barrier0", ir.VoidType()))

    # Numbers.

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        return intrinsic(name, *arguments)

    def for_comparing(self, x: Value) -> Value:
        # NVVM would turn `x if x < 0 else 0.0` into a minimum, and so give -0.0 for that zero.
        return _assembly(f"mov.b{8 * x.dtype.itemsize}", x, result=x.dtype)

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
    return raw(lambda out: [out.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", I32)], _WORD, 1)


def _thread_in_grid(dtype: np.dtype) -> Value:
    block, size, thread = (cast(_register(name), dtype) for name in ("ctaid", "ntid", "tid"))
    return block * size + thread


def _fit_registers_to(threads: int, out: Output) -> None:
    module = out.builder.module
    note = [out.builder.function, ir.MetaDataString(module, "maxntidx"), I32(threads)]
    module.add_named_metadata("nvvm.annotations", note)


def _accesses(memory: Memory, span: Span) -> Iterator[tuple[range, Number]]:
    """Each aligned access of a span: its lanes, and whether it is in bounds."""
    width = min(span.granule, ACCESS_BYTES // memory.dtype.itemsize)
    for lane in range(0, span.lanes, width):
        above_low = span.low is None or lane >= span.low
        yield range(lane, lane + width), above_low & (span.high is None or lane < span.high)


def _place(out: Output, pointer: Parts, start: Parts, dtype: np.dtype, lanes: range) -> ir.Value:
    first = out.address(pointer[0], start[0], dtype, llvm_type(dtype))
    return out.address(first, lanes.start, dtype, llvm_type(*_words(dtype, len(lanes))))


def _read(memory: Memory, start: Value, lanes: range) -> Value:
    def emit(out: Output, pointer: Parts, start: Parts) -> Parts:
        place = _place(out, pointer, start, memory.dtype, lanes)
        return [out.builder.load(place, align=len(lanes) * memory.dtype.itemsize)]

    return raw(emit, *_words(memory.dtype, len(lanes)), memory.pointer, cast(start, INT64))


def _write(memory: Memory, start: Value, lanes: range, words: Value) -> None:
    def emit(out: Output, pointer: Parts, start: Parts, parts: Parts) -> None:
        vector = llvm_type(words.dtype, words.lanes)(ir.Undefined) if parts[1:] else parts[0]
        for n, part in enumerate(parts if parts[1:] else ()):
            vector = out.builder.insert_element(vector, part, I32(n))
        place = _place(out, pointer, start, memory.dtype, lanes)
        out.builder.store(vector, place, align=len(lanes) * memory.dtype.itemsize)

    effect(emit, memory.pointer, cast(start, INT64), words)


def _words(dtype: np.dtype, width: int) -> tuple[np.dtype, int]:
    """Narrow elements travel as 32-bit words, since PTX has no longer vectors than four."""
    size = width * dtype.itemsize
    return (_WORD, size // 4) if dtype.itemsize < 4 <= size else (dtype, width)


def _packed(elements: Value, word: np.dtype) -> Value:
    if elements.lanes == 1:
        return elements
    size = elements.dtype.itemsize
    wide = cast(view(elements, f"u{size}"), word)
    return cast(sum(pick(wide, [n]) << 8 * size * n for n in range(wide.lanes)), word)


def _assembly(instruction: str, *operands: Number, result: np.dtype = FLOAT32) -> Value:
    def emit(out: Output, *parts: ir.Value) -> ir.Value:
        types = [llvm_type(result), *(part.type for part in parts)]
        text = f"{instruction} {', '.join(f'${n}' for n in range(len(types)))};"
        registers = "=" + ",".join(_REGISTERS[str(kind)] for kind in types)
        signature = ir.FunctionType(types[0], types[1:])
        call = out.builder.asm(signature, text, registers, parts, side_effect=False)
        call.attributes.add("readnone")
        return call

    return lanewise("lanewise", *operands, result=result, detail=emit)
