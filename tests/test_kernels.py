"""Users' own kernels, prepared operators and the tuner."""

import math
import runpy
from dataclasses import dataclass

import numpy as np
import pytest
import reference
from support import ROOT, assert_close, assert_equal, random

import numba_pool as npl
from numba_pool.backends import cache
from numba_pool.lang import Const, Span, decode
from numba_pool.runtime import calls, plans
from numba_pool.schedule import tuner

GAIN = 2


@npl.kernel
def saxpy(item, x, y, a, lanes):
    place = Span(item * lanes, lanes, high=x.size - item * lanes)
    y[place] = a * x[place] + y[place]


@npl.kernel
def transpose(item, x, y, rows, cols):
    row, col = decode(item, [cols])
    y[col * rows + row] = x[item]


def collatz_steps(n):
    count = 0
    while n != 1:
        if n % 2 == 0:
            n //= 2
        else:
            n = 3 * n + 1
        count += 1
    return count


@npl.kernel
def collatz(item, steps):
    steps[item] = collatz_steps(item + 1)


@npl.kernel
def harmonics(item, x, y, terms):
    total = 0
    for n in range(1, terms + 1):
        total += math.sin(n * x[item]) / n if 0 < x[item] < 1 and n % 2 else 1
    y[item] = total * GAIN


@pytest.mark.parametrize("lanes", [1, 4, 16])
def test_lanes_with_a_tail(run, lanes):
    x, y = random(101), run.put(np.ones(101, "f4"))
    npl.Queue(run.device).parallel_for(
        saxpy, -(-101 // lanes), run.put(x), y, 2.0, Const(lanes)
    ).wait()
    assert_equal(run.get(y), 2 * x + 1)


def test_a_range_of_two_axes_and_a_strided_result(run):
    x, y = random((7, 9)), run.put(np.zeros((9, 14), "f4"))
    npl.parallel_for(transpose, npl.Range(7, 9), run.put(x), y[:, ::2], 7, 9, group_size=32).wait()
    assert_equal(run.get(y)[:, ::2], x.T)
    assert not run.get(y)[:, 1::2].any()


@pytest.mark.parametrize("grid", [3, (3, 4)])
def test_a_field_named_grid_is_the_users_own(run, grid):
    @dataclass
    class Settings:
        grid: object
        gain: int

    @npl.kernel
    def ramp(item, y, settings):
        y[item] = item * settings.gain

    y = run.put(np.zeros(5, "i4"))
    npl.parallel_for(ramp, 5, y, Settings(grid, 2)).wait()
    assert run.get(y).tolist() == [0, 2, 4, 6, 8]


def test_loops_and_branches(run):
    steps = run.put(np.zeros(27, "i4"))
    npl.parallel_for(collatz, 27, steps).wait()
    assert run.get(steps)[[0, 1, 2, 6, 26]].tolist() == [0, 1, 7, 16, 111]


def test_a_changed_global_is_never_served_from_the_cache(run, monkeypatch):
    x, y = np.array([0.5, 2], "f4"), run.put(np.zeros(2, "f4"))
    for gain in (2, 3):
        monkeypatch.setitem(globals(), "GAIN", gain)
        npl.parallel_for(harmonics, 2, run.put(x), y, 3).wait()
        assert_close(run.get(y), np.array([math.sin(0.5) + 1 + math.sin(1.5) / 3, 3]) * gain)


def test_the_example_operator(run_each):
    range_pool = runpy.run_path(ROOT / "examples/range_pool.py")["range_pool"]
    for channels in (1, 19):
        x, axes = random((2, 9, 41, channels)), reference.windows((2, 9, 41, 1), (3, 3), 2, 1)
        expected = reference.max_pool(x, axes) + reference.max_pool(-x, axes)
        assert_equal(run_each(range_pool, x, (3, 3), 2, 1), expected)


def test_a_prepared_operator(run):
    pool = npl.prepare(
        npl.avg_pool3d, npl.ArraySpec((2, 4, 6, 8, 19)), 2, then=npl.elementwise.relu()
    )
    assert (pool.output_shape, pool.output_dtype) == ((2, 2, 3, 4, 19), np.float32)
    for seed in range(3):
        x = random((2, 4, 6, 8, 19), seed=seed)
        y, done = pool.submit(run.put(x))
        done.wait()
        assert_close(
            run.get(y), reference.avg_pool(x, reference.windows(x.shape, (2, 2, 2))).clip(0), 1
        )
    with pytest.raises(ValueError, match=r"x has shape \(1, 4, 6, 8, 19\)"):
        pool(run.put(x[:1]))


@pytest.mark.parametrize(
    ("operator", "shape", "arguments"),
    [(npl.avg_pool, (2, 40, 70, 64), [(3, 3), 1, 1]), (npl.global_avg_pool, (2, 90, 91, 3), [])],
)
def test_the_tuner_remembers_its_choice_and_changes_no_bit(
    run, operator, shape, arguments, tmp_path, monkeypatch
):
    monkeypatch.setenv("NUMBA_POOL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(plans, "_tunings", {})
    x = run.put(random(shape))
    before = run.get(operator(x, *arguments)).tobytes()
    monkeypatch.setattr(tuner, "_seconds", lambda plan, _: 1 if plan.tuning.lanes == 8 else 2)
    choice = npl.tune(operator, x, *arguments)
    assert choice == npl.Tuning(lanes=8)
    plans._tunings.clear()  # as in a new process
    call = npl.prepare(operator, x, *arguments)
    assert call.plan_for(call.arrays([x]), (), ()).tuning == choice
    assert run.get(operator(x, *arguments)).tobytes() == before
    for lanes in (2, 64):
        with npl.options(lanes=lanes):
            assert run.get(operator(x, *arguments)).tobytes() == before
    calls.forget_plans()


def test_the_tuner_times_real_calls(run, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_POOL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(plans, "_tunings", {})
    choice = npl.tune(npl.max_pool, run.put(random((2, 90, 3))), (2,))
    assert list(plans._tunings.values()) == [choice]
    calls.forget_plans()


def test_a_new_size_in_a_known_class_compiles_nothing(run):
    def pool_all(*shape):
        x = run.put(random(shape))
        npl.max_pool3d_grad(x, npl.avg_pool3d(x, 3, 2, 1), 3, 2, 1)
        npl.max_pool3d(x, 3, 1, 1, layout="channels_first")

    pool_all(1, 12, 14, 16, 64), pool_all(1, 3, 4, 5, 64)
    before = dict(cache.statistics)
    pool_all(3, 9, 21, 13, 128), pool_all(2, 4, 3, 3, 128)
    assert cache.statistics == before
