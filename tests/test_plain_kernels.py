"""The plain kernels: `lanes=1` runs them, and stock compilers agree with ours on their text."""

import os
import pickle
import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import kernel_zoo
import numpy as np
import pytest
import stock_compilers
import strategies
from hypothesis import given
from support import LAYOUTS, assert_close, assert_equal, awkward, examples, random

import numba_pool as npl
from numba_pool.geometry.layout import Layout
from numba_pool.geometry.pooled import pooled_axes

X, Y, WINDOW = random((2, 4, 16, 32, 16)), random((2, 2, 8, 16, 16)), (2, 2, 2)
PLAIN = {
    "max_pool3d": (npl.max_pool3d, X, 2),
    "max_pool3d_grad": (npl.max_pool3d_grad, X, Y, 2),
    "max_pool3d_grad_grad": (npl.max_pool3d_grad_grad, X, X, 2),
    "avg_pool3d": (npl.avg_pool, X[:, 0, 0], (2,)),
    "avg_pool3d_grad": (npl.avg_pool3d_grad, X.shape, Y, 2),
    "local_response_norm": (npl.local_response_norm, X, 5),
    "local_response_norm_grad": (npl.local_response_norm_grad, X, X, 5),
    "space_to_batch": (npl.space_to_batch, X, (2, 2), 1),
    "batch_to_space": (npl.batch_to_space, X, (2,)),
    "restack": (npl.to_sliced, X[0]),
}
OTHERS = {
    "integers": (npl.avg_pool3d, random(X.shape, "u1"), 3, 2),
    "l2": (npl.l2_pool3d, X, 2),
    "lp gradient": (npl.lp_pool_grad, X, Y, 3, WINDOW),
    "adaptive": (npl.adaptive_max_pool, X, 3),
    "global": (npl.global_avg_pool, X),
    "mode": (npl.downsample, random((9, 9, 9), "u1"), 2, "mode"),
}


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("name", PLAIN)
def test_one_lane_runs_the_plain_kernel(device, name, monkeypatch):
    operator, *arguments = PLAIN[name]
    with npl.options(lanes=1):
        ((program, _),) = kernel_zoo.traced(device, monkeypatch, [partial(operator, *arguments)])
    assert program.snapshot.roots[0].__name__ == name


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f2", "f8"])
@pytest.mark.parametrize("rank", [1, 2])
def test_at_any_rank_layout_and_format(rank, dtype, layout):
    x = np.ones((2, 4, 4, 4)[: rank + 2], dtype)
    call = npl.prepare(npl.max_pool, x, (2,) * rank, layout=layout)
    with npl.options(lanes=1):
        assert call.plan_for(call.arrays([x]), (), ()).choices == ["plain"]


@pytest.mark.only_on("sycl")
@pytest.mark.parametrize("name", PLAIN | OTHERS)
def test_sycl_starts_one_work_item_for_each_output(run, name, monkeypatch):
    def spy(launches, *others):
        sizes.extend(global_size for *_, global_size, _ in launches)
        submit(launches, *others)

    (operator, *arguments), sizes, submit = (PLAIN | OTHERS)[name], [], run.device.run
    monkeypatch.setattr(run.device, "run", spy)
    with npl.options(lanes=1):
        result = operator(*(run.put(a.copy() if hasattr(a, "copy") else a) for a in arguments))
    assert sizes[-1] == [getattr(result, "data" * (name == "restack"), result).size]


STOCK = [pytest.param("numba", marks=pytest.mark.only_on("cpu"))]
if find_spec("numba_dpex"):
    STOCK.append(pytest.param("numba_dpex", marks=pytest.mark.only_on("sycl")))


@pytest.fixture(scope="module", params=STOCK)
def stock(request):
    if request.param == "numba":
        yield lambda name, *arguments: stock_compilers.with_numba(name)(*arguments)
        return
    environment = os.environ | {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
    with subprocess.Popen([sys.executable, stock_compilers.__file__], **pipes) as child:

        def ask(*request):
            pickle.dump(request, child.stdin)
            child.stdin.flush()
            return pickle.load(child.stdout)

        yield ask


@pytest.mark.portable
@examples(30)
@given(case=strategies.geometries(), counting=strategies.countings, seed=strategies.seeds)
def test_stock_compilers_agree(stock, case, counting, seed):
    def check(same, name, ours, *inputs, options=(0, 0)):
        arrays = [array.ravel() for array in (inputs[0], inputs[-1], np.empty_like(ours))]
        same(stock(name, *arrays, numbers, *map(int, options)).reshape(ours.shape), ours)

    shape, geometry = case
    layout = Layout.of("x", shape, None, range(1, 4))
    whole = layout.geometry(pooled_axes(layout.spatial, **geometry), layout.orders[0])
    numbers = stock_compilers.numbers_of(npl.Pool3DParams.of(whole))
    options = counting.get("count_include_pad", False), counting.get("divisor_override", 0)
    x, smooth = awkward(shape, "f4", seed), random(shape, "f4", seed)
    with npl.options(lanes=1):
        y = npl.max_pool(x, **geometry)
        grad = random(y.shape, "f4", seed)
        check(assert_equal, "max_pool3d", y, x)
        check(assert_close, "max_pool3d_grad", npl.max_pool_grad(x, grad, **geometry), x, grad)
        picked = npl.max_pool_grad_grad(x, smooth, **geometry)
        check(assert_equal, "max_pool3d_grad_grad", picked, x, smooth)
        mean = npl.avg_pool(smooth, **geometry, **counting)
        check(partial(assert_close, magnitude=1), "avg_pool3d", mean, smooth, options=options)
        spread = npl.avg_pool_grad(shape, grad, **geometry, **counting)
        check(assert_close, "avg_pool3d_grad", spread, grad, options=options)
