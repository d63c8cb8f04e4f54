"""Arrays that offer DLPack and nothing else, and array-likes that are in memory."""

import weakref

import numpy as np
import pytest
from foreign import OnlyDlpack, X, Y, double, pool
from support import assert_equal, random

import numba_pool as npl

pytestmark = pytest.mark.only_on("cpu")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u2", "i8", "?", "c8"])
def test_each_dtype_arrives(dtype):
    x = random((2, 4, 4, 3), "u1").astype(dtype)
    assert_equal(npl.space_to_batch(OnlyDlpack(x), (2, 2)), npl.space_to_batch(x, (2, 2)))


def test_any_strides():
    flipped, spread = X[:, ::-1].copy()[:, ::-1], np.repeat(X, 2, axis=2)[:, :, ::2]
    for x in (X, np.asfortranarray(X), flipped, spread, X[:0]):
        assert_equal(pool(OnlyDlpack(x)), Y[: len(x)])
        assert_equal(npl.to_numpy(OnlyDlpack(x)), x)


def test_as_an_operand_and_as_an_argument():
    assert_equal(pool(X, then=npl.elementwise.add(OnlyDlpack(Y))), 2 * Y)
    block = OnlyDlpack(np.array([2, 2]))
    assert_equal(npl.space_to_batch(X, block), npl.space_to_batch(X, (2, 2)))
    y = np.zeros_like(X)
    npl.parallel_for(double, X.size, OnlyDlpack(X), y)
    assert_equal(y, 2 * X)


def test_only_what_is_declared_writable_is_written():
    class Old(OnlyDlpack):
        def __dlpack__(self, stream=None):
            return super().__dlpack__()

    assert_equal(pool(Old(X)), Y)
    with pytest.raises(ValueError, match="out must be writable"):
        pool(X, out=Old(np.zeros_like(Y)))
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":  # the first with DLPack 1.0
        for y in (np.zeros_like(Y), np.zeros_like(Y)[::-1]):
            assert pool(X, out=(out := OnlyDlpack(y))) is out
            assert_equal(y, Y)
        y.flags.writeable = False
        with pytest.raises(ValueError, match="out must be writable"):
            pool(X, out=OnlyDlpack(y))


def test_an_export_lives_as_long_as_the_call():
    exports = []

    class Temporary(OnlyDlpack):
        def __dlpack__(self, **keywords):
            capsule = (copy := X.copy()).__dlpack__(**keywords)
            exports.append(weakref.ref(copy))
            return capsule

    assert_equal(pool(Temporary(X)), Y)
    assert exports and not any(export() is not None for export in exports)


def test_what_cannot_be_shared_is_refused():
    class OnRocm(OnlyDlpack):
        def __dlpack_device__(self):
            return 10, 0

    with pytest.raises(TypeError, match="must be on the CPU or CUDA"):
        pool(OnRocm(X))
    with pytest.raises(TypeError, match="refuses to share"):
        pool(OnlyDlpack(X.astype(">f4")))


def test_array_likes_in_memory_are_taken():
    class Convertible:
        shape = X.shape

        def __array__(self, dtype=None, copy=None):
            return X

    for x in (Convertible(), memoryview(X), list(X), tuple(X)):
        assert_equal(pool(x), Y)


def test_a_mask_inside_a_list_is_refused():
    with pytest.raises(TypeError, match="mask would be lost"):
        pool([X[0], np.ma.masked_less(X[1], 0)])
