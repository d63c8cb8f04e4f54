"""SYCL's model of a kernel, under numba-dpex's names. See docs/kernels.md."""

from .lang.form.ordering import MemoryOrder, MemoryScope
from .lang.plain.groups import (
    exclusive_scan_over_group,
    group_barrier,
    group_broadcast,
    inclusive_scan_over_group,
    reduce_over_group,
)
from .lang.plain.items import Group, Item, NdItem
from .lang.plain.memory import AddressSpace, AtomicRef, LocalAccessor, PrivateArray, atomic_fence
from .runtime.queues import call_as_python as call_kernel
from .runtime.ranges import NdRange, Range

__all__ = [
    "AddressSpace", "AtomicRef", "Group", "Item", "LocalAccessor", "MemoryOrder", "MemoryScope",
    "NdItem", "NdRange", "PrivateArray", "Range", "atomic_fence", "call_kernel",
    "exclusive_scan_over_group", "group_barrier", "group_broadcast", "inclusive_scan_over_group",
    "reduce_over_group",
]  # fmt: skip
