"""A matrix product whose work-groups share tiles of both factors in local memory."""

import numba_pool as dpex
from numba_pool import kernel_api as kapi

TILE = 16


@dpex.kernel
def multiply_tiles(item, a, b, product, a_tile, b_tile):
    row, col = item.get_global_id(0), item.get_global_id(1)
    y, x = item.get_local_id(0), item.get_local_id(1)
    total = a.dtype.type(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
        b_tile[y, x] = b[start + y, col] if start + y < b.shape[0] and col < b.shape[1] else 0
        kapi.group_barrier(item.get_group())
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        kapi.group_barrier(item.get_group())
    if row < product.shape[0] and col < product.shape[1]:
        product[row, col] = total


def matmul(a, b, product):
    padded = tuple(-(-length // TILE) * TILE for length in product.shape)
    tiles = [kapi.LocalAccessor((TILE, TILE), a.dtype) for _ in range(2)]
    dpex.call_kernel(multiply_tiles, dpex.NdRange(padded, (TILE, TILE)), a, b, product, *tiles)
