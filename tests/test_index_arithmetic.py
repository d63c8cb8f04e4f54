"""Code that is fitted to a launch's sizes gives CPython's results, and its IndexErrors."""

import contextlib
import linecache
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import examples

import numba_pool as npl

ATOMS = "i, i, n, m, 1, 3, -1, x.size, i // n, i % n, i // n % m, i % n // 2, i % (n * m)"
READS = [
    "x[a]", "x[a % x.size]", "(x[a] if 0 <= a < x.size else 0)", "x[min(max(a, 0), x.size - 1)]",
    "sum(x[(a + k) % x.size] for k in range(a % 5))",
]  # fmt: skip


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.25:
        return f"({rng.choice(ATOMS.split(', '))})"
    a, b = expression(rng, depth - 1), expression(rng, depth - 1)
    choices = [f"({a} {symbol} {b})" for symbol in "++-**&"]
    choices += f"({a} // ({b} or 2))", f"({a} % ({b} or 2))", f"min({a}, {b})", f"max({a}, {b})"
    return rng.choice(choices)


def program(seed):
    rng, file, space = random.Random(seed), f"<indices {seed}>", {}
    text = f"""def kernel(i, x, y, n, m, step):
    if {expression(rng, 1)} {rng.choice(["<", "==", "!="])} {expression(rng, 1)}:
        return
    a = {expression(rng, 3)}
    y[i] += {rng.choice(READS)} + {expression(rng, 2)} * step
"""
    linecache.cache[file] = len(text), None, text.splitlines(True), file
    exec(compile(text, file, "exec"), space)
    return space["kernel"]


@examples(15)
@given(st.integers(0, 2**32))
def test_generated_indices(run, seed):
    function = program(seed)
    for n, m, size in (16, 3, 96), (100, -2, 700), (-3, 8, 41):
        x, expected, outcome = np.arange(size + 5.0) ** 2, np.zeros(size), contextlib.nullcontext()
        for i in range(size):
            try:
                function(i, x, expected, n, m, 0.5)
            except IndexError:
                outcome = pytest.raises(IndexError)
        y = run.put(np.zeros(size))
        with outcome:
            npl.parallel_for(npl.kernel(function), size, run.put(x), y, n, m, 0.5).wait()
        assert run.get(y).tolist() == expected.tolist()
