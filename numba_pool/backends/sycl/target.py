"""Code for SYCL devices, within what any SPIR-V consumer accepts."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from llvmlite import ir

from ...lang.form.control import when
from ...lang.form.indices import Extent, IndexSpace, Position, walk
from ...lang.form.lanes import each_lane
from ...lang.form.llvm import I32, I64, PURE, Output, Parts, effect, llvm_type, raw
from ...lang.form.nodes import FLOAT32, GLOBAL, INT64, LOCAL
from ...lang.form.ordering import Atomic, MemoryOrder, MemoryScope, Ordering
from ...lang.form.spans import Memory, Span
from ...lang.form.target import Target, lines_ahead
from ...lang.form.values import Value, cast, lanewise, minimum

BODY = "body"
GLOBAL_MEMORY = 1
ONE_ITEM_EACH = "numba_pool.one_item_each"
"""Named metadata of a module whose work-items the driver is welcome to run as vector lanes."""
FENCE = "llvm_arithmetic_fence_f"
"""SPIR-V lacks it, so it passes the compilers as a function, and gets LLVM's name in `mended`."""

_MOST_PARAMETERS = 112  # of eight bytes: OpenCL promises room for 128, and SPIR-V stops at 255
_SCOPES = {
    MemoryScope.SYSTEM: 0, MemoryScope.DEVICE: 1, MemoryScope.WORK_GROUP: 2,
    MemoryScope.SUB_GROUP: 2, MemoryScope.WORK_ITEM: 2,
}  # fmt: skip
_SEQUENTIAL, _LOCAL_AND_GLOBAL = 0x10, 0x300  # bits of SPIR-V's memory semantics
_ATOMICS = {
    "add": "IAdd", "min": "{}Min", "max": "{}Max", "and": "And", "or": "Or", "xor": "Xor",
    "exchange": "Exchange", "compare_exchange": "CompareExchange",
}  # fmt: skip


def has_scalars_in_memory(arrays: int, scalars: int) -> bool:
    """Whether they are too many for parameters, and come in one more allocation."""
    return 2 * arrays + scalars > _MOST_PARAMETERS


