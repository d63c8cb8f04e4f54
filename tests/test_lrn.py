"""Local response normalization."""

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from support import LAYOUTS, Runner, assert_close, examples, random

import numba_pool as npl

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
