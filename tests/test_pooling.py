"""Windowed pooling against the float64 reference: random geometries, and each tuned variant."""

import copy
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from support import BFLOAT16, Runner, Shape, assert_close, assert_equal, awkward, examples, random

import numba_pool as npl
from numba_pool.backends import profiles


def check_max(run, shape, geometry, dtype, seed=0, counting=None):
    x, axes = awkward(shape, dtype, seed), reference.windows(shape, **geometry)
    assert_equal(run(npl.max_pool, x, **geometry), reference.max_pool(x, axes))


def check_indices(run, shape, geometry, dtype, seed=0, counting=None):
    x, axes = awkward(shape, dtype, seed), reference.windows(shape, **geometry)
    y, indices = run(npl.max_pool, x, **geometry, return_indices=True)
    assert_equal(y, reference.max_pool(x, axes))
    assert_equal(indices, reference.indices(x, axes))


def check_max_grads(run, shape, geometry, dtype, seed=0, counting=None):
    x, axes = awkward(shape, dtype, seed), reference.windows(shape, **geometry)
    where = reference.indices(x, axes)
    grad, grad_grad = random(where.shape, dtype, seed), random(shape, dtype, seed + 1)
    assert_close(
        run(npl.max_pool_grad, x, grad, **geometry), reference.max_pool_grad(x, grad, axes)
    )
    picked = run(npl.max_pool_grad_grad, x, grad_grad, **geometry)
    assert_equal(picked, reference.taken(grad_grad, where))


def check_avg(run, shape, geometry, dtype, seed=0, counting=None):
    x = random(shape, dtype, seed)
    axes = reference.windows(shape, **geometry)
    counting = counting or {}
    y = run(npl.avg_pool, x, **geometry, **counting)
    if x.dtype.kind in "iu":
        assert_equal(y, reference.integer_avg_pool(x, axes, **counting))
    else:
        magnitude = reference.avg_pool(abs(x), axes, **counting)
        assert_close(y, reference.avg_pool(x, axes, **counting), magnitude)


def check_avg_grad(run, shape, geometry, dtype, seed=0, counting=None):
    axes, counting = reference.windows(shape, **geometry), counting or {}
    grad = random((shape[0], *map(len, axes), shape[-1]), dtype, seed)
    dx = run(npl.avg_pool_grad, Shape(shape), grad, **geometry, **counting)
    assert_close(dx, reference.avg_pool_grad(shape, grad, axes, **counting))


def check_norm(run, shape, geometry, dtype, seed=0, counting=None):
    """L2 pooling or, in place of a divisor_override, Lp pooling."""
    x = random(shape, dtype, seed)
    axes = reference.windows(shape, **geometry)
    counting = counting or {}
    x[abs(x.astype("f8")) < 0.3] = 0
    grad = random((shape[0], *map(len, axes), shape[-1]), dtype, seed + 1)
    if "divisor_override" in counting:
        p, counting = [2.5, 1, 3, 2][seed % 4], {"divisor_override": 1}
        y, dx = run(npl.lp_pool, x, p, **geometry), run(npl.lp_pool_grad, x, grad, p, **geometry)
    else:
        p, y = 2, run(npl.l2_pool, x, **geometry, **counting)
        dx = run(npl.l2_pool_grad, x, grad, **geometry, **counting)
    expected = reference.power_mean(x, axes, p, **counting)
    assert_close(y, expected, expected)
    assert_close(dx, reference.power_mean_grad(x, grad, axes, p, **counting))


CHECKS = [check_max, check_indices, check_max_grads, check_avg, check_avg_grad, check_norm]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("variant", ["plain", "generic"])
@examples(40)
@given(
    strategies.geometries(st.sampled_from([19, 3, 64])),
    strategies.layouts,
    strategies.seeds,
    strategies.countings,
)
def test_any_geometry(device, variant, check, case, layout, seed, counting):
    check(Runner(device, variant, layout), *case, "f4", seed, counting)


@pytest.mark.parametrize("check", CHECKS)
@examples(12)
@given(
    strategies.geometries(),
    strategies.layouts,
    strategies.floats,
    strategies.seeds,
    strategies.countings,
)
def test_any_tuned_geometry(run_tuned, check, case, layout, dtype, seed, counting):
    check(run_tuned.using(layout), *case, run_tuned.dtype(dtype), seed, counting)


@pytest.mark.parametrize("check", [check_max, check_indices, check_avg])
@examples(5)
@given(strategies.geometries(), strategies.layouts, st.sampled_from("bBhHiI"), strategies.countings)
def test_any_tuned_geometry_of_integers(run_tuned, check, case, layout, dtype, counting):
    check(run_tuned.using(layout), *case, dtype, 0, counting)


