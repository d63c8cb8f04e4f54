"""With `parallel_for`, which has no work-groups, and so no tiled matmul."""

import math

import numpy as np
from problems import CHUNK, TURNS, K

import numba_pool as npl
from numba_pool.lang import decode


def over_the_result(kernel):
    return lambda *arrays: npl.parallel_for(kernel, arrays[-1].size, *arrays).wait()


@over_the_result
@npl.kernel
def vector_add(i, a, b, c):
    c[i] = a[i] + b[i]


def normal(d):
    return 0.5 + 0.5 * math.erf(d * math.sqrt(0.5))


@over_the_result
@npl.kernel
def black_scholes(i, price, strike, years, call):
    spread = 0.3 * math.sqrt(years[i])
    d1 = (math.log(price[i] / strike[i]) + 0.02 * years[i]) / spread + 0.5 * spread
    call[i] = price[i] * normal(d1) - strike[i] * math.exp(-0.02 * years[i]) * normal(d1 - spread)


@over_the_result
@npl.kernel
def pairwise_distance(item, x, distances):
    i, j = decode(item, [x.shape[0]])
    total = 0.0
    for k in range(x.shape[1]):
        total += (x[i, k] - x[j, k]) ** 2
    distances[item] = math.sqrt(total)


@over_the_result
@npl.kernel
def mandelbrot(i, re, im, turns):
    row, col = decode(i, [re.size])
    x, y, n = 0.0, 0.0, 0
    while n < TURNS and x * x + y * y <= 4:
        x, y, n = x * x - y * y + re[col], 2 * x * y + im[row], n + 1
    turns[i] = n


@over_the_result
@npl.kernel
def naive_matmul(i, a, b, c):
    row, col = decode(i, [c.shape[1]])
    total = 0.0
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, col]
    c[i] = total


@over_the_result
@npl.kernel
def stencil(item, x, y):
    i, j, k = decode(item, x.shape[1:])
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1 and 0 < k < x.shape[2] - 1:
        total = x[i - 1, j, k] + x[i + 1, j, k] + x[i, j - 1, k] + x[i, j + 1, k]
        y[item] = total + x[i, j, k - 1] + x[i, j, k + 1] - 6 * x[item]


@over_the_result
@npl.kernel
def binary_search(i, table, keys, places):
    low, high = 0, table.size
    while low < high:
        middle = (low + high) // 2
        if table[middle] < keys[i]:
            low = middle + 1
        else:
            high = middle
    places[i] = low


@npl.kernel
def find_nearest(q, queries, points, found):
    distances, indices = np.full(K, np.inf, np.float32), np.full(K, -1, np.int32)
    for p in range(points.shape[0]):
        distance = 0.0
        for d in range(points.shape[1]):
            distance += (queries[q, d] - points[p, d]) ** 2
        if distance < distances[K - 1]:
            k = K - 1
            while k > 0 and distances[k - 1] > distance:
                distances[k], indices[k] = distances[k - 1], indices[k - 1]
                k -= 1
            distances[k], indices[k] = distance, p
    for k in range(K):
        found[q, k] = indices[k]


def nearest_neighbours(queries, points, found):
    npl.parallel_for(find_nearest, queries.shape[0], queries, points, found).wait()


@npl.kernel
def count_chunk(chunk, x, own):
    for b in range(own.shape[1]):
        own[chunk, b] = 0
    for i in range(chunk * CHUNK, (chunk + 1) * CHUNK):
        own[chunk, min(int(x[i] * own.shape[1]), own.shape[1] - 1)] += 1


@npl.kernel
def add_rows(b, own, counts):
    for chunk in range(own.shape[0]):
        counts[b] += own[chunk, b]


def histogram(x, own, counts):
    npl.parallel_for(count_chunk, own.shape[0], x, own)
    npl.parallel_for(add_rows, counts.size, own, counts).wait()


@npl.kernel
def element(i, x):
    return x[i]


def total(x, *_):
    return npl.parallel_reduce(element, x.size, x)


@npl.kernel
def scan_chunk(chunk, x, ends):
    for i in range(chunk * CHUNK + 1, (chunk + 1) * CHUNK):
        x[i] += x[i - 1]
    ends[chunk] = x[(chunk + 1) * CHUNK - 1]


@npl.kernel
def scan_ends(_, ends, count):
    for i in range(1, count):
        ends[i] += ends[i - 1]


@npl.kernel
def add_earlier(i, x, ends):
    if i >= CHUNK:
        x[i] += ends[i // CHUNK - 1]


def prefix_scan(ends, x):
    npl.parallel_for(scan_chunk, x.size // CHUNK, x, ends)
    npl.parallel_for(scan_ends, 1, ends, x.size // CHUNK)
    npl.parallel_for(add_earlier, x.size, x, ends).wait()
