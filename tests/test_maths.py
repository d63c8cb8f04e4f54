"""The error of `math` functions in kernels, against wider floats, over each one's whole range."""

import math
import re

import numpy as np
import pytest
from scipy import special

import numba_pool as npl

MOST_ULPS = 4
FUNCTIONS = {
    "exp": np.exp, "log": np.log, "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "pow": np.power,
    "erf": np.vectorize(lambda x: np.longdouble(math.erf(x))), "sqrt": np.sqrt, "tan": np.tan,
    "atan2": np.arctan2, "expm1": np.expm1, "log1p": np.log1p, "log2": np.log2, "asin": np.arcsin,
}  # fmt: skip


@npl.kernel
def evaluate(i, function, y, *operands):
    y[i] = function(*[x[i] for x in operands])


def samples(dtype, count, seed):
    """Any bits at all, numbers of everyday size, and the special ones."""
    rng = np.random.default_rng(seed)
    anything = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    usual = rng.standard_normal(count) * 10 ** rng.uniform(-2, 2.5, count)
    special = rng.choice([0.0, -0.0, 1, -1, 2, 0.5, np.inf, -np.inf, np.nan], 200)
    return np.concatenate([anything, usual.astype(dtype), special.astype(dtype)])


def largest_error(run, name, dtype, count=20_000):
    operands = [samples(dtype, count, seed) for seed in range(1 + (name in ("pow", "atan2")))]
    operands = [np.where(np.isnan(x), np.nan, x).astype(dtype) for x in operands]  # none signals
    y = run.put(np.zeros_like(operands[0]))
    npl.parallel_for(evaluate, y.size, getattr(math, name), y, *map(run.put, operands)).wait()
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](*(x.astype(np.longdouble) for x in operands))
        actual, rounded = run.get(y), exact.astype(dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(actual[~finite], rounded[~finite])
        return float((abs(actual - exact) / np.spacing(abs(rounded)))[finite].max())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_error_is_within_four_ulps(run, name, dtype):
    assert largest_error(run, name, dtype) <= MOST_ULPS


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_other_functions_of_the_c_library(run, dtype):
    @npl.kernel
    def evaluate_all(i, x, y):
        for n, function in enumerate(ours):
            y[n, i] = function(x[i])

    names = "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "log10", "exp2", "cbrt"
    ours = [getattr(np, re.sub("^a", "arc", name)) for name in names]
    ours += [lambda v: np.hypot(v, 3), lambda v: np.fmod(v, 3), lambda v: np.nextafter(v, v + v)]
    references = [*ours, special.erfc, special.gammaln, special.gamma]
    ours += [math.erfc, math.lgamma, math.gamma]
    x = np.array([-2.5, -0.5, 1e-30, 0.25, 1, 1.5, 7.25, 1e30, np.nan], dtype)
    y = run.put(np.zeros((len(ours), len(x)), dtype))
    npl.parallel_for(evaluate_all, len(x), run.put(x), y).wait()
    with np.errstate(all="ignore"):
        expected = [function(x) for function in references]
    np.testing.assert_allclose(run.get(y), expected, rtol=32 * np.finfo(dtype).eps)


if __name__ == "__main__":
    from support import Runner

    for device in npl.devices():
        for dtype in ("f4", "f8"):
            errors = {
                name: largest_error(Runner(device), name, dtype, 500_000) for name in FUNCTIONS
            }
            print(device.backend, dtype, *(f"{name} {ulps:.2f}" for name, ulps in errors.items()))
