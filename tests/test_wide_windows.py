"""The separable variant: windows of any width, through boxes and tiles of any size."""

import math

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from kernel_zoo import planned
from support import (
    assert_close,
    assert_close_where_it_fits,
    assert_equal,
    awkward,
    examples,
    of_every_size,
    random,
)
from test_pooling import CHECKS, check_avg, check_indices, check_max, choices_for

import numba_pool as npl
from numba_pool import elementwise

WIDE = {
    "rows of one channel": ((1, 41, 150, 1), {"window": (35, 67), "stride": 1, "padding": "same"}),
    "strided": (
        (2, 70, 90, 3),
        {"window": (18, 41), "stride": (3, 2), "padding": ((9, 2), (0, 40))},
    ),
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("case", WIDE)
def test_wide_windows(run_tuned, check, case):
    check(run_tuned, *WIDE[case], "f4")


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_indices_with_an_axis_of_one_cell(run_tuned, axis):
    sizes, window = [40, 45], [35, 37]
    for lengths in sizes, window:
        lengths.insert(axis, 1)
    geometry = {"window": tuple(window), "stride": 1, "padding": "same"}
    check_indices(run_tuned, (1, *sizes, 2), geometry, "f4")


@pytest.mark.parametrize("case", WIDE)
def test_they_are_separable_by_default(run_tuned, case):
    shape, geometry = WIDE[case]
    x = random(shape)
    grad = npl.avg_pool(x, **geometry)
    calls = [npl.max_pool, x], [npl.max_pool_grad, x, grad], [npl.avg_pool_grad, shape, grad]
    for call in calls:
        assert choices_for(run_tuned, *call, **geometry) == {"separable"}


@pytest.mark.parametrize("check", CHECKS)
@examples(2)
@given(
    strategies.geometries(widest=20),
    strategies.layouts,
    strategies.floats,
    strategies.seeds,
    strategies.countings,
)
def test_any_geometry_in_little_memory(run_cramped, check, case, layout, dtype, seed, counting):
    check(run_cramped.using(layout), *case, run_cramped.dtype(dtype), seed, counting)


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("check", [check_max, check_indices, check_avg])
@examples(2)
@given(strategies.geometries(widest=20), st.sampled_from("BbHiI"), strategies.countings)
def test_any_geometry_of_integers(run_cramped, check, case, dtype, counting):
    check(run_cramped, *case, dtype, 0, counting)


@pytest.mark.parametrize("check", CHECKS[:4])
def test_a_window_longer_than_a_tile(run_cramped, check):
    check(run_cramped, (2, 5000, 1), {"window": (4200,), "stride": 97, "padding": 300}, "f4")


def test_infinities_and_huge_numbers_stay_in_their_own_windows(run_tuned):
    x = random((1, 41, 150, 1))
    x[0, 0, 3], x[0, 40, 0], x[0, 0, 149], x[0, 40, 130] = np.inf, -np.inf, np.nan, np.inf
    x[0, 20, 75:78], x[0, 20, 80] = 3e38, -3e38
    geometry = WIDE["rows of one channel"][1]
    axes = reference.windows(x.shape, **geometry)
    with np.errstate(invalid="ignore"):
        expected, magnitude = reference.avg_pool(x, axes), reference.avg_pool(abs(x), axes)
        assert_close(run_tuned(npl.avg_pool, x, **geometry), expected, magnitude)
        expected = reference.power_mean(x, axes, 2)
        assert_close(run_tuned(npl.l2_pool, x, **geometry), expected, expected)


def test_float16_keeps_the_signs_of_infinities(run_tuned):
    x, geometry = np.ones((1, 99, 1), "f2"), {"window": (40,), "stride": 1}
    x[0, 0], x[0, -1] = -np.inf, np.inf
    assert run_tuned(npl.avg_pool, x, **geometry).ravel().tolist() == [-np.inf, *[1] * 58, np.inf]


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("p", [1, 2, 7.5, 200])
def test_norms_and_their_gradients_that_fit_are_right(run_tuned, p):
    x, geometry = of_every_size((24, 70, 1), "f4"), ((35,), 5, 1)
    axes = reference.windows(x.shape, *geometry)
    grad = np.random.default_rng(0).permutation(of_every_size((24, len(axes[0]), 1), "f4", 1))
    expected = reference.exact_power_mean_grad(x, grad, axes, p, divisor_override=1)
    assert_close_where_it_fits(run_tuned(npl.lp_pool_grad, x, grad, p, *geometry), *expected)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (1, 1), (0, 0))), 35, 1)
    sizes = abs(windows[:, ::5]).astype("f8")
    largest = sizes.max(axis=-1)
    norms = largest * ((sizes / largest[..., None]) ** p).sum(axis=-1) ** (1 / p)
    assert_close_where_it_fits(run_tuned(npl.lp_pool, x, p, *geometry), norms, norms)


@pytest.mark.only_on("cpu", "cuda")
@pytest.mark.parametrize("width", [255, 1000, 40000])
def test_long_sums_of_one_sign_keep_their_digits(run, width):
    x = np.full((1, width + 50, 64), 0.1, "f4")
    mean = run(npl.avg_pool, x, (width,), 1)
    assert_close(mean, np.full(mean.shape, np.float64(x.flat[0])))
    x[0, width // 2] = 1
    grad = np.full((1, x.shape[1], 64), 0.1, "f4")
    dx = run(npl.max_pool_grad, x, grad, (width,), 1, "same")
    assert dx[0, width // 2] == pytest.approx(0.1 * width, rel=1e-5, abs=0.11)


@pytest.mark.only_on("cpu", "cuda")
def test_zeros_tie_for_the_index_and_steps_follow(run_tuned):
    shape, geometry = WIDE["strided"]
    x = -abs(awkward(shape)).clip(0, 1)
    x[np.isnan(x)], x[0, 30::20, 44] = -0.0, 0.0
    bias, axes = np.float32([1, 2, 3]), reference.windows(shape, **geometry)
    _, indices = run_tuned(npl.max_pool, x, **geometry, return_indices=True)
    assert_equal(indices, reference.indices(x, axes))
    y = run_tuned(npl.max_pool, x, **geometry, then=elementwise.bias(run_tuned.put(bias)))
    assert_equal(y, reference.max_pool(x, axes) + bias)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("side", [3000, 10000])
def test_scratch_does_not_grow_with_the_array(device, monkeypatch, side):
    for shape in (
        (1, side, side, 99, 1),
        (1, 99, side, side // 20, 20),
        (1, 40, 40, side**2 // 9, 1),
    ):
        plan = planned(device, monkeypatch, npl.avg_pool3d, npl.ArraySpec(shape), 31, 1, "same")
        assert sum(math.prod(it.shape) * it.dtype.itemsize for it in plan.scratch) < 200 << 20
