"""A histogram that each work-group first counts in local memory, with atomics."""

import numba_pool as dpex
from numba_pool import kernel_api as kapi

GROUP, EACH = 256, 64  # work-items, and the numbers that each of them counts


@dpex.kernel
def count_groups(item, x, counts, own):
    me, group, bins = item.get_local_id(0), item.get_group(), counts.shape[0]
    for b in range(me, bins, GROUP):
        own[b] = 0
    kapi.group_barrier(group)
    first = group.get_group_id(0) * GROUP * EACH
    for i in range(first + me, min(first + GROUP * EACH, x.shape[0]), GROUP):
        b = min(int(x[i] * bins), bins - 1)
        count = kapi.AtomicRef(own, b, address_space=kapi.AddressSpace.LOCAL)
        count.fetch_add(own.dtype.type(1))
    kapi.group_barrier(group)
    for b in range(me, bins, GROUP):
        kapi.AtomicRef(counts, b).fetch_add(own[b])


def histogram(x, counts):
    """Add numbers from 0 to 1 to equal bins."""
    items = dpex.NdRange((-(-x.shape[0] // (GROUP * EACH)) * GROUP,), (GROUP,))
    dpex.call_kernel(count_groups, items, x, counts, kapi.LocalAccessor(counts.shape, counts.dtype))
