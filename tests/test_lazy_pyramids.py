"""Pyramids of Dask arrays and of xarray's, and the OME-Zarr example."""

import math

import dask
import dask.array as da
import numpy as np
import pandas
import pytest
import strategies
import xarray
import zarr
from dask.callbacks import Callback
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, assert_close, assert_equal, examples, python, random
from test_dask import check, chunked
from test_volumes import OPTIONS, with_gaps

import numba_pool as npl
from numba_pool import elementwise

pytestmark = pytest.mark.only_on("cpu")


@examples(25)
@given(st.sampled_from(OPTIONS), strategies.each(3, st.integers(1, 20)), st.data())
def test_any_chunking(options, shape, data):
    method, dtype, nodata, result = options
    factors = data.draw(
        st.lists(strategies.each(3, st.sampled_from([2, 1, 3, 12])), min_size=1, max_size=3)
    )
    volume = with_gaps(shape, method, dtype, nodata)
    lazy = chunked(data, volume) if data.draw(st.booleans()) else da.from_array(volume, (1, 9, 8))
    keywords = {"method": method, "nodata": nodata, "dtype": result}
    is_exact = np.dtype(result or dtype).kind != "f" or method in ("max", "min", "mode")
    for level, expected in zip(
        dask.compute(*npl.pyramid(lazy, factors, **keywords), scheduler="sync"),
        npl.pyramid(volume, factors, **keywords),
        strict=True,
    ):
        assert level.dtype == expected.dtype
        if is_exact:
            assert_equal(level, expected)
        else:
            assert_close(
                level, expected.astype(float), max(np.nanmax(abs(expected), initial=0), 1) * 4.0
            )


