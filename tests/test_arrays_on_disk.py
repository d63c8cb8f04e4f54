"""Arrays in files and lazy ones are refused, and the advice that they get works."""

import h5py
import numpy as np
import pytest
import xarray
from foreign import X, Y, pool
from support import assert_equal
from xarray.core.indexing import LazilyIndexedArray

import numba_pool as npl

pytestmark = pytest.mark.only_on("cpu")


def assert_refused_as_a_handle(handle):
    import dask.array as da

    for x in (handle, [handle]):
        with pytest.raises(TypeError, match=r"loaded whole.*dask\.array\.from_array.*\[\.\.\.\]"):
            pool(x)
    assert_equal(pool(da.from_array(handle)).compute(), Y)
    assert_equal(pool(handle[...]), Y)


@pytest.mark.parametrize("chunks", [None, (1, 3, 4, 19)])
def test_hdf5(tmp_path, chunks):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        assert_refused_as_a_handle(file.create_dataset("x", data=X, chunks=chunks))


def test_any_other_handle():
    class Variable:
        shape, dtype, ndim = X.shape, X.dtype, X.ndim

        def __getitem__(self, index):
            return X[index]

        def __array__(self, dtype=None, copy=None):
            raise AssertionError("it was loaded whole")

    assert_refused_as_a_handle(Variable())


def test_xarray_is_taken_only_from_memory():
    assert_equal(pool(xarray.DataArray(X)), Y)
    chunked = xarray.DataArray(X).chunk(4)
    with pytest.raises(TypeError, match=r"loaded whole: pass its \.data"):
        pool(chunked)
    assert_equal(pool(chunked.data).compute(), Y)
    unread = xarray.DataArray(xarray.Variable(tuple("nhwc"), LazilyIndexedArray(X)))
    with pytest.raises(TypeError, match=r"loaded whole.*chunk\(\)\.data.*load\(\)"):
        pool(unread)
    assert_equal(pool(unread.chunk().data).compute(), Y)
    assert_equal(pool(unread.load()), Y)


def test_a_dask_array_where_none_is_taken():
    with pytest.raises(TypeError, match=r"loaded whole.*compute\(\)"):
        npl.to_numpy(xarray.DataArray(X).chunk().data)


def test_a_frame_is_in_memory():
    frame = xarray.DataArray(np.ones((4, 4))).to_pandas()
    assert_equal(npl.downsample(frame, 2), np.ones((2, 2)))
