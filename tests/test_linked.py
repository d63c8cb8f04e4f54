"""Linked elementwise steps."""

import math

import numpy as np
import pytest
import reference
from support import LAYOUTS, assert_close, assert_equal, random

import numba_pool as npl
from numba_pool.backends import cache
from numba_pool.elementwise import add, apply, bias, clamp, multiply, relu, scale

OPERATORS = {
    "max_pool": lambda x, **k: npl.max_pool(x, (3, 3), 2, 1, **k),
    "avg_pool": lambda x, **k: npl.avg_pool(x, (3, 3), 1, 1, **k),
    "lp_pool": lambda x, **k: npl.lp_pool(x, 1, (2, 2), **k),
    "global_l2_pool": npl.global_l2_pool,
    "adaptive_avg_pool": lambda x, **k: npl.adaptive_avg_pool(x, (4, 5), **k),
    "local_response_norm": lambda x, **k: npl.local_response_norm(x, 3, **k),
    "space_to_batch": lambda x, **k: npl.space_to_batch(x, (2, 2), [(0, 1), (1, 0)], **k),
    "batch_to_space": lambda x, **k: npl.batch_to_space(x, (2, 1), **k),
}


def check_chain(run, operator, channels):
    x = random((2, 9, 37, channels))
    y = operator(x).astype(float)
    offsets = random(channels, seed=1)
    term = random(y.shape, seed=2)
    factor = random(y.shape, seed=3)
    steps = [
        bias(run.put(offsets)), add(run.put(term)), relu(), multiply(run.put(factor)), scale(1.5),
        clamp(-1, 2), apply(lambda v: v * v - 1),
    ]  # fmt: skip
    expected = np.clip(np.maximum(y + offsets + term, 0) * factor * 1.5, -1, 2) ** 2 - 1
    assert_close(run(operator, x, then=steps), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", OPERATORS)
def test_a_chain_on_each_operator(run_tuned, name, layout):
    check_chain(run_tuned.using(layout), OPERATORS[name], 19)


@pytest.mark.parametrize("name", ["max_pool", "local_response_norm"])
def test_a_chain_on_few_channels(run_each, name):
    check_chain(run_each, OPERATORS[name], 3)


def test_a_chain_is_one_launch_and_new_scalars_compile_nothing(run, monkeypatch):
    x, launches, launch = run.put(random((1, 8, 19))), [], run.device.run
    monkeypatch.setattr(
        run.device, "run", lambda given, *rest: (launches.extend(given), launch(given, *rest))
    )
    first = npl.max_pool(x, (2,), then=[scale(1), clamp(-9, 9)])
    before = dict(cache.statistics)
    second = npl.max_pool(x, (2,), then=[scale(-2.5), clamp(-1, 0)])
    assert cache.statistics == before and len(launches) == 2
    assert_equal(run.get(second), np.clip(run.get(first) * -2.5, -1, 0))


def test_indices_are_left_alone(run):
    x, axes = random((1, 8, 19)), reference.windows((1, 8, 19), (2,))
    y, indices = run(npl.max_pool, x, (2,), return_indices=True, then=scale(-1))
    assert_equal(y, -reference.max_pool(x, axes))
    assert_equal(indices, reference.indices(x, axes))
    unpooled = run(npl.max_unpool, y, indices, x.shape, then=clamp(0.5, None))
    assert_equal(unpooled, np.maximum(reference.max_unpool(y, indices, x.shape), 0.5))


def test_steps_come_before_the_one_rounding(run):
    x = np.array([1, 2, 100, 101, -7, -8], "i1").reshape(1, 6, 1)
    assert run(npl.avg_pool, x, (2,), then=scale(2)).ravel().tolist() == [3, 127, -15]
    y = run(npl.avg_pool, x, (2,), quant=npl.Quantization(0.5, 1), then=clamp(0, 6))
    assert y.ravel().tolist() == [2, 13, 1]


def test_relu_keeps_nans_and_every_digit_of_an_integer(run):
    assert np.isnan(run(npl.max_pool, np.full((1, 2, 1), np.nan), (2,), then=relu())).all()
    x = np.array([2**62 + 1, -5]).reshape(1, 2, 1)
    assert run(npl.max_pool, x, (1,), then=relu()).ravel().tolist() == [2**62 + 1, 0]


def leaky(v):
    if v > 1:
        return math.log(v)
    return v if v > 0 else 0.1 * v


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        leaky,
        np.tanh,
        lambda v: v / (1 + math.exp(-v)),
        lambda v: max(abs(v) ** 1.5, np.floor(v) % 2),
    ],
)
def test_a_users_function(run, function, dtype):
    x = random((1, 50, 19), dtype) * 3
    assert_close(
        run(npl.max_pool, x, (1,), then=apply(function)), np.vectorize(function)(x.astype(float))
    )


def test_a_changed_function_is_never_served_from_the_cache(run):
    x, table = np.ones((1, 1, 1), "f4"), {"gain": 2}
    step = apply(lambda v: v * table["gain"])
    for gain in (2, 3, 2.5):
        table["gain"] = gain
        assert run(npl.max_pool, x, (1,), then=step).item() == gain


def test_a_function_that_cannot_compile_shows_its_line():
    def unfit(v):
        return v + len(str(v).missing)

    with pytest.raises(npl.KernelError, match=r'test_linked.py", line \d+\n +return v \+ len'):
        npl.max_pool(np.ones((1, 1, 1)), (1,), then=apply(unfit))


def test_steps_on_integers_are_exact(run):
    def result(dtype, x, *steps):
        return run(npl.max_pool, np.array([[[x]]], dtype), (1,), then=steps).item()

    def operand(number, dtype="i8"):
        return run.put(np.array([[[number]]], dtype))

    big, top = 720575940621039145, 2**63 - 1
    assert result("i8", big, add(operand(1))) == big + 1
    assert result("i8", big, scale(3), clamp(0, 3 * big - 1)) == 3 * big - 1
    assert result("i8", big, apply(lambda v: v - 1)) == big - 1
    assert result("i8", top, multiply(operand(2))) == top
    assert result("i8", top, scale(2), add(operand(-top))) == top
    assert result("u8", 2**64 - 1, add(operand(-2))) == 2**64 - 3
    assert result("u8", 1, add(operand(-2))) == 0
    assert result("i4", 7, add(operand(big)), add(operand(-big))) == 7