# One row for each way of laying lanes and stages over the data.
TUNED = {
    "channel lanes": ((2, 5, 6, 7, 64), {"window": (2, 2, 2)}),
    "channel lanes with a tail": (
        (1, 7, 8, 9, 19),
        {"window": (3, 3, 3), "stride": 2, "padding": 1},
    ),
    "column lanes": ((3, 5, 6, 72, 1), {"window": (3, 3, 3), "stride": 2, "padding": 1}),
    "three channels in column lanes": ((2, 7, 45, 3), {"window": (2, 2), "ceil_mode": True}),
    "sliding": ((1, 4, 70, 24), {"window": (3, 3), "stride": 1, "padding": "same"}),
    "sliding column lanes": ((2, 70, 37, 1), {"window": (5, 3), "stride": (2, 1), "padding": 1}),
    "planes first": ((2, 9, 8, 21, 1), {"window": (5, 4, 4), "stride": 1, "padding": "same"}),
    "long rows": ((2, 3, 200, 1), {"window": (2, 70), "stride": (1, 60), "padding": (1, 9)}),
    "folded": ((2, 70, 71, 3), {"window": (70, 71)}),
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("case", TUNED)
def test_each_tuned_variant(run_tuned, check, case):
    check(run_tuned, *TUNED[case], "f4")


CHOICES = {
    "channel lanes": {"unrolled", "channel lanes"},
    "channel lanes with a tail": {"unrolled", "channel lanes"},
    "column lanes": {"unrolled", "column lanes"},
    "three channels in column lanes": {"unrolled", "column lanes"},
    "sliding": {"sliding", "channel lanes"},
    "sliding column lanes": {"sliding", "column lanes"},
    "planes first": {"planes first"},
    "long rows": {"row lanes"},
    "folded": {"global"},
}


def choices_for(run, operator, *arguments, **keywords):
    with run.options():
        call = npl.prepare(operator, *arguments, **keywords)
        arrays = call.arrays([run.put(a) for a in arguments if isinstance(a, np.ndarray)])
        return set(call.plan_for(arrays, (), ()).choices)


@pytest.mark.only_on("cpu", "sycl")
@pytest.mark.parametrize("case", TUNED)
def test_each_row_gets_the_variant_that_it_names(run_tuned, case):
    shape, geometry = TUNED[case]
    x = random(shape)
    for operator in npl.max_pool, npl.avg_pool:
        assert CHOICES[case] <= choices_for(run_tuned, operator, x, **geometry)
    if special := {"sliding": "mirrored", "folded": "global"}.get(case):
        grad = npl.avg_pool(x, **geometry)
        assert special in choices_for(run_tuned, npl.avg_pool_grad, shape, grad, **geometry)


@pytest.mark.parametrize("case", TUNED)
def test_each_tuned_variant_against_the_plain_kernels(run_tuned, case):
    def both(operator, *arguments):
        with npl.options(lanes=1):
            plain = operator(*arguments, **geometry)
        return run_tuned(operator, *arguments, **geometry), plain

    shape, geometry = TUNED[case]
    x, smooth = awkward(shape), random(shape)
    x[x == 3] = -0.0
    for call in [npl.max_pool, x], [npl.max_pool_grad_grad, x, smooth]:
        assert len({result.tobytes() for result in both(*call)}) == 1
    assert_equal(*both(npl.avg_pool, random(shape, "u1")))
    mean, grad = both(npl.avg_pool, smooth)
    assert_close(mean, grad, 1)
    assert_close(*both(npl.max_pool_grad, x, grad))
    assert_close(*both(npl.avg_pool_grad, shape, grad))


@pytest.fixture(params=["GPU", "SYCL_GPU"])
def run_as_gpu(run_tuned, monkeypatch, request):
    """A GPU's schedules, executed by the CPU. The device is another one to the cache of plans."""
    device = copy.copy(run_tuned.device)
    device.__class__ = type("Gpu", (type(device),), {"profile": getattr(profiles, request.param)})
    device.vector_bytes = 16
    device.target = replace(device.target, prefers_int32=True)
    monkeypatch.setattr(import_module("numba_pool.backends.cpu"), "cpu", lambda: device)
    return replace(run_tuned, device=device)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("case", TUNED)
def test_each_gpu_schedule(run_as_gpu, check, case):
    check(run_as_gpu, *TUNED[case], "f4")


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("shape", "window", "stride", "is_separable"),
    [
        ((4096, 20, 20, 1), (9, 9), 1, False),
        ((16, 320, 320, 1), (13, 13), 1, True),
        ((2048, 2048, 1), (64,), 64, False),
        ((1, 2048, 2048, 1), (512, 512), 512, True),
    ],
)
def test_a_gpu_searches_short_rows_and_long_strides_directly(
    run_as_gpu, shape, window, stride, is_separable
):
    options = {"window": window, "stride": stride, "padding": "same", "return_indices": True}
    choices = choices_for(run_as_gpu, npl.max_pool, np.zeros(shape, "f4"), **options)
    assert ("separable" in choices) == is_separable


