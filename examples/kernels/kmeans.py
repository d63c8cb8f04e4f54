"""One step of k-means: each point joins its nearest centre, which moves to its points' mean."""

import numba_pool as dpex
from numba_pool import kernel_api as kapi


@dpex.device_func
def squared_distance(a, b):
    total = a.dtype.type(0)
    for d in range(len(a)):
        total += (a[d] - b[d]) * (a[d] - b[d])
    return total


@dpex.kernel
def join_nearest(item, points, centres, labels, sums, counts):
    i = item.get_id(0)
    nearest, least = 0, squared_distance(points[i], centres[0])
    for c in range(1, centres.shape[0]):
        distance = squared_distance(points[i], centres[c])
        if distance < least:
            nearest, least = c, distance
    labels[i] = nearest
    kapi.AtomicRef(counts, nearest).fetch_add(counts.dtype.type(1))
    for d in range(points.shape[1]):
        kapi.AtomicRef(sums[nearest], d).fetch_add(points[i, d])


@dpex.kernel
def move_centres(item, centres, sums, counts):
    c, d = item.get_id(0), item.get_id(1)
    if counts[c] > 0:
        centres[c, d] = sums[c, d] / counts[c]


def kmeans_step(points, centres, labels, sums, counts):
    """`sums`, of the centres' shape, and `counts` start as zeros."""
    items = dpex.Range(points.shape[0])
    dpex.call_kernel(join_nearest, items, points, centres, labels, sums, counts)
    dpex.call_kernel(move_centres, dpex.Range(*centres.shape), centres, sums, counts)
