"""Running sums: within each work-group, then of the groups' totals, which are added back."""

import numba_pool as dpex
from numba_pool import kernel_api as kapi

GROUP = 256


@dpex.kernel
def scan_groups(item, x, totals, shared):
    i, me, group = item.get_global_id(0), item.get_local_id(0), item.get_group()
    shared[me] = x[i] if i < x.shape[0] else 0
    distance = 1
    while distance < GROUP:
        kapi.group_barrier(group)
        total = shared[me]
        if me >= distance:
            total += shared[me - distance]
        kapi.group_barrier(group)
        shared[me] = total
        distance *= 2
    if i < x.shape[0]:
        x[i] = shared[me]
    if me == GROUP - 1:
        totals[group.get_group_id(0)] = shared[me]


@dpex.kernel
def add_earlier_groups(item, x, totals):
    i = item.get_id(0)
    if i >= GROUP:
        x[i] += totals[i // GROUP - 1]


def scan(x, scratch):
    """In place. `scratch` has room for the groups' totals at every level."""
    groups = -(-x.shape[0] // GROUP)
    items, totals = dpex.NdRange((groups * GROUP,), (GROUP,)), scratch[:groups]
    dpex.call_kernel(scan_groups, items, x, totals, kapi.LocalAccessor(GROUP, x.dtype))
    if groups > 1:
        scan(totals, scratch[groups:])
        dpex.call_kernel(add_earlier_groups, dpex.Range(x.shape[0]), x, totals)
