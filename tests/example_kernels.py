"""The programs in examples/kernels, against NumPy. They run under stock numba-dpex too."""

import runpy
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent.parent / "examples/kernels"


def tiled_matmul(program, put, get, rng, scale):
    a, b = rng.random((3 * scale, 35), "f4"), rng.random((35, 2 * scale), "f4")
    program["matmul"](put(a), put(b), product := put(np.zeros((len(a), b.shape[1]), "f4")))
    np.testing.assert_allclose(get(product), a @ b, rtol=1e-5)


def tree_reduction(program, put, get, rng, scale):
    x = rng.integers(-1000, 1000, 300 * scale**2)
    total = program["tree_sum"](put(x), put(np.zeros_like(x)), put(np.zeros_like(x)))
    assert get(total)[0] == x.sum()


def prefix_scan(program, put, get, rng, scale):
    x = rng.integers(0, 9, 300 * scale**2, "i4")
    program["scan"](sums := put(x.copy()), put(np.zeros_like(x)))
    np.testing.assert_array_equal(get(sums), x.cumsum())


def histogram(program, put, get, rng, scale):
    x = (rng.integers(0, 4096, 300 * scale**2) / 4096).astype("f4")
    program["histogram"](put(x), counts := put(np.zeros(300, "i4")))
    np.testing.assert_array_equal(get(counts), np.bincount((x * 300).astype(int), minlength=300))


def squared_distances(a, b):
    return ((a[:, None] - b) ** 2).sum(-1)


def kmeans(program, put, get, rng, scale):
    points = rng.integers(0, 50, (40 * scale, 3)).astype("f4")
    expected = squared_distances(points, points[:7]).argmin(1)
    centres, labels = put(points[:7].copy()), put(np.zeros(len(points), "i4"))
    sums, counts = put(np.zeros((7, 3), "f4")), put(np.zeros(7, "i8"))
    program["kmeans_step"](put(points), centres, labels, sums, counts)
    np.testing.assert_array_equal(get(labels), expected)
    means = [points[expected == c].mean(0) for c in range(7)]
    np.testing.assert_allclose(get(centres), means, rtol=1e-6)


def nearest_neighbours(program, put, get, rng, scale):
    queries, points = (rng.integers(0, 30, (n * scale, 4)).astype("f4") for n in (3, 20))
    found = put(np.zeros((len(queries), 5), "i4"))
    program["nearest_neighbours"](put(queries), put(points), found)
    expected = squared_distances(queries, points).argsort(1, kind="stable")[:, :5]
    np.testing.assert_array_equal(get(found), expected)


CHECKS = [tiled_matmul, tree_reduction, prefix_scan, histogram, kmeans, nearest_neighbours]


def run(check, put, get, scale=17, folder=FOLDER):
    program = runpy.run_path(str(Path(folder, f"{check.__name__}.py")))
    check(program, put, get, np.random.default_rng(0), scale)
