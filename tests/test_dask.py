"""Dask arrays: the in-memory result, for any chunking."""

import textwrap
import threading
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
import strategies
import zarr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, assert_equal, awkward, examples, python, random

import numba_pool as npl
from numba_pool import elementwise
from numba_pool.backends import cache

pytestmark = pytest.mark.only_on("cpu")


def chunked(data, x):
    """With up to two cuts anywhere along each axis, so some chunks may be empty."""
    cuts = [sorted(data.draw(st.lists(st.integers(0, n), max_size=2))) for n in x.shape]
    return da.from_array(
        x, tuple(tuple(np.diff([0, *c, n]).tolist()) for c, n in zip(cuts, x.shape, strict=True))
    )


def check(operator, lazy, *arguments, exact=True, **keywords):
    results, expected = (operator(x, *arguments, **keywords) for x in (lazy, lazy.compute()))
    several = isinstance(expected, (tuple, list))
    for result, wanted in zip(*(r if several else [r] for r in (results, expected)), strict=True):
        assert isinstance(result, da.Array) and (result.shape, result.dtype) == (
            wanted.shape,
            wanted.dtype,
        )
        blocks = dask.compute(*result.to_delayed().ravel(), scheduler="sync")
        assert [block.shape for block in blocks] == [block.shape for block in result.blocks.ravel()]
        (assert_equal if exact else assert_close)(result.compute(), wanted)


@examples(25)
@given(strategies.geometries(st.just(3)), strategies.countings, st.data())
def test_pooling(case, counting, data):
    shape, geometry = case
    check(npl.max_pool, chunked(data, awkward(shape)), **geometry, return_indices=True)
    check(npl.avg_pool, chunked(data, random(shape, "i2")), **geometry, **counting)
    first = chunked(data, np.moveaxis(random(shape), -1, 1))
    check(npl.l2_pool, first, **geometry, layout="channels_first", exact=False)


def test_pooling_of_large_chunks():
    x = da.from_array(random((1, 90, 700, 1), "u1"), (1, 64, 300, 1))
    check(npl.avg_pool, x, (3, 4), 2, 1, ceil_mode=True, count_include_pad=True)


@examples(8)
@given(strategies.shapes(st.just(3), (3, 3)), st.data())
def test_other_pools(shape, data):
    x = chunked(data, random(shape, "u1"))
    check(npl.global_max_pool, x)
    check(npl.global_avg_pool, x, quant=npl.Quantization(0.5, 3))
    check(npl.adaptive_max_pool, x, (1, 2, 3), return_indices=True)
    check(npl.max_pool3d, x, npl.Pool3DParams.from_shape(shape, 3, 2, "same"))


@examples(12)
@given(
    strategies.shapes(st.just(7), (2, 2)),
    st.integers(1, 6),
    st.sampled_from(["cross_map", "in_map_2d"]),
    st.data(),
)
def test_normalization_with_linked_operands(shape, size, mode, data):
    steps = [elementwise.bias(random(7)), elementwise.add(random(shape, seed=1))]
    check(
        npl.local_response_norm,
        chunked(data, random(shape)),
        size,
        alpha=1,
        mode=mode,
        then=steps,
        exact=False,
    )


def test_global_pools_never_gather_a_large_image():
    with dask.config.set({"array.chunk-size": "1kB"}):
        for dtype in ("i2", "f4"):
            x = da.from_array(random((2, 90, 91, 3), dtype), (1, (0, 9, 9, *[8] * 9), 8, 2))
            check(npl.global_max_pool, x)
            check(npl.global_avg_pool, abs(x), exact=dtype == "i2")
        check(npl.global_l2_pool, x, exact=False)


def test_an_operand_may_be_lazy_too():
    x, other = random((2, 9, 10, 3)), random((2, 4, 5, 3))
    result = npl.max_pool(
        da.from_array(x, 3), (2, 2), then=elementwise.multiply(da.from_array(other, 2))
    )
    assert_equal(result.compute(), npl.max_pool(x, (2, 2)) * other)