def test_steps_and_their_operands_follow_the_blocks():
    lazy = da.from_array(random((30, 40), "u1") // 4, (1, 7))
    added = elementwise.add(random((2, 20), "u1") // 4)
    check(npl.downsample, lazy, (16, 2), then=[added, elementwise.bias(np.arange(20))])
    check(npl.pyramid, lazy, 2, 3, "max", then=elementwise.scale(2))


class Nowhere:
    def __setitem__(self, place, block):
        pass


class Largest(Callback):
    """The most bytes that a task takes, and that are held at once."""

    taken = held = 0

    def _pretask(self, key, graph, state):
        sizes = {name: dask.sizeof.sizeof(thing) for name, thing in state["cache"].items()}
        self.taken = max(self.taken, sum(sizes[name] for name in state["dependencies"][key]))
        self.held = max(self.held, sum(size for size in sizes.values() if size > 1000))


@pytest.mark.parametrize("chunks", [(1, 256, 256), (32, 32, 64)])
@pytest.mark.parametrize("method", ["mean", "mode"])
def test_memory_and_tasks_at_any_depth(chunks, method):
    def block(block_id):
        reads.append(block_id)
        return np.full(chunks, sum(block_id), "u2")

    shape, chunk_bytes, reads = (384, 256, 256), 2 * math.prod(chunks), []
    volume = da.map_blocks(
        block, chunks=da.core.normalize_chunks(chunks, shape), meta=np.empty((0,) * 3, "u2")
    )
    levels = npl.pyramid(volume, 2, 10, method)
    with Largest() as largest:
        da.store(levels, [Nowhere()] * len(levels), scheduler="sync")
    assert len(reads) == len(set(reads)) == volume.npartitions
    assert largest.taken < 7 * chunk_bytes and largest.held < 16 * chunk_bytes
    assert len({key for level in levels for key in level.dask}) < 4 * volume.npartitions


def test_a_deep_pyramid_of_planes_is_not_refused():
    planes = da.zeros((2000, 2048, 2048), dtype="u8", chunks=(1, -1, -1))
    assert npl.pyramid(planes, 2, 8, "mode")[-1].shape == (8, 8, 8)
    assert npl.downsample(planes, 1000).shape == (2, 3, 3)


def test_levels_can_be_stored_with_the_sources_chunks(tmp_path):
    volume, chunks = random((70, 90, 100), "u2"), (16, 32, 32)
    levels = npl.pyramid(da.from_array(volume, chunks), 2, 4)
    assert [it.chunksize for it in levels] == [(16, 32, 32), (16, 23, 25), (9, 12, 13), (5, 6, 7)]
    targets = [
        zarr.create_array(tmp_path / str(n), shape=it.shape, chunks=chunks, dtype=it.dtype)
        for n, it in enumerate(levels)
    ]
    da.store(levels, targets, lock=False, num_workers=8)
    for target, expected in zip(targets, npl.pyramid(volume, 2, 4), strict=True):
        assert_equal(target[...], expected)


def test_chunks_can_be_chosen():
    lazy = da.ones((40, 40), chunks=8)
    assert [it.chunks for it in npl.pyramid(lazy, 2, 2, chunks=(-1, 15))] == [
        ((20,), (15, 5)),
        ((10,), (10,)),
    ]
    for bad in 0, -2, (1, 2, 3), "big":
        with pytest.raises(ValueError, match="chunks"):
            npl.downsample(lazy, 2, chunks=bad)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_data_array_keeps_its_labels(is_lazy):
    coordinates = {
        "time": np.datetime64("2020-01-01T00", "ns") + np.arange(4) * np.timedelta64(1, "D"),
        "y": ("y", 10 * np.arange(5), {"units": "um"}),
        "band": list("rgb"),
        "depth": (("y", "band"), random((5, 3), "f8")),
        "tile": ("y", list("abcde")),
        "run": 7,
    }
    volume = xarray.DataArray(
        random((4, 5, 3)), coordinates, ("time", "y", "band"), "scan", {"by": "x"}
    )
    given_as = volume.chunk(y=2) if is_lazy else volume
    levels = npl.pyramid(
        given_as, [{"y": 2}, {"time": 2, "y": 2}], chunks={"y": 1} if is_lazy else None
    )
    for level, factors in zip(levels, [{"y": 2}, {"time": 2, "y": 4}], strict=True):
        expected = volume.drop_vars("tile").coarsen(factors, boundary="pad").mean()
        xarray.testing.assert_allclose(level.drop_vars("tile").compute(), expected, atol=1e-6)
        assert (level.name, level.attrs, level.y.attrs) == ("scan", {"by": "x"}, {"units": "um"})
        assert (level.chunks and max(level.chunksizes["y"])) == (1 if is_lazy else None)
    assert levels[1].tile.values.tolist() == ["b", "e"]
    with pytest.raises(ValueError, match="factors names the dimension 'z'"):
        npl.downsample(given_as, {"z": 2})


def test_awkward_coordinates_and_operands():
    times = pandas.date_range("2020", periods=4, tz="Asia/Tokyo")
    coordinates = {"t": times, "id": ("t", 2**60 + 2 * np.arange(4)), "k": ("x", [1.0, 2, 3, 4])}
    volume = xarray.DataArray(np.zeros((4, 4)), coordinates, ("t", "x")).set_xindex("k")
    result = npl.downsample(volume, {"t": 2})
    assert (result.indexes["t"] == times[::2] + pandas.Timedelta(hours=12)).all()
    assert result.id.values.tolist() == [2**60 + 1, 2**60 + 5] and "k" in result.xindexes
    added = xarray.DataArray([[0.0, 9], [0, 0]], dims=("x", "t"))
    assert npl.downsample(volume, 2, then=elementwise.add(added)).sel(k=1.5)[1] == 9
    with pytest.raises(ValueError, match="'p' has a MultiIndex"):
        npl.downsample(volume.drop_vars("k").stack(p=("t", "x")), 2)


def test_the_example_writes_valid_ome_zarr(tmp_path):
    import ngff_zarr

    code = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    python(code, ROOT / "examples/zarr_pyramid.py", "--shape", 40, 300, 280, cwd=tmp_path)
    assert (tmp_path / "output/zarr_pyramid.png").exists()
    root = tmp_path / "output/cells.ome.zarr"
    for path, method, nodata in (root, "mean", None), (root / "labels/cells", "mode", 0):
        source, *levels = ngff_zarr.from_ome_zarr(path, validate=True).images
        factors = [
            [round(b.scale[d] / a.scale[d]) for d in a.dims]
            for a, b in zip([source, *levels], levels, strict=False)
        ]
        expected = npl.pyramid(source.data.compute(), factors, method=method, nodata=nodata)
        for level, wanted in zip(levels, expected, strict=True):
            assert_equal(level.data.compute(), wanted)
            for dim in level.dims:  # a voxel lies at the centre of those that it stands for
                assert level.translation[dim] == pytest.approx(
                    (level.scale[dim] - source.scale[dim]) / 2
                )
    assert zarr.open_group(root / "labels").attrs["ome"]["labels"] == ["cells"]
    ngff_zarr.validate(dict(zarr.open_group(root / "labels/cells").attrs), "0.5", "label")
