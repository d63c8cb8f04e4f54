"""With `call_kernel`. Stock numba-dpex runs the same text, with the imports changed."""

import math

import numpy as np
from histogram import histogram as count_in_groups
from nearest_neighbours import nearest_neighbours as nearest_neighbours
from prefix_scan import scan
from problems import TURNS
from tiled_matmul import matmul
from tree_reduction import tree_sum

import numba_pool as dpex

RATE, VOLATILITY, HALF, ROOT_HALF = np.float32([0.02, 0.3, 0.5, math.sqrt(0.5)])


def over_the_result(kernel):
    return lambda *arrays: dpex.call_kernel(kernel, dpex.Range(*arrays[-1].shape), *arrays)


@over_the_result
@dpex.kernel
def vector_add(item, a, b, c):
    i = item.get_id(0)
    c[i] = a[i] + b[i]


@over_the_result
@dpex.kernel
def black_scholes(item, price, strike, years, call):
    i = item.get_id(0)
    spread = VOLATILITY * math.sqrt(years[i])
    d1 = (math.log(price[i] / strike[i]) + RATE * years[i]) / spread + HALF * spread
    n1, n2 = (
        HALF + HALF * math.erf(d1 * ROOT_HALF),
        HALF + HALF * math.erf((d1 - spread) * ROOT_HALF),
    )
    call[i] = price[i] * n1 - strike[i] * math.exp(-RATE * years[i]) * n2


@over_the_result
@dpex.kernel
def pairwise_distance(item, x, distances):
    i, j, total = item.get_id(0), item.get_id(1), np.float32(0)
    for k in range(x.shape[1]):
        gap = x[i, k] - x[j, k]
        total += gap * gap
    distances[i, j] = math.sqrt(total)


@over_the_result
@dpex.kernel
def mandelbrot(item, re, im, turns):
    row, col = item.get_id(0), item.get_id(1)
    x, y, n = np.float32(0), np.float32(0), 0
    while n < TURNS and x * x + y * y <= 4:
        x, y, n = x * x - y * y + re[col], (x + x) * y + im[row], n + 1
    turns[row, col] = n


@over_the_result
@dpex.kernel
def naive_matmul(item, a, b, c):
    row, col, total = item.get_id(0), item.get_id(1), np.float32(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, col]
    c[row, col] = total


@over_the_result
@dpex.kernel
def stencil(item, x, y):
    i, j, k = item.get_id(0), item.get_id(1), item.get_id(2)
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1 and 0 < k < x.shape[2] - 1:
        total = x[i - 1, j, k] + x[i + 1, j, k] + x[i, j - 1, k] + x[i, j + 1, k]
        y[i, j, k] = total + x[i, j, k - 1] + x[i, j, k + 1] - np.float32(6) * x[i, j, k]


@over_the_result
@dpex.kernel
def binary_search(item, table, keys, places):
    i, low, high = item.get_id(0), 0, len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle] < keys[i]:
            low = middle + 1
        else:
            high = middle
    places[i] = low


tiled_matmul, total = matmul, tree_sum


def histogram(x, _, counts):
    count_in_groups(x, counts)


def prefix_scan(scratch, x):
    scan(x, scratch)