@dataclass(frozen=True)
class SpirvTarget(Target):
    """The function is `void(*allocations, *byte offsets, *scalars)`.

    dpctl passes whole allocations, so a view needs an offset. Each compiler makes it a kernel.
    """

    address_spaces: ClassVar[dict[np.dtype, int]] = {GLOBAL: GLOBAL_MEMORY, LOCAL: 3}
    exits_past_barriers: ClassVar[bool] = False
    # Intel's GPU compiler aborts on OpLogicalNotEqual, OpLogicalEqual and OpLogicalNot.
    has_boolean_xor: ClassVar[bool] = False

    is_cpu: bool = False  # a tuned kernel's work-item then handles a batch of items
    reorders_sums: bool = False  # current oneAPI's CPU driver does, for those that a loop carries

    def define(
        self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type], may_alias: bool
    ) -> ir.Function:
        pointer = ir.IntType(8).as_pointer(GLOBAL_MEMORY)
        last = [pointer] if has_scalars_in_memory(arrays, len(scalars)) else scalars
        parameters = [*[pointer] * arrays, *[I64] * arrays, *last]
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), BODY)
        function.calling_convention = "spir_func"
        function.attributes.add("nounwind")
        return function

    def receive(self, out: Output, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Parts, Parts]:
        builder, given = out.builder, out.builder.function.args
        pairs, numbers = zip(given[:arrays], given[arrays:], strict=False), given[2 * arrays :]
        if has_scalars_in_memory(arrays, len(scalars)):
            numbers = [
                builder.load(out.address(given[-1], n, INT64, kind))
                for n, kind in enumerate(scalars)
            ]
        return [builder.gep(base, [offset]) for base, offset in pairs], numbers

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        first = begin + cast(_id("global", 0), begin.dtype) * batch
        for _ in when(first < end):
            yield from walk(first, minimum(first + batch, end), grid) if self.is_cpu else [first]

    def positions(self, space: IndexSpace, end: Value) -> Iterator[Position]:
        effect(lambda out: out.builder.module.add_named_metadata(ONE_ITEM_EACH, [I32(1)]))
        axes = range(len(space.extents))[::-1]  # OpenCL's first axis is the fastest
        kinds = ("group", "local") if space.group else ("global",)
        position = [cast(_id(kind, axis), end.dtype) for kind in kinds for axis in axes]
        for _ in when(not space.is_padded or position[0] < end):
            yield position
        # Intel's CPU driver turns a first test such as `i == n` into its own loops' bounds, and may
        # then forget those. It does not if something seems to follow the work-item's end.
        for _ in when(self.is_cpu and _hidden_zero() != 0, is_rare=True):
            effect(lambda out: out.builder.store(ir.IntType(8)(0), out.builder.function.args[0]))

    def converted(self, x: Value) -> Value:
        return x * cast(cast(_hidden_zero() + 1, "i4"), x.dtype)

    def combined(self, x: Value) -> Value:
        def emit(out: Output, part: ir.Value) -> ir.Value:
            if isinstance(part.type, ir.VectorType):  # a kernel with lanes is not vectorized again
                return part
            name = f"{FENCE}{8 * x.dtype.itemsize}"
            return out.call(name, part.type, part, convention="spir_func", attributes=PURE)

        return lanewise("lanewise", x, detail=emit) if self.reorders_sums else x

    def load(self, memory: Memory, span: Span) -> Value:
        def prefetch(out: Output, pointer: Parts, index: Parts) -> None:
            place = out.address(pointer[0], index[0], memory.dtype, ir.IntType(8))
            _call(out, "prefetch", "PU3AS1Kcm", ir.VoidType(), place, I64(1))

        # OpenCL's prefetch gains a fifth where data passes by once, and costs as much elsewhere.
        for index in lines_ahead(memory, span) if self.is_cpu and span.is_streamed else ():
            effect(prefetch, memory.pointer, index)
        return super().load(memory, span)

    def atomic(self, atomic: Atomic, memory: Memory, index: Value, *operands: Value) -> Value:
        dtype, is_swap = memory.dtype, atomic.operation == "compare_exchange"
        name = "__spirv_Atomic" + _ATOMICS[atomic.operation].format("US"[dtype.kind == "i"])
        scope, semantics = _scope_and_semantics(atomic.ordering)
        settings, letter = [scope, *[semantics] * (1 + is_swap)], "il"[dtype.itemsize == 8]

        def emit(out: Output, pointer: Parts, index: Parts, *numbers: Parts) -> Parts:
            place = out.address(pointer[0], index[0], dtype, llvm_type(dtype))
            values = [parts[0] for parts in reversed(numbers)]  # the new one, then the expected
            types = (
                f"PU3AS{place.type.addrspace}{letter}{'i' * len(settings)}{letter * len(values)}"
            )
            return [_call(out, name, types, llvm_type(dtype), place, *settings, *values)]

        return effect(emit, memory.pointer, cast(index, INT64), *operands, dtype=dtype)

    def fence(self, ordering: Ordering) -> None:
        settings = _scope_and_semantics(ordering)
        if ordering.order != MemoryOrder.RELAXED:
            effect(lambda out: _call(out, "__spirv_MemoryBarrier", "ii", ir.VoidType(), *settings))

    def barrier(self, ordering: Ordering) -> None:
        settings = I32(_SCOPES[MemoryScope.WORK_GROUP]), *_scope_and_semantics(ordering)
        effect(lambda out: _call(out, "__spirv_ControlBarrier", "iii", ir.VoidType(), *settings))

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        types = ("f" if arguments[0].dtype == FLOAT32 else "d") * len(arguments)

        def emit(out: Output, *parts: ir.Value) -> ir.Value:
            return _call(out, name, types, parts[0].type, *parts, attributes=PURE)

        return each_lane(functools.partial(lanewise, "lanewise", detail=emit), *arguments)


def _call(
    out: Output,
    name: str,
    types: str,
    result: ir.Type,
    *arguments: ir.Value,
    attributes: Sequence[str] = (),
) -> ir.Value:
    """A built-in function, whose symbol holds its parameters' types as C++ writes them."""
    symbol = f"_Z{len(name)}{name}{types}"
    return out.call(symbol, result, *arguments, convention="spir_func", attributes=attributes)


def _id(kind: str, axis: int) -> Value:
    return raw(lambda out: [_call(out, f"get_{kind}_id", "j", I64, I32(axis))], INT64, 1)


def _hidden_zero() -> Value:
    """No launch has an offset, which no optimizer can know."""
    return raw(lambda out: [_call(out, "get_global_offset", "j", I64, I32(0))], INT64, 1)


def _scope_and_semantics(ordering: Ordering) -> tuple[ir.Value, ir.Value]:
    is_relaxed = ordering.order == MemoryOrder.RELAXED
    return I32(_SCOPES[ordering.scope]), I32(0 if is_relaxed else _SEQUENTIAL | _LOCAL_AND_GLOBAL)
