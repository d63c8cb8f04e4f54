"""Each problem's arrays, of which the last is the result, and a check of that by NumPy."""

import math

import numpy as np

GROUP, TILE, K, TURNS = 256, 16, 5, 100
CHUNK = 16_384  # numbers that one turn of a parallel loop counts or adds up


def _random(*shape):
    return np.random.default_rng(len(shape)).random(shape, "f4")


def _close(expected, tolerance=1e-4):
    return lambda result: np.allclose(result, expected, tolerance, tolerance)


def vector_add(scale):
    a, b = _random(2, 4_000_000 * scale)
    return [a, b, np.zeros_like(a)], _close(a + b)


def black_scholes(scale):
    price, strike, years = _random(3, 1_000_000 * scale) + np.float32([[9], [9], [0.5]])
    s, k, t = (array[:1000].astype("f8") for array in (price, strike, years))
    d1 = (np.log(s / k) + (0.02 + 0.045) * t) / (0.3 * np.sqrt(t))
    normal = np.vectorize(lambda d: 0.5 + 0.5 * math.erf(d / math.sqrt(2)))
    check = _close(s * normal(d1) - k * np.exp(-0.02 * t) * normal(d1 - 0.3 * np.sqrt(t)))
    return [price, strike, years, np.zeros_like(price)], lambda result: check(result[:1000])


def pairwise_distance(scale):
    x = _random(n := 1500 * math.isqrt(scale), 3)
    check = _close(np.linalg.norm(x[-9:, None] - x, axis=-1))
    return [x, np.zeros((n, n), "f4")], lambda result: check(result[-9:])


def mandelbrot(scale):
    n = 768 * math.isqrt(scale)
    re, im = np.linspace(-2, 1, n, dtype="f4"), np.linspace(-1.2, 1.2, n, dtype="f4")
    c = (re + 1j * im[:: n // 8, None]).astype("c8")
    z, turns = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(TURNS):
        turns += (goes_on := abs(z) <= 2)
        z = np.where(goes_on, z * z + c, z)
    arrays = [re, im, np.zeros((n, n), "i4")]
    return arrays, lambda result: (result[:: n // 8] == turns).mean() > 0.995


def naive_matmul(scale):
    a, b = _random(2, *[384 * math.isqrt(scale)] * 2)
    return [a, b, np.zeros_like(a)], _close(a @ b)


tiled_matmul = naive_matmul


def stencil(scale):
    x = _random(64 * scale, 200, 200)
    y, inner = np.zeros_like(x), (slice(1, -1),) * 3
    y[inner] = (sum(np.roll(x, n, axis) for n in (1, -1) for axis in range(3)) - 6 * x)[inner]
    return [x, np.zeros_like(x)], _close(y)


def binary_search(scale):
    table, keys = np.sort(_random(100_000)), _random(1, 500_000 * scale)[0]
    return [table, keys, np.zeros(keys.shape, "i4")], _close(table.searchsorted(keys), 0)


def nearest_neighbours(scale):
    queries, points = _random(2048 * scale * math.isqrt(scale), 8), _random(1, 2000, 8)[0]
    nearest = np.linalg.norm(queries[:50, None] - points, axis=-1).argsort()[:, :K]
    found = np.zeros((len(queries), K), "i4")
    return [queries, points, found], lambda result: (result[:50] == nearest).all()


def histogram(scale):
    x = _random(CHUNK * 256 * scale)
    counts = np.bincount((x * 256).astype(int))
    return [x, np.zeros((len(x) // CHUNK, 256), "i4"), np.zeros(256, "i4")], _close(counts, 0)


def total(scale):
    x = _random(CHUNK * 256 * scale)
    scratch = [np.zeros(len(x) // GROUP, "f4") for _ in range(2)]
    return [x, *scratch], lambda result: math.isclose(result.flat[0], x.sum(), rel_tol=1e-2)


def prefix_scan(scale):
    x = (_random(CHUNK * 256 * scale) * 9).astype("i4")
    return [np.zeros(len(x) // 128, "i4"), x], _close(x.cumsum(), 0)


PROBLEMS = {
    name: globals()[name]
    for name in [
        "vector_add", "black_scholes", "pairwise_distance", "mandelbrot", "naive_matmul",
        "tiled_matmul", "stencil", "binary_search", "nearest_neighbours", "histogram", "total",
        "prefix_scan",
    ]
}  # fmt: skip
