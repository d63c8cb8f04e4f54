"""Local response normalization."""

import decimal
import functools

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from support import (
    BFLOAT16,
    LAYOUTS,
    Runner,
    assert_close,
    assert_close_where_it_fits,
    examples,
    of_every_size,
    random,
)

import numba_pool as npl
from numba_pool import elementwise

MODES = ["cross_map", "in_map_1d", "in_map_2d"]


@st.composite
def settings(draw):
    size = draw(st.integers(1, 9) | st.just(41))
    before = draw(st.integers(0, size - 1))
    return {
        "size": size,
        "alpha": draw(st.sampled_from([1.1, 1e-4])),
        "beta": draw(st.sampled_from([0.75, 0.6, 0.5, 1, 2.25])),
        "bias": draw(st.sampled_from([1, 2.5])),
        "mode": draw(st.sampled_from(MODES)),
        "scaled": draw(st.booleans()),
        "reach": draw(st.none() | st.just((before, size - 1 - before))),
    }


def check(run, shape, dtype="f4", **chosen):
    x, grad = random(shape, dtype), random(shape, dtype, 1)
    expected = reference.lrn(x, **chosen)
    assert_close(run(npl.local_response_norm, x, **chosen), expected, abs(expected))
    dx = run(npl.local_response_norm_grad, x, grad, **chosen)
    assert_close(dx, reference.lrn(x, **chosen, grad=grad))


@pytest.mark.parametrize("variant", ["plain", "generic"])
@examples(20)
@given(strategies.shapes(st.just(19), (2, 3)), settings(), strategies.layouts)
def test_any_settings(device, variant, shape, chosen, layout):
    check(Runner(device, variant, layout), shape, **chosen)


@examples(6)
@given(strategies.shapes(ranks=(2, 3)), settings(), strategies.layouts, strategies.floats)
def test_any_tuned_settings(run_tuned, shape, chosen, layout, dtype):
    check(run_tuned.using(layout), shape, run_tuned.dtype(dtype), **chosen)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", MODES)
def test_each_mode_on_a_large_array(run, mode, layout):
    check(run.using(layout), (2, 21, 23, 40), size=5, alpha=0.9, mode=mode)


def test_the_gradient_spans_several_slabs(run):
    check(run, (3, 100, 101, 40), size=5, alpha=0.9)


def test_the_gradient_matches_finite_differences(run):
    x, direction, grad = (random((2, 5, 6, 19), "f8", seed) for seed in range(3))
    ahead, behind = (
        run(npl.local_response_norm, x + h * direction, 4, alpha=1) for h in (1e-6, -1e-6)
    )
    dx = run(npl.local_response_norm_grad, x, grad, 4, alpha=1)
    assert np.vdot(dx, direction) == pytest.approx(np.vdot(ahead - behind, grad) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("beta", [0.5, 0.75, 1, 0.6])
def test_bases_across_the_whole_range(run, beta):
    x = np.geomspace(1e-18, 1e18, 640 * 32, dtype="f4").reshape(1, 640, 32)
    x[0, 0, 0], x[0, 1, 0], x[0, 2, 0] = np.inf, np.nan, 0
    chosen = {"size": 3, "alpha": 1, "beta": beta, "bias": 0}
    with np.errstate(invalid="ignore"):
        expected = reference.lrn(x, **chosen)
    assert_close(run(npl.local_response_norm, x, **chosen), expected, abs(expected))


def test_squares_and_pulls_that_do_not_fit(run):
    x = np.full((1, 1, 1), 2e19, "f4")
    assert run(npl.local_response_norm, x, 1, alpha=1, beta=0.5).item() == pytest.approx(1)
    x = np.full((1, 1, 1), 1e16, "f4")
    dx = run(npl.local_response_norm_grad, x, np.ones_like(x), 1, alpha=1, beta=1)
    assert dx.item() * 1e32 == pytest.approx(-1)


def check_exactly(run, x, grad, size, **chosen):
    exact = functools.partial(reference.lrn_with_magnitude, **chosen, number=reference.decimals)
    y = run(npl.local_response_norm, x, size, **chosen)
    assert_close_where_it_fits(y, *exact(x, size, None))
    dx = run(npl.local_response_norm_grad, x, grad, size, **chosen)
    assert_close_where_it_fits(dx, *exact(x, size, grad))


EXTREMES = [
    {},
    {"alpha": 1, "beta": 0.5, "bias": 0},
    {"alpha": 1, "beta": 1},
    {"alpha": 1e60, "beta": 0.6, "bias": 1e-60},
    {"alpha": 1e-60, "beta": 0.01, "bias": 1e-42},
    {"alpha": 1e30, "beta": 2.3, "bias": 1e-3},
    {"alpha": 1e-300, "beta": -0.3, "bias": 1e300},
    {"alpha": -1, "beta": 3, "bias": -2},
    {"alpha": 0, "beta": 0.6, "bias": 3},
    {"beta": 0},
]


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", BFLOAT16])
def test_any_result_that_fits_is_right(run, dtype):
    x = of_every_size((60, 1, 9), run.dtype(dtype))
    grad = np.random.default_rng(0).permutation(of_every_size(x.shape, x.dtype, 1))
    x[::3, :, 4] = grad[::2, :, ::2] = 0
    for chosen in EXTREMES:
        check_exactly(run, x, grad, 4, **chosen)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", MODES)
def test_every_variant_copes_with_extremes(run_each, mode, layout):
    x, grad = of_every_size((7, 4, 5, 19), "f4"), random((7, 4, 5, 19))
    check_exactly(run_each.using(layout), x, grad, 4, alpha=1, beta=0.5, bias=0, mode=mode)


@pytest.mark.parametrize("beta", [30, 1e3, -1e6, 1e20])
def test_a_large_beta_does_not_magnify_rounding(run, beta):
    x, grad = random((20, 1, 9)), random((20, 1, 9), seed=1)
    with decimal.localcontext(decimal.Context(prec=50)):
        check_exactly(run, x, grad, 3, alpha=1 / abs(beta), beta=beta, bias=1 + 0.1 / beta)
    with pytest.raises(ValueError, match="beta must lie within"):
        run(npl.local_response_norm, x, 3, beta=beta * 1e30)


def test_infinities_and_nans_spread_as_in_the_formula(run):
    x, grad = random((4, 1, 19)), random((4, 1, 19), seed=1)
    x[0, 0, 9], x[1, 0, 9], grad[2, 0, 9], x[3, 0, 5:12] = np.inf, np.nan, np.nan, 0
    with np.errstate(all="ignore"):
        expected = reference.lrn(x, 3, grad, bias=0)
    assert_close(run(npl.local_response_norm_grad, x, grad, 3, bias=0), expected)


def test_linked_steps_reach_the_elements_that_are_worked_out_again(run_tuned):
    x, offsets = np.full((2, 3, 19), 2e19, "f4"), np.arange(19, dtype="f4")
    steps = [elementwise.bias(run_tuned.put(offsets)), elementwise.scale(2)]
    y = run_tuned(npl.local_response_norm, x, 1, alpha=1, beta=0.5, then=steps)
    assert_close(y, np.broadcast_to(2.0 * (1 + offsets), x.shape))
