"""Each query's K nearest points, kept in order in a private array."""

import math

import numba_pool as dpex
from numba_pool import kernel_api as kapi

K = 5


@dpex.kernel
def find_nearest(item, queries, points, found):
    q = item.get_id(0)
    distances = kapi.PrivateArray(K, queries.dtype)
    indices = kapi.PrivateArray(K, found.dtype)
    for k in range(K):
        distances[k], indices[k] = math.inf, -1
    for p in range(points.shape[0]):
        distance = queries.dtype.type(0)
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
    dpex.call_kernel(find_nearest, dpex.Range(queries.shape[0]), queries, points, found)
