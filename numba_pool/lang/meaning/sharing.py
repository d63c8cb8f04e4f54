"""The compiler's versions of private and local memory, barriers, fences and atomics."""

from __future__ import annotations

import math

import numpy as np

from ..errors import KernelError
from ..form.control import counting
from ..form.details import Allocation, Barrier
from ..form.nodes import LOCAL, PRIVATE
from ..form.ordering import Atomic, MemoryOrder, MemoryScope, Ordering
from ..form.sites import Site
from ..form.values import cast, record, view
from ..plain.groups import Group
from ..plain.memory import AtomicRef, element_type, fixed_shape
from ..syntax.flow import flow
from . import floats
from .arrays import View, bits_of, element
from .context import context
from .integers import MOST
from .kinds import FLOAT, INT
from .numbers import Numeric, cases, int_of, lanes_in, main_kind, truth_value
from .operators import unary


def private_array(shape: object, dtype: object, fill_zeros: bool = False) -> View:
    lengths = fixed_shape(shape)
    allocation = Allocation(element_type(dtype), math.prod(lengths), flow().loops > 0)
    array = View.allocated(PRIVATE, allocation, lengths)
    if fill_zeros:
        fill(array, 0)
    return array


def fill(array: View, number: Numeric) -> None:
    """For a whole private array."""
    bits = bits_of(number, array.dtype)
    for offset in counting(0, array.size):
        record("store", array.pointer, offset, bits)


def _check_group(group: object) -> None:
    if not isinstance(group, Group):
        raise TypeError("group must be what get_group() of an NdItem gives: launch with an NdRange")


def group_barrier(group: object, fence_scope: MemoryScope = MemoryScope.WORK_GROUP) -> None:
    _check_group(group)
    message = "only some work-items of a group reach this barrier: all must, equally often"
    ordering = Ordering(MemoryOrder.ACQ_REL, MemoryScope(fence_scope))
    record("barrier", detail=Barrier(ordering, Site(KernelError, (message,), flow().line)))


def scratch_for(group: object, value: Numeric) -> View:
    _check_group(group)
    kind, size = main_kind(value), context().group_size
    dtype = floats.held_as(kind) if kind is FLOAT else kind.dtype
    if kind is INT and (data := int_of(cases(value)[-1][1])).high > MOST and data.low >= 0:
        dtype = np.dtype("u8")
    allocation = context().scratch.setdefault(dtype, Allocation(dtype, size))
    return View.allocated(LOCAL, allocation, [size], kind=kind)


def _ordering(order: MemoryOrder, scope: MemoryScope) -> Ordering:
    if order == MemoryOrder.CONSUME_UNSUPPORTED:
        raise ValueError("MemoryOrder.CONSUME_UNSUPPORTED is not supported: use ACQUIRE")
    return Ordering(MemoryOrder(order), MemoryScope(scope))


def atomic_fence(memory_order: MemoryOrder, memory_scope: MemoryScope) -> None:
    record("fence", detail=_ordering(memory_order, memory_scope))


def atomically(reference: AtomicRef, operation: str, *numbers: Numeric) -> object:
    array, name = reference.ref, "the AtomicRef's array"
    if not isinstance(array, View) or array.pointer.dtype == PRIVATE:
        raise TypeError("an AtomicRef needs an array argument or a LocalAccessor")
    dtype, place = array.dtype, array.usable(name).part(reference.index, name)
    if dtype.itemsize < 4 or (array.kind.is_float and operation in ("and", "or", "xor")):
        allowed = "integers" if dtype.itemsize >= 4 else "numbers"
        raise TypeError(f"an atomic {operation} needs 32-bit or 64-bit {allowed}, not {dtype}")
    if place.ndim or lanes_in(*numbers) > 1:
        raise IndexError(f"an AtomicRef names one element, and its array has {array.ndim} axes")
    if operation != "load":
        array.note_write(name)
    if operation == "sub" and array.kind.is_float:
        operation, numbers = "add", (unary("neg", *numbers),)
    operands = [bits_of(number, dtype) for number in numbers]
    if operation == "sub":
        operation, operands = "add", [0 - operands[0]]
    detail = Atomic(operation, _ordering(reference.memory_order, reference.memory_scope))
    old = record("atomic", place.pointer, place.offset, *operands, dtype=dtype, detail=detail)
    if operation != "compare_exchange":
        return element(old, dtype, array.kind)
    word = f"i{dtype.itemsize}"
    is_stored = view(old, word) == view(cast(operands[0], dtype), word)
    return element(old, dtype, array.kind), truth_value(is_stored)
