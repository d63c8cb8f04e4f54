"""Arrays and arguments as users really hold them."""

import importlib
import tracemalloc

import numpy as np
import pytest
import reference
from support import assert_close, assert_equal, permuted, random, reshaped

import numba_pool as npl
from numba_pool.backends import wrap
from numba_pool.runtime import copying

X = random((2, 6, 8, 19))
AXES = reference.windows(X.shape, (3, 2), 2, 1)
Y = reference.max_pool(X, AXES)


def pool(x, **keywords):
    return npl.max_pool(x, (3, 2), 2, 1, **keywords)


def views(run, x):
    """The same elements with other strides."""
    for axes in (3, 2, 1, 0), (0, 3, 1, 2), (0, 2, 1, 3):
        yield permuted(run.put(x.transpose(axes).copy()), np.argsort(axes).tolist())
    yield run.put(np.repeat(x, 2, axis=2))[:, :, ::2]
    yield run.put(x[:, ::-1].copy())[:, ::-1]
    yield reshaped(run.put(np.append(x.flat[0], x))[1:], x.shape)  # not aligned to a vector


def test_any_strides_of_an_input(run_each):
    with run_each.options():
        for view in views(run_each, X):
            assert_equal(run_each.get(pool(view)), Y)
            dx = npl.max_pool_grad(view, run_each.put(Y), (3, 2), 2, 1)
            assert_close(run_each.get(dx), reference.max_pool_grad(X, Y, AXES))


def test_any_strides_of_out(run):
    for out in views(run, np.zeros_like(Y)):
        assert pool(run.put(X), out=out) is out
        assert_equal(run.get(out), Y)


@pytest.mark.only_on("cpu")
def test_forms_that_only_the_host_has(tmp_path):
    unaligned = np.zeros(X.nbytes + 1, "u1")[1:].view("f4").reshape(X.shape)
    mapped = np.memmap(tmp_path / "x", "f4", "w+", shape=X.shape)
    unaligned[...] = mapped[...] = X
    read_only = np.frombuffer(X.tobytes(), "f4").reshape(X.shape)
    for x in (unaligned, mapped, read_only, X.astype(">f4")):
        assert_equal(pool(x), Y)
    assert_equal(pool(X.tolist()), Y.astype(float))
    assert_equal(pool(np.broadcast_to(X[:1], X.shape)), Y[[0, 0]])
    assert (pool(X, out=np.empty(Y.shape, ">f4")) == Y).all()


@pytest.mark.only_on("cpu")
def test_spellings_of_arguments():
    spelled = npl.max_pool(X, np.array([3, 2]), np.int8(2), [np.uint64(1), [1, 1]], layout="NHWC")
    assert_equal(spelled, Y)
    assert_equal(npl.avg_pool(X, [3, 2], padding="SAME"), npl.avg_pool(X, (3, 2), (3, 2), "same"))
    assert_equal(pool(X.transpose(0, 3, 1, 2), layout="Channels_First"), Y.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("shape", [(0, 4, 4, 3), (2, 4, 4, 0)])
def test_empty_batches_and_channels(run, shape):
    x, pooled = np.zeros(shape, "f4"), (shape[0], 2, 2, shape[3])
    y, indices = run(npl.max_pool, x, (2, 2), return_indices=True)
    assert y.shape == indices.shape == run(npl.avg_pool, x, (2, 2)).shape == pooled
    assert (
        run(npl.max_pool_grad, x, y, (2, 2)).shape
        == run(npl.local_response_norm, x, 3).shape
        == shape
    )
    assert run(npl.max_unpool, y, indices, shape).shape == shape
    assert run(npl.downsample, x, 2).shape == tuple(-(-n // 2) for n in shape)
    assert run(npl.space_to_batch, x, (2, 2)).shape == (4 * shape[0], *pooled[1:])


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    "call",
    [
        lambda x: npl.max_pool3d(x, 3, 2, 1),
        lambda x: npl.avg_pool3d(x, 7, 1, 3),
        lambda x: npl.max_pool3d(x.transpose(0, 4, 1, 2, 3), 2, layout="NCDHW"),
        lambda x: npl.max_pool3d_grad(x, x[:, :8].reshape(4, 32, 32, 32, 8), 2),
        lambda x: npl.global_avg_pool(x),
        lambda x: npl.local_response_norm(x, 5),
        lambda x: npl.downsample(x[..., 0].base.T, (1, 2, 2, 2, 1)),
    ],
)
def test_a_dense_input_is_not_copied(call):
    x = np.ones((4, 64, 64, 64, 8), "f4")
    call(x)
    tracemalloc.start()
    result = call(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + x.nbytes / 5


def test_a_wrong_out_is_refused(run):
    x = run.put(X)
    with pytest.raises(ValueError, match=r"out has shape \(2, 6, 8, 19\).*\(2, 3, 5, 19\)"):
        pool(x, out=run.put(X))
    with pytest.raises(TypeError, match=r"out has dtype float64.*float32"):
        pool(x, out=run.put(Y.astype(float)))
    with pytest.raises(ValueError, match="out overlaps x"):
        npl.max_pool(x, (1, 1), out=x)
    assert_equal(run.get(x), X)


@pytest.mark.only_on("sycl", "cuda")
def test_arrays_on_different_devices_are_refused(run):
    x = run.put(X)
    with pytest.raises(ValueError, match="grad is on <cpu"):
        npl.max_pool_grad(x, Y, (3, 2), 2, 1)
    with pytest.raises(ValueError, match="out is on <cpu"):
        pool(x, out=Y.copy())
    with pytest.raises(ValueError, match=r"then\[0\] is on <cpu"):
        pool(x, then=npl.elementwise.add(Y))


@pytest.mark.only_on("sycl")
@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_a_result_keeps_the_queue_and_the_usm_type(run, usm_type):
    queue, tensor = importlib.import_module("dpctl").SyclQueue(), run.put(X).__array_namespace__()
    y = pool(tensor.asarray(X, usm_type=usm_type, sycl_queue=queue))
    assert (y.usm_type, y.sycl_queue) == (usm_type, queue)
    assert_equal(run.get(y), Y)
    with pytest.raises(ValueError, match="out is on the queue"):
        pool(run.put(X), out=y)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 40, 37, 19), "f4"), ((2, 64, 48, 32), "f2"), ((2, 99, 101, 3), "u1")]
)
def test_a_result_is_transposed_into_the_order_of_out(run, shape, dtype):
    """Called directly, since NumPy copies its own arrays."""
    x = random(shape, dtype)
    source, target = run.put(x), run.put(np.zeros_like(np.moveaxis(x, -1, 1), order="C"))
    arrays = [wrap(source, "x"), wrap(permuted(target, (0, 2, 3, 1)), "out")]
    strides = [tuple(n // x.itemsize for n in array.strides) for array in arrays]
    launches = copying._launches(run.device, shape, x.itemsize, *strides, run.device.is_gpu)
    run.device.run(launches, arrays, True)
    assert_equal(run.get(target), np.moveaxis(x, -1, 1))
