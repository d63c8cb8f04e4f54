"""With `numba.cuda.jit`."""

import math

import numpy as np
from numba import cuda, float32, int32
from problems import CHUNK, GROUP, TILE, TURNS, K

vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs it, and NumPy 2.5 has none

RATE, VOLATILITY, HALF, ROOT_HALF = np.float32([0.02, 0.3, 0.5, math.sqrt(0.5)])
BLOCKS = {1: (GROUP,), 2: (32, 8), 3: (32, 4, 2)}


def launch(kernel, shape, block, *arguments):
    kernel[tuple(-(-n // m) for n, m in zip(shape[::-1], block, strict=True)), block](*arguments)


def over_the_result(kernel):
    return lambda *arrays: launch(kernel, arrays[-1].shape, BLOCKS[arrays[-1].ndim], *arrays)


@over_the_result
@cuda.jit
def vector_add(a, b, c):
    i = cuda.grid(1)
    if i < len(c):
        c[i] = a[i] + b[i]


@over_the_result
@cuda.jit
def black_scholes(price, strike, years, call):
    i = cuda.grid(1)
    if i < len(call):
        spread = VOLATILITY * math.sqrt(years[i])
        d1 = (math.log(price[i] / strike[i]) + RATE * years[i]) / spread + HALF * spread
        n1 = HALF + HALF * math.erf(d1 * ROOT_HALF)
        n2 = HALF + HALF * math.erf((d1 - spread) * ROOT_HALF)
        call[i] = price[i] * n1 - strike[i] * math.exp(-RATE * years[i]) * n2


@over_the_result
@cuda.jit
def pairwise_distance(x, distances):
    j, i = cuda.grid(2)
    if i < len(x) and j < len(x):
        total = float32(0)
        for k in range(x.shape[1]):
            gap = x[i, k] - x[j, k]
            total += gap * gap
        distances[i, j] = math.sqrt(total)


@over_the_result
@cuda.jit
def mandelbrot(re, im, turns):
    col, row = cuda.grid(2)
    if row < len(im) and col < len(re):
        x, y, n = float32(0), float32(0), 0
        while n < TURNS and x * x + y * y <= 4:
            x, y, n = x * x - y * y + re[col], (x + x) * y + im[row], n + 1
        turns[row, col] = n


@over_the_result
@cuda.jit
def naive_matmul(a, b, c):
    col, row = cuda.grid(2)
    if row < c.shape[0] and col < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, col]
        c[row, col] = total


@cuda.jit
def multiply_tiles(a, b, c):
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    col, row = cuda.grid(2)
    y, x, total = cuda.threadIdx.y, cuda.threadIdx.x, float32(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
        b_tile[y, x] = b[start + y, col] if start + y < b.shape[0] and col < b.shape[1] else 0
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()
    if row < c.shape[0] and col < c.shape[1]:
        c[row, col] = total


def tiled_matmul(a, b, c):
    launch(multiply_tiles, c.shape, (TILE, TILE), a, b, c)


@over_the_result
@cuda.jit
def stencil(x, y):
    k, j, i = cuda.grid(3)
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1 and 0 < k < x.shape[2] - 1:
        total = x[i - 1, j, k] + x[i + 1, j, k] + x[i, j - 1, k] + x[i, j + 1, k]
        y[i, j, k] = total + x[i, j, k - 1] + x[i, j, k + 1] - float32(6) * x[i, j, k]


@over_the_result
@cuda.jit
def binary_search(table, keys, places):
    i = cuda.grid(1)
    if i < len(keys):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        places[i] = low


@cuda.jit
def find_nearest(queries, points, found):
    q = cuda.grid(1)
    if q >= len(queries):
        return
    distances, indices = cuda.local.array(K, float32), cuda.local.array(K, int32)
    for k in range(K):
        distances[k], indices[k] = math.inf, -1
    for p in range(len(points)):
        distance = float32(0)
        for d in range(points.shape[1]):
            gap = queries[q, d] - points[p, d]
            distance += gap * gap
        if distance < distances[K - 1]:
            k = K - 1
            while k > 0 and distances[k - 1] > distance:
                distances[k], indices[k] = distances[k - 1], indices[k - 1]
                k -= 1
            distances[k], indices[k] = distance, p
    for k in range(K):
        found[q, k] = indices[k]


def nearest_neighbours(queries, points, found):
    launch(find_nearest, queries.shape[:1], (GROUP,), queries, points, found)


@cuda.jit
def count_blocks(x, counts):
    own, me, bins = cuda.shared.array(256, int32), cuda.threadIdx.x, len(counts)
    for b in range(me, bins, GROUP):
        own[b] = 0
    cuda.syncthreads()
    first = cuda.blockIdx.x * CHUNK
    for i in range(first + me, min(first + CHUNK, len(x)), GROUP):
        cuda.atomic.add(own, min(int(x[i] * bins), bins - 1), 1)
    cuda.syncthreads()
    for b in range(me, bins, GROUP):
        cuda.atomic.add(counts, b, own[b])


def histogram(x, _, counts):
    count_blocks[-(-len(x) // CHUNK), GROUP](x, counts)


@cuda.jit
def sum_blocks(x, count, totals):
    shared, i, me = cuda.shared.array(GROUP, float32), cuda.grid(1), cuda.threadIdx.x
    shared[me] = x[i] if i < count else 0
    half = GROUP // 2
    while half > 0:
        cuda.syncthreads()
        if me < half:
            shared[me] += shared[me + half]
        half //= 2
    if me == 0:
        totals[cuda.blockIdx.x] = shared[0]


def total(x, totals, spare):
    count = len(x)
    while count > 1:
        launch(sum_blocks, (count,), (GROUP,), x, count, totals)
        x, totals, spare, count = totals, spare, totals, -(-count // GROUP)
    return x


@cuda.jit
def scan_blocks(x, totals):
    shared, i, me = cuda.shared.array(GROUP, int32), cuda.grid(1), cuda.threadIdx.x
    shared[me] = x[i] if i < len(x) else 0
    distance = 1
    while distance < GROUP:
        cuda.syncthreads()
        total = shared[me]
        if me >= distance:
            total += shared[me - distance]
        cuda.syncthreads()
        shared[me] = total
        distance *= 2
    if i < len(x):
        x[i] = shared[me]
    if me == GROUP - 1:
        totals[cuda.blockIdx.x] = shared[me]


@cuda.jit
def add_earlier_blocks(x, totals):
    i = cuda.grid(1)
    if GROUP <= i < len(x):
        x[i] += totals[i // GROUP - 1]


def prefix_scan(scratch, x):
    blocks = -(-len(x) // GROUP)
    scan_blocks[blocks, GROUP](x, scratch[:blocks])
    if blocks > 1:
        prefix_scan(scratch[blocks:], scratch[:blocks])
        add_earlier_blocks[blocks, GROUP](x, scratch[:blocks])