@pytest.mark.parametrize("method", ["mean", "max", "mode"])
@examples(8)
@given(strategies.each(3, st.integers(1, 30)), strategies.each(3, st.integers(1, 3)), st.data())
def test_volumes(method, shape, factors, data):
    volume = chunked(data, random(shape, "u1") // 64 * 50)
    check(npl.downsample, volume, factors, method)
    check(npl.pyramid, volume, factors, 2, method)


def test_mistakes_show_when_the_graph_is_built(tmp_path):
    x = da.ones((4, 8, 3), chunks=2)
    with pytest.raises(ValueError, match="unknown chunk sizes"):
        npl.max_pool(x[x[:, 0, 0] > 0], (2,))
    with pytest.raises(ValueError, match="window 9"):
        npl.max_pool(x, (9,))
    with pytest.raises(TypeError, match="out cannot be used"):
        npl.max_pool(x, (2,), out=np.empty((4, 4, 3)))
    with pytest.raises(TypeError, match="only forward pooling"):
        npl.max_pool_grad(x, x, (1,))
    with pytest.raises(ValueError, match="more than 32 chunks"):
        npl.max_pool(da.ones((1, 10**10, 1), chunks=10**7), (10**9,))
    with pytest.raises(TypeError, match=r"loaded whole.*dask\.array\.from_array"):
        npl.downsample(zarr.create_array(tmp_path, shape=(8, 8), dtype="u1"), 2)


def test_a_pyramid_from_zarr_to_zarr_on_worker_processes(tmp_path, monkeypatch):
    def report():
        return cache.statistics["compiled"], [t.name for t in threading.enumerate()].count(
            "numba_pool"
        )

    monkeypatch.setenv("NUMBA_POOL_CACHE_DIR", str(tmp_path / "cache"))
    volume = random((256, 256, 256), "u2")
    zarr.create_array(tmp_path / "source", data=volume, chunks=(64, 128, 128))
    settings = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        levels = npl.pyramid(da.from_zarr(tmp_path / "source"), 2, 2)
        dask.compute(
            *(level.to_zarr(tmp_path / str(n), compute=False) for n, level in enumerate(levels))
        )
        compiled, helpers = np.sum(list(client.run(report).values()), axis=0)
    assert helpers == 0 and compiled == sum(
        not path.suffix for path in (tmp_path / "cache").iterdir()
    )
    for n, expected in enumerate(npl.pyramid(volume, 2, 2)):
        assert_equal(zarr.open(tmp_path / str(n))[...], expected)


def test_a_graph_keeps_the_number_that_it_was_built_with():
    x, lazy = da.ones((1, 4, 1), chunks=2), []
    for k in (1, 2, 3):
        lazy.append(npl.max_pool(x, (4,), then=elementwise.apply(lambda v: v * k)))  # noqa: B023
    assert [result.item() for result in dask.compute(*lazy)] == [1, 2, 3]


@pytest.mark.parametrize("size", [2, 100_000])
@pytest.mark.parametrize("operator", [npl.global_avg_pool, partial(npl.avg_pool, window=(2,))])
def test_masked_chunks_behind_a_plain_meta_are_refused(operator, size):
    plain = da.from_array(np.tile([4.0, -999.0], size).reshape(1, -1, 1), (1, size // 2, 1))
    x = plain.map_blocks(np.ma.masked_less, 0, meta=np.empty((0, 0, 0)))
    with pytest.raises(TypeError, match="masked array"):
        operator(x).compute()


def test_a_scripts_own_operator_runs_on_worker_processes(tmp_path):
    (tmp_path / "job.py").write_text(
        textwrap.dedent("""
            import dask.array as da, distributed, numpy as np, numba_pool as npl

            class Level:
                def exceeds(self, v):
                    return v > LEVEL

            @npl.windowed_operator
            @npl.kernel
            def count_positive(item, x, y, pool):
                window, count = pool.window(item), 0
                for tap in window.taps():
                    if level.exceeds(x[tap]):
                        count += 1
                y[window] = count

            if __name__ == "__main__":
                LEVEL, level, x = 0, Level(), da.arange(-5.0, 3, chunks=3).reshape(1, 8, 1)
                step = npl.elementwise.apply(lambda v: v + 10 if v else -1)
                with distributed.Client(n_workers=1, dashboard_address=None):
                    print(count_positive(x, (4,), then=step).compute().ravel().tolist())
        """)
    )
    code = "import runpy; runpy.run_path('job.py', run_name='__main__')"
    assert python(code, cwd=tmp_path) == "[-1.0, 12.0]"


@examples(25)
@given(strategies.filterings(), st.sampled_from(["maximum", "uniform"]), st.data())
def test_filters_for_any_chunking(case, name, data):
    shape, keywords = case
    check(getattr(npl.ndimage, f"{name}_filter"), chunked(data, random(shape, "u1")), **keywords)
