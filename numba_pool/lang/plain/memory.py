"""Memory of one work-group or one work-item, and atomic access to any."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from ..form.ordering import MemoryOrder, MemoryScope
from .arrays import HostArray
from .helpers import element_type
from .host import work_item


class AddressSpace(IntEnum):
    """The kinds of memory. An array's own is always known, so naming one changes nothing."""

    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3
    GENERIC = 4


def fixed_shape(shape: Any) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError as error:
        if type(error) is not TypeError:  # such as the compiler's, for a run-time length
            raise
        raise TypeError(f"shape must be an integer or a sequence of them, not {shape!r}") from None
    if not lengths or min(lengths) < 1:
        raise ValueError(f"shape must have lengths of 1 or more, not {shape!r}")
    return lengths


@dataclass(frozen=True, init=False)
class LocalAccessor:
    """An argument that gives each work-group an array of its own. It starts out undefined."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __init__(self, shape: Any, dtype: Any) -> None:
        object.__setattr__(self, "shape", fixed_shape(shape))
        object.__setattr__(self, "dtype", element_type(dtype))


def PrivateArray(shape: Any, dtype: Any, fill_zeros: bool = False) -> Any:
    """An array of one work-item. Its shape must be known at compile time."""
    return HostArray(np.zeros(fixed_shape(shape), element_type(dtype)), None, "a private array")


def atomic_fence(memory_order: MemoryOrder, memory_scope: MemoryScope) -> None:
    """Order this work-item's accesses before the fence with those after it."""
    work_item().is_ordered = True


def atomically(reference: AtomicRef, operation: str, *numbers: object) -> Any:
    """Change an element, and return what it was."""
    if reference.memory_order != MemoryOrder.RELAXED:
        work_item().is_ordered = True
    return reference.ref.atomically(reference.index, operation, *numbers)


@dataclass(frozen=True)
class AtomicRef:
    """One element of a global or local array of 32-bit or 64-bit numbers.

    Each method is one indivisible step. The `fetch_` methods and `exchange` return the old element.
    """

    ref: Any
    index: Any
    memory_order: MemoryOrder = MemoryOrder.RELAXED
    memory_scope: MemoryScope = MemoryScope.DEVICE
    address_space: AddressSpace | None = None

    def fetch_add(self, val: Any) -> Any:
        return atomically(self, "add", val)

    def fetch_sub(self, val: Any) -> Any:
        return atomically(self, "sub", val)

    def fetch_min(self, val: Any) -> Any:
        return atomically(self, "min", val)

    def fetch_max(self, val: Any) -> Any:
        return atomically(self, "max", val)

    def fetch_and(self, val: Any) -> Any:
        return atomically(self, "and", val)

    def fetch_or(self, val: Any) -> Any:
        return atomically(self, "or", val)

    def fetch_xor(self, val: Any) -> Any:
        return atomically(self, "xor", val)

    def load(self) -> Any:
        return atomically(self, "load")

    def store(self, val: Any) -> None:
        atomically(self, "exchange", val)

    def exchange(self, val: Any) -> Any:
        return atomically(self, "exchange", val)

    def compare_exchange(self, expected: Any, desired: Any, expected_idx: int = 0) -> bool:
        """Store `desired` if the element has the bits of `expected[expected_idx]`.

        Returns whether it had. If not, `expected[expected_idx]` becomes the element.
        """
        old, is_stored = atomically(self, "compare_exchange", expected[expected_idx], desired)
        if not is_stored:
            expected[expected_idx] = old
        return is_stored
