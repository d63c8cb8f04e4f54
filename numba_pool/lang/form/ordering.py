"""How work-items see each other's writes. The numbers are numba-dpex's."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from .llvm import Output, Parts, effect, llvm_type
from .nodes import INT64
from .spans import Memory
from .values import Value, cast


class MemoryOrder(IntEnum):
    """What an atomic operation or a fence orders, as in C++."""

    RELAXED = 0
    ACQUIRE = 1
    CONSUME_UNSUPPORTED = 2
    RELEASE = 3
    ACQ_REL = 4
    SEQ_CST = 5


class MemoryScope(IntEnum):
    """The work-items among which an order holds."""

    WORK_ITEM = 0
    SUB_GROUP = 1
    WORK_GROUP = 2
    DEVICE = 3
    SYSTEM = 4


@dataclass(frozen=True)
class Ordering:
    order: MemoryOrder = MemoryOrder.RELAXED
    scope: MemoryScope = MemoryScope.DEVICE


@dataclass(frozen=True)
class Atomic:
    operation: str  # add, min, max, and, or, xor, exchange or compare_exchange
    ordering: Ordering = Ordering()


def llvm_atomic(operation: str, order: str, memory: Memory, index: Value, *numbers: Value) -> Value:
    """LLVM's own instruction for an atomic operation on integers."""

    def emit(out: Output, pointer: Parts, index: Parts, *operands: Parts) -> Parts:
        place = out.address(pointer[0], index[0], memory.dtype, llvm_type(memory.dtype))
        values = [parts[0] for parts in operands]
        if operation == "compare_exchange":
            return [out.builder.extract_value(out.builder.cmpxchg(place, *values, order), 0)]
        is_unsigned = operation in ("min", "max") and memory.dtype.kind == "u"
        name = "xchg" if operation == "exchange" else "u" * is_unsigned + operation
        return [out.builder.atomic_rmw(name, place, *values, order)]

    return effect(emit, memory.pointer, cast(index, INT64), *numbers, dtype=memory.dtype)
