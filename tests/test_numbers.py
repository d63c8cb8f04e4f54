"""The numerical rules of docs/numbers.md."""

import numpy as np
import pytest
import reference
from support import BFLOAT16, LAYOUTS, assert_close, assert_equal, random

import numba_pool as npl
from numba_pool import elementwise


@pytest.mark.parametrize(
    "shape", [(1, 256, 256, 256, 1), (1, 8, 14, 14, 19), (1, 1, 1, 3_000_001, 1)]
)
def test_a_long_float32_sum_stays_accurate(run_each, shape):
    x = np.full(shape, 0.1, "f4")
    x[:, ::2] += np.float32(1000.3)
    exact = x.mean(axis=(1, 2, 3), dtype=float, keepdims=True)
    assert_close(run_each(npl.avg_pool, x, shape[1:-1]), exact)
    squares = np.square(x, dtype=float).mean(axis=(1, 2, 3), keepdims=True)
    assert_close(run_each(npl.global_l2_pool, x), np.sqrt(squares))


@pytest.mark.parametrize("dtype", ["f4", "f8", BFLOAT16])
def test_a_result_that_fits_neither_overflows_nor_underflows(run_each, dtype):
    dtype = run_each.dtype(dtype)
    ends = {"float16": (6e4, 1e-4), "float64": (1.7e308, 1e-300)}.get(dtype.name, (3e38, 1e-36))
    for size in ends:
        x = np.full((1, 12, 19), size, dtype)
        value = x[:, :3].astype(float)
        assert_close(run_each(npl.avg_pool, x, (4,)), value)
        assert_close(run_each(npl.l2_pool, x, (4,)), value)
        x[:, 1::4] = x[:, 2::4] = x[:, 3::4] = 0
        assert_close(run_each(npl.lp_pool, x, 7.5, (4,)), value)


def test_global_means_of_huge_numbers_fit(run_tuned):
    x = np.full((1, 300, 301, 1), -3e38, "f4")
    assert_close(run_tuned(npl.global_avg_pool, x), np.full((1, 1, 1, 1), -3e38))
    assert_close(run_tuned(npl.global_l2_pool, x), np.full((1, 1, 1, 1), 3e38))


def test_infinities_and_nans_stay_in_their_own_windows(run_each):
    x = np.ones((1, 40, 19), "f4")
    x[0, 5], x[0, 20], x[0, 22], x[0, 30] = np.inf, np.inf, -np.inf, np.nan
    axes = reference.windows(x.shape, (5,), 1, 2)
    with np.errstate(invalid="ignore"):
        assert_close(run_each(npl.avg_pool, x, (5,), 1, 2), reference.avg_pool(x, axes))
    assert_close(run_each(npl.l2_pool, x, (5,), 1, 2), reference.power_mean(x, axes, 2))


def test_a_large_p_approaches_the_maximum(run):
    x = random((1, 40, 19))
    largest = abs(x).reshape(1, 10, 4, 19).max(axis=2).astype(float)
    for p in (1e7, 1e300):
        assert_close(run(npl.lp_pool, x, p, (4,)), largest, largest)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_every_16_bit_float_is_read_exactly_and_rounded_to_even(run, dtype):
    x = np.arange(1 << 16, dtype="u2").view(run.dtype(dtype)).reshape(1, -1, 64)
    assert_equal(run(npl.max_pool, x, (1,)), x)
    for factor in (1.5, 0.3):
        with np.errstate(all="ignore"):
            expected = (x.astype("f4") * np.float32(factor)).astype(x.dtype)
        assert_equal(run(npl.avg_pool, x, (1,), then=elementwise.scale(factor)), expected)


@pytest.mark.parametrize("dtype", "bBhHiI")
def test_integer_means_are_exact_at_the_ends_of_the_range(run, dtype):
    info = np.iinfo(dtype)
    x = np.empty((1, 300, 301, 2), dtype)
    x[..., 0], x[..., 1] = info.max, info.min
    x[:, :150] += np.array([-1, 1]).astype(dtype)  # which makes both means true halves
    expected = reference.integer_avg_pool(x, reference.bins(x.shape, (1, 1)))
    assert_equal(run(npl.global_avg_pool, x), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("name", ["max_pool", "avg_pool", "l2_pool"])
def test_quantized_pooling_rounds_once(run, name, dtype, layout):
    x, geometry = random((2, 40, 41, 19), dtype), {"window": (3, 2), "stride": 2, "padding": 1}
    axes, quant = reference.windows(x.shape, **geometry), npl.Quantization(0.1, 100)
    counting = {} if name == "max_pool" else {"count_include_pad": True}
    pool = {"l2_pool": lambda *a, **k: reference.power_mean(*a, 2, **k)}.get(name)
    steps = (pool or getattr(reference, name))(x.astype(float) - 100, axes, **counting)
    for out_quant in (quant, npl.Quantization(0.2, 3), npl.Quantization(0.037, 17)):
        exact = steps * (quant.scale / out_quant.scale)
        rounded = np.trunc(exact + np.copysign(0.5, exact)) + out_quant.zero_point
        y = run.using(layout)(
            getattr(npl, name), x, **geometry, **counting, quant=quant, out_quant=out_quant
        )
        assert_equal(y, reference.saturated(rounded, dtype))


@pytest.mark.only_on("cpu")
def test_the_thread_count_changes_no_bit():
    x = random((1, 64, 96, 97, 3))
    for call in (lambda: npl.global_avg_pool(x), lambda: npl.avg_pool3d(x, 5, 1, "same")):
        results = set()
        for threads in (1, 2, 7):
            with npl.options(threads=threads):
                results.add(call().tobytes())
        assert len(results) == 1
