"""What a function reads from around it is taken at its launch or preparation, and never later."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import numba_pool as npl
from numba_pool.elementwise import apply
from numba_pool.lang.meaning import tracing

X = np.arange(4, dtype="f4").reshape(1, 4, 1)


class Config:
    gain = 2

    def scaled(self, v):
        return v * self.gain


def test_a_change_outside_is_seen_however_it_is_read(run):
    config, table, nested = Config(), np.array([1, 2]), {"a": [SimpleNamespace(b=1)]}
    name = "gain"

    @npl.kernel
    def reader(i, y):
        y[0], y[1], y[2] = getattr(config, name), config.scaled(i + 1), table[i]
        y[3], y[4] = nested["a"][0].b, table.sum()

    y = run.put(np.zeros(5, "i4"))
    for number in (2, 3, 2):
        config.gain = table[0] = nested["a"][0].b = number
        npl.parallel_for(reader, 1, y).wait()
        assert run.get(y).tolist() == [number] * 4 + [number + 2]


def test_operators_prepared_in_a_loop_keep_their_own_number(run):
    pools = []
    for k in (1, 2, 3):
        pools.append(npl.prepare(npl.max_pool, X, (4,), then=apply(lambda v: v * k)))  # noqa: B023
    assert [run.get(pool(run.put(X))).item() for pool in pools] == [3, 6, 9]


def test_a_prepared_windowed_operator_keeps_its_number(run):
    @npl.windowed_operator
    @npl.kernel
    def above(item, x, y, pool):
        window = pool.window(item)
        y[window] = sum(x[tap] > level for tap in window.taps())

    level = 0
    before = npl.prepare(above, X, (4,))
    level = 2
    assert (run.get(before(run.put(X))).item(), run(above, X, (4,)).item()) == (3, 1)


@pytest.mark.only_on("cpu")
def test_a_repeated_call_is_not_traced_again_and_its_function_is_freed(monkeypatch):
    def call(config):
        def function(v):
            return v * config.gain

        return npl.max_pool(X, (4,), then=apply(function)).item(), weakref.ref(function)

    _, first = call(config := Config())
    held = weakref.ref(config)
    del config
    monkeypatch.setattr(tracing, "Flow", None)
    assert call(Config())[0] == 6
    gc.collect()
    assert first() is None and held() is None


@pytest.mark.parametrize(
    "wrapper",
    [
        lambda v: npl.max_pool(v * 2, (2,)),
        lambda v: npl.max_pool(v, (2,)) * 2,
        lambda v: npl.max_pool(npl.avg_pool(v, (2,)), (2,)),
        lambda v: npl.max_pool(X + 1, (2,)),
    ],
)
def test_prepare_refuses_a_wrapper_that_computes(wrapper):
    with pytest.raises(TypeError, match="operator must be one of numba_pool's"):
        npl.prepare(wrapper, X)


@pytest.mark.only_on("cpu")
def test_prepare_takes_a_wrapper_that_only_passes_on():
    assert npl.prepare(lambda v: npl.max_pool(v, (2,)), X)(X + 1).ravel().tolist() == [2, 4]