@pytest.mark.portable
@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("check", CHECKS)
@examples(3)
@given(strategies.geometries(), strategies.layouts, strategies.floats, strategies.countings)
def test_any_gpu_schedule(run_as_gpu, check, case, layout, dtype, counting):
    check(run_as_gpu.using(layout), *case, dtype, 0, counting)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("dtype", ["f8", "f2", BFLOAT16])
def test_each_float_format(run, check, dtype):
    check(run, *TUNED["channel lanes with a tail"], run.dtype(dtype))


@pytest.mark.parametrize("dtype", "bBhHiIlL?")
def test_each_integer_format(run, dtype):
    check_max(run, *TUNED["channel lanes with a tail"], dtype)
    if dtype in "bBhHiI":
        check_avg(run, *TUNED["channel lanes with a tail"], dtype)


@pytest.mark.only_on("cpu")
@examples(300)
@given(strategies.geometries(st.just(1), possible=False))
def test_exactly_the_impossible_geometries_are_refused(case):
    shape, geometry = case
    if axes := reference.windows(shape, **geometry):
        prepared = npl.prepare(npl.max_pool, npl.ArraySpec(shape), **geometry)
        assert prepared.output_shape == (shape[0], *map(len, axes), 1)
    else:
        with pytest.raises(
            ValueError, match=r"along (planes|rows|cols).*input size \d+, window \d"
        ):
            npl.max_pool(np.zeros(shape), **geometry)


@examples(20)
@given(strategies.geometries(st.just(19)), strategies.seeds)
def test_gradients_are_adjoints(run, case, seed):
    shape, geometry = case
    x, v = random(shape, "f8", seed).round(), random(shape, "f8", seed + 1)
    picked = run(npl.max_pool_grad_grad, x, v, **geometry)
    u = random(picked.shape, "f8", seed + 2)
    assert np.vdot(picked, u) == pytest.approx(np.vdot(v, run(npl.max_pool_grad, x, u, **geometry)))
    mean, spread = run(npl.avg_pool, v, **geometry), run(npl.avg_pool_grad, shape, u, **geometry)
    assert np.vdot(mean, u) == pytest.approx(np.vdot(v, spread))


@pytest.mark.parametrize("name", ["max_pool3d", "avg_pool3d", "l2_pool", "lp_pool"])
def test_gradients_match_finite_differences(run, name):
    arguments = *[2.5] * (name == "lp_pool"), (3, 3, 3), 2, 1
    x, direction = random((1, 7, 8, 9, 19), "f8"), random((1, 7, 8, 9, 19), "f8", 1)
    ahead, behind = (run(getattr(npl, name), x + h * direction, *arguments) for h in (1e-7, -1e-7))
    grad = random(ahead.shape, "f8", 2)
    dx = run(getattr(npl, f"{name}_grad"), x.shape if "avg" in name else x, grad, *arguments)
    assert np.vdot(dx, direction) == pytest.approx(np.vdot(ahead - behind, grad) / 2e-7, rel=1e-5)


def test_params_stand_in_for_a_window(run):
    x = random((2, 7, 8, 9, 19))
    params = npl.Pool3DParams.from_shape(x.shape, (3, 2, 4), 2, "same")
    assert params == npl.Pool3DParams(19, 2, 7, 8, 9, 3, 2, 4, 2, 2, 2, 4, 4, 5, 1, 0, 1)
    axes = reference.windows(x.shape, (3, 2, 4), 2, "same")
    y = run(npl.max_pool3d, x, params)
    assert_equal(y, reference.max_pool(x, axes))
    assert_equal(run(npl.max_pool3d_grad_grad, x, x, params), y)
    assert_close(run(npl.max_pool3d_grad, x, y, params), reference.max_pool_grad(x, y, axes))
    assert_close(run(npl.avg_pool3d, x, params), reference.avg_pool(x, axes))
    assert_close(
        run(npl.avg_pool3d_grad, x.shape, y, params), reference.avg_pool_grad(x.shape, y, axes)
    )
    assert_close(run(npl.l2_pool3d, x, params), reference.power_mean(x, axes, 2))
    with pytest.raises(AttributeError):
        params.depth = 1
