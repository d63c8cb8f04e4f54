"""With `numba.njit(parallel=True)`. A chunk of a loop does what a work-group does elsewhere."""

import math

import numba
import numpy as np
from numba import prange
from problems import CHUNK, TILE, TURNS, K

parallel = numba.njit(parallel=True)
RATE, VOLATILITY, HALF, ROOT_HALF = np.float32([0.02, 0.3, 0.5, math.sqrt(0.5)])


@parallel
def vector_add(a, b, c):
    for i in prange(len(c)):
        c[i] = a[i] + b[i]


@parallel
def black_scholes(price, strike, years, call):
    for i in prange(len(call)):
        spread = VOLATILITY * math.sqrt(years[i])
        d1 = (math.log(price[i] / strike[i]) + RATE * years[i]) / spread + HALF * spread
        n1 = HALF + HALF * math.erf(d1 * ROOT_HALF)
        n2 = HALF + HALF * math.erf((d1 - spread) * ROOT_HALF)
        call[i] = price[i] * n1 - strike[i] * math.exp(-RATE * years[i]) * n2


@parallel
def pairwise_distance(x, distances):
    for i in prange(len(x)):
        for j in range(len(x)):
            total = np.float32(0)
            for k in range(x.shape[1]):
                gap = x[i, k] - x[j, k]
                total += gap * gap
            distances[i, j] = math.sqrt(total)


@parallel
def mandelbrot(re, im, turns):
    for row in prange(len(im)):
        for col in range(len(re)):
            x, y, n = np.float32(0), np.float32(0), 0
            while n < TURNS and x * x + y * y <= 4:
                x, y, n = x * x - y * y + re[col], (x + x) * y + im[row], n + 1
            turns[row, col] = n


@parallel
def naive_matmul(a, b, c):
    for row in prange(c.shape[0]):
        for col in range(c.shape[1]):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[row, k] * b[k, col]
            c[row, col] = total


@parallel
def tiled_matmul(a, b, c):
    for tile in prange(c.shape[0] // TILE):
        top = tile * TILE
        c[top : top + TILE] = 0
        for left in range(0, c.shape[1], TILE):
            for start in range(0, a.shape[1], TILE):
                for row in range(top, top + TILE):
                    for col in range(left, left + TILE):
                        total = c[row, col]
                        for k in range(start, start + TILE):
                            total += a[row, k] * b[k, col]
                        c[row, col] = total


@parallel
def stencil(x, y):
    for i in prange(1, x.shape[0] - 1):
        for j in range(1, x.shape[1] - 1):
            for k in range(1, x.shape[2] - 1):
                total = x[i - 1, j, k] + x[i + 1, j, k] + x[i, j - 1, k] + x[i, j + 1, k]
                y[i, j, k] = total + x[i, j, k - 1] + x[i, j, k + 1] - np.float32(6) * x[i, j, k]


@parallel
def binary_search(table, keys, places):
    for i in prange(len(keys)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        places[i] = low


@parallel
def nearest_neighbours(queries, points, found):
    for q in prange(len(queries)):
        distances, indices = np.full(K, np.inf, np.float32), found[q]
        for p in range(len(points)):
            distance = np.float32(0)
            for d in range(points.shape[1]):
                gap = queries[q, d] - points[p, d]
                distance += gap * gap
            if distance < distances[K - 1]:
                k = K - 1
                while k > 0 and distances[k - 1] > distance:
                    distances[k], indices[k] = distances[k - 1], indices[k - 1]
                    k -= 1
                distances[k], indices[k] = distance, p


@parallel
def histogram(x, own, counts):
    for chunk in prange(len(own)):
        own[chunk] = 0
        for i in range(chunk * CHUNK, (chunk + 1) * CHUNK):
            own[chunk, min(int(x[i] * np.float32(len(counts))), len(counts) - 1)] += 1
    for row in own:
        for b in range(len(counts)):
            counts[b] += row[b]


@parallel
def total(x, totals, _):
    result = np.float32(0)
    for i in prange(len(x)):
        result += x[i]
    totals[0] = result
    return totals


@parallel
def prefix_scan(ends, x):
    for chunk in prange(len(x) // CHUNK):
        for i in range(chunk * CHUNK + 1, (chunk + 1) * CHUNK):
            x[i] += x[i - 1]
        ends[chunk] = x[(chunk + 1) * CHUNK - 1]
    for chunk in range(1, len(x) // CHUNK):
        ends[chunk] += ends[chunk - 1]
    for chunk in prange(1, len(x) // CHUNK):
        for i in range(chunk * CHUNK, (chunk + 1) * CHUNK):
            x[i] += ends[chunk - 1]
