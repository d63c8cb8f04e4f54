"""A sum in which each work-group halves its numbers until one is left."""

import numba_pool as dpex
from numba_pool import kernel_api as kapi

GROUP = 256


@dpex.kernel
def sum_groups(item, x, count, totals, shared):
    i, me, group = item.get_global_id(0), item.get_local_id(0), item.get_group()
    shared[me] = x[i] if i < count else 0
    half = GROUP // 2
    while half > 0:
        kapi.group_barrier(group)
        if me < half:
            shared[me] += shared[me + half]
        half //= 2
    if me == 0:
        totals[group.get_group_id(0)] = shared[0]


def tree_sum(x, totals, spare):
    """Returns the array whose first element is the sum. The last two need room for x's groups."""
    count, shared = x.shape[0], kapi.LocalAccessor(GROUP, x.dtype)
    while count > 1:
        groups = -(-count // GROUP)
        items = dpex.NdRange((groups * GROUP,), (GROUP,))
        dpex.call_kernel(sum_groups, items, x, count, totals, shared)
        x, totals, spare, count = totals, spare, totals, groups
    return x
