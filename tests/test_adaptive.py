"""Global and adaptive pooling, and unpooling."""

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from support import LAYOUTS, Shape, assert_close, assert_equal, awkward, examples, random

import numba_pool as npl


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 37, 41, 43, 1), (3, 7, 7, 70), (2, 5001, 5), (2, 9, 30, 19)])
def test_global_pooling(run, shape, layout):
    run, x, axes = run.using(layout), random(shape), reference.bins(shape, [1] * (len(shape) - 2))
    assert_equal(run(npl.global_max_pool, x), reference.max_pool(x, axes))
    assert_close(run(npl.global_avg_pool, x), reference.avg_pool(x, axes), 1)
    assert_close(run(npl.global_l2_pool, x), reference.power_mean(x, axes, 2))
    grad = random((shape[0], *[1] * len(axes), shape[-1]))
    assert_close(
        run(npl.adaptive_avg_pool_grad, Shape(shape), grad),
        reference.avg_pool_grad(shape, grad, axes),
    )


def check_adaptive(run, shape, output_size):
    x, smooth, axes = awkward(shape), random(shape), reference.bins(shape, output_size)
    y, indices = run(npl.adaptive_max_pool, x, output_size, return_indices=True)
    assert_equal(indices, reference.indices(x, axes))
    assert_equal(y, reference.max_pool(x, axes))
    assert_equal(run(npl.adaptive_max_pool, x, output_size), y)
    assert_close(
        run(npl.adaptive_avg_pool, smooth, output_size), reference.avg_pool(smooth, axes), 1
    )
    grad = random(y.shape)
    assert_close(
        run(npl.adaptive_max_pool_grad, x, grad, output_size),
        reference.max_pool_grad(x, grad, axes),
    )
    dx = run(npl.adaptive_avg_pool_grad, Shape(shape), grad, output_size)
    assert_close(dx, reference.avg_pool_grad(shape, grad, axes))


@examples(12)
@given(
    strategies.shapes(st.just(19), (2, 2)),
    strategies.each(2, st.integers(1, 12)),
    strategies.layouts,
)
def test_any_bins(run, shape, output_size, layout):
    check_adaptive(run.using(layout), shape, output_size)


@pytest.mark.parametrize(
    ("shape", "output_size"), [((2, 9, 10, 47, 1), (4, 5, 3)), ((1, 13, 19), (20,))]
)
def test_bins_in_each_variant(run_each, shape, output_size):
    check_adaptive(run_each, shape, output_size)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unpooling_puts_maxima_back(run_each, layout):
    run, x = run_each.using(layout), random((2, 9, 11, 19))
    y, indices = run(npl.max_pool, x, (3, 3), 2, 1, return_indices=True)
    assert_equal(
        run(npl.max_unpool, y, indices, Shape(x.shape)), reference.max_unpool(y, indices, x.shape)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_last_of_equal_indices_wins(run, layout):
    y, indices = random((2, 90, 91, 3)), random((2, 90, 91, 3), "u2") % 35
    x = run.using(layout)(npl.max_unpool, y, indices, Shape((2, 5, 7, 3)))
    assert_equal(x, reference.max_unpool(y, indices, x.shape))


@pytest.mark.parametrize("bad", [-1, 8, 1 << 40])
def test_an_index_out_of_range_is_refused_before_anything_is_written(run, bad):
    out = run.put(np.ones((1, 8, 1), "f4"))
    y, indices = run.put(np.zeros((1, 2, 1), "f4")), run.put(np.array([0, bad]).reshape(1, 2, 1))
    with pytest.raises(ValueError, match=rf"from 0 to 7.*indices\[0, 1, 0\] is {bad}"):
        npl.max_unpool(y, indices, (1, 8, 1), out=out)
    assert run.get(out).all()


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_a_global_means_gradient_runs_from_one_plane_into_the_next(run_tuned, dtype):
    grad, shape = random((3, 1, 1, 5), dtype), Shape((3, 7, 7, 5))
    dx = run_tuned.using("channels_first")(npl.adaptive_avg_pool_grad, shape, grad)
    assert_close(dx, np.broadcast_to(grad.astype("f8") / 49, shape))
