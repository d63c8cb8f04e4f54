"""Streams, graphs and lifetimes, where other libraries' CUDA arrays meet our kernels."""

import gc
import importlib
import threading
import time
import weakref

import numpy as np
import pytest
from foreign import OnlyDlpack, X, Y, double, pool
from support import BFLOAT16, assert_equal, random

import numba_pool as npl

pytestmark = pytest.mark.only_on("cuda")

SPIN = """extern "C" __global__ void spin() {
    for (long long start = clock64(); clock64() - start < 400000000;) {}
}"""


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def cuda():
    return importlib.import_module("numba.cuda")


@pytest.fixture
def stall(cupy):
    """Keeps CuPy's current stream busy for about 0.2 s, so that whatever does not wait is early.

    Tests run their calls once beforehand, because loading a kernel can wait for all streams.
    """
    spin = cupy.RawKernel(SPIN, "spin")
    spin.compile()
    return lambda: spin((1,), (1,), ())


class OnlyInterface:
    def __init__(self, array, **changes):
        self._array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


def test_a_dlpack_array_is_ordered_with_its_librarys_work(cupy, stall):
    with cupy.cuda.Stream(non_blocking=True):
        source, x, out = cupy.asarray(X), cupy.zeros(X.shape, "f4"), cupy.zeros(Y.shape, "f4")
        for _ in range(2):
            x.fill(0)
            out.fill(0)
            with cupy.cuda.Stream.null:
                stall()
                stall()
            stall()
            x[...] = source
            pool(OnlyDlpack(x), out=OnlyDlpack(out))
            x.fill(0)
            assert_equal(out.get(), Y)
            stall()
            x[...] = source
            assert_equal(npl.to_numpy(pool(OnlyDlpack(x))), Y)


def test_dlpack_strides_and_bfloat16(cupy, torch):
    assert_equal(npl.to_numpy(pool(OnlyDlpack(cupy.asarray(X.T.copy()).T))), Y)
    assert_equal(npl.to_numpy(pool(OnlyDlpack(cupy.asarray(X[::-1].copy())[::-1]))), Y)
    x = torch.from_numpy(X).cuda().bfloat16()
    assert_equal(npl.to_numpy(pool(OnlyDlpack(x))), Y.astype(BFLOAT16))


def test_broadcast_and_reversed_numba_arrays(cuda):
    for part in X[:1], X[:, :1], X[..., :1]:
        host = np.broadcast_to(part.copy(), X.shape)
        x = cuda.to_device(host)
        assert 0 in x.strides
        assert_equal(npl.to_numpy(pool(x)), pool(host))
        with pytest.raises(ValueError, match="read-only or broadcast"):
            npl.max_pool(cuda.to_device(X), (1, 1), out=x)
    for cut in np.s_[::-1], np.s_[:, ::-1, ::-2], np.s_[:, :, :, ::-1]:
        assert_equal(npl.to_numpy(pool(cuda.to_device(X)[cut])), pool(X[cut]))


def test_a_mapped_array_is_waited_for(cuda, stall):
    x, out = cuda.to_device(X), cuda.mapped_array(Y.shape, "f4")
    pool(x, out=out)
    cuda.synchronize()
    out[...] = 0
    stall()
    assert_equal(np.array(npl.to_numpy(pool(x, out=out))), Y)


def test_an_interface_that_cannot_be_honoured_is_refused(cupy):
    class Both(OnlyInterface, OnlyDlpack):
        pass

    x = cupy.asarray(X)
    for kind in OnlyInterface, Both:
        with pytest.raises(TypeError, match="mask"):
            pool(kind(x, mask=x > 0))
    with pytest.raises(TypeError, match="byte order"):
        pool(OnlyInterface(x, typestr=">f4"))
    with pytest.raises(ValueError, match="no memory"):
        pool(OnlyInterface(x, data=(0, False)))
    assert_equal(npl.to_numpy(pool(OnlyInterface(x, mask=None))), Y)


@pytest.mark.parametrize("name", ["legacy", "per thread", "own"])
def test_the_stream_of_an_interface(cupy, stall, name):
    streams = {"legacy": cupy.cuda.Stream.null, "per thread": cupy.cuda.Stream.ptds}
    with streams.get(name) or cupy.cuda.Stream(non_blocking=True) as stream:
        source = cupy.asarray(X)
        for _ in range(2):
            x = cupy.zeros(X.shape, "f4")
            stall()
            x[...] = source
            y = pool(OnlyInterface(x, stream=stream.ptr or 1))
            x.fill(0)
            assert_equal(y.copy_to_host(), Y)
    del stream, x, source
    assert_equal(npl.to_numpy(npl.max_pool(y, (1, 1))), Y)


def test_a_temporary_lives_until_the_kernel_is_done(cupy, cuda, stall):
    out = cuda.to_device(np.zeros_like(Y))
    pool(cuda.to_device(X), out=out)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.full(X.shape, 9, "f4")
        x = OnlyInterface(cupy.asarray(X), stream=None)
        stream.synchronize()
        with cupy.cuda.Stream.null:
            stall()
        pool(x, out=out)
        x = weakref.ref(x)
        cupy.full(X.shape, 9, "f4")  # would take the temporary's memory
    assert_equal(npl.to_numpy(out), Y)
    assert x() is None


@pytest.mark.parametrize("waited_for", ["queue", "event"])
def test_a_queue_waits_whichever_stream_the_arrays_were_on(cupy, stall, waited_for):
    x, y = cupy.asarray(X), cupy.zeros(X.shape, "f4")
    for queue in npl.Queue("cuda"), npl.Queue("cuda"), npl.Queue.of(x):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stall()
            event = queue.parallel_for(double, X.size, x, y)
        (queue if waited_for == "queue" else event).wait()
        assert stream.done
    assert_equal(y.get(), 2 * X)


def test_a_queue_keeps_its_kernels_in_order_across_streams(cupy, stall):
    queue, streams = npl.Queue("cuda"), [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    for _ in range(2):
        x, y, z = cupy.asarray(X), cupy.zeros(X.shape, "f4"), cupy.zeros(X.shape, "f4")
        queue.wait()
        with streams[0]:
            stall()
            queue.parallel_for(double, X.size, x, y)
        with streams[1]:
            queue.parallel_for(double, X.size, y, z)
        queue.wait()
        assert_equal(z.get(), 4 * X)


def test_a_queue_outlasts_its_stream_and_its_thread(cupy, stall):
    x = cupy.asarray(X)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        queue, stream = npl.Queue.of(x), weakref.ref(stream)
    assert stream() is not None
    queue.wait()
    with cupy.cuda.Stream.ptds as stream:
        stall()
        waiter = threading.Thread(target=npl.Queue.of(x).wait)
        waiter.start()
        waiter.join()
        assert stream.done


def test_an_event_covers_the_copy_into_a_strided_result(cupy, cuda):
    x = cuda.to_device(np.ones((64, 256, 256, 16), "f4"))
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        out = cupy.empty(x.shape[::-1], "f4").T
        copy = npl.prepare(npl.max_pool, x, (1, 1))
        for _ in range(2):
            copy.submit(x, out=out)[1].wait()
            assert stream.done
            npl.parallel_for(double, x.size, x, out).wait()
            assert stream.done


GRAPHED = {
    "scratch": lambda x: npl.global_avg_pool(x, layout="NHWC"),
    "copy": lambda x: npl.max_pool(x[:, ::2], (2, 2), layout="NHWC"),
    "chain": lambda x: npl.max_pool(npl.avg_pool(x, (2, 2), layout="NHWC"), (2, 2), layout="NHWC"),
}
SIZES = [2**n for n in range(22, 6, -1) for _ in range(4)]


@pytest.mark.parametrize("name", GRAPHED)
def test_a_cupy_graph_keeps_its_memory_until_it_is_gone(cupy, name):
    memory = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(memory.malloc), cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones((2, 256, 256, 4), "f4")
        GRAPHED[name](x)
        used = memory.used_bytes()
        stream.begin_capture()
        y = GRAPHED[name](x)
        graph = stream.end_capture()
        npl.Queue.of(x).wait()
        later = [cupy.full(size, 7, "u1") for size in SIZES]
        x += 1
        graph.launch()
        assert (y == 2).all() and all((array == 7).all() for array in later)
        del graph, y, later
        deadline = time.monotonic() + 10  # the driver reports a graph's end from its own thread
        while memory.used_bytes() > used and time.monotonic() < deadline:
            gc.collect()
            npl.Queue.of(x).wait()
        assert memory.used_bytes() == used


@pytest.mark.parametrize("name", GRAPHED)
def test_a_torch_graph_keeps_its_memory(torch, name):
    x, graph = torch.ones((2, 256, 256, 4), device="cuda"), torch.cuda.CUDAGraph()
    GRAPHED[name](x)
    with torch.cuda.graph(graph):
        y = GRAPHED[name](x)
    later = [torch.full((size,), 7, dtype=torch.uint8, device="cuda") for size in SIZES]
    x += 1
    graph.replay()
    assert (y == 2).all() and all((tensor == 7).all() for tensor in later)


def test_a_users_kernel_can_be_captured(cupy):
    queue = npl.Queue("cuda")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.asarray(X), cupy.zeros(X.shape, "f4")
        stream.begin_capture()
        queue.parallel_for(double, X.size, x, y)
        graph = stream.end_capture()
        queue.wait()
        assert not y.any()
        graph.launch()
        assert_equal(y.get(), 2 * X)


def test_cupy_is_given_strides_only_with_memory(cupy, monkeypatch):
    """CuPy 13 raises otherwise."""
    x, ndarray = cupy.asarray(X.transpose(0, 3, 1, 2).copy()).transpose(0, 2, 3, 1), cupy.ndarray
    pool(x)

    def strict(shape, dtype, memptr=None, strides=None):
        assert strides is None or memptr is not None
        return ndarray(shape, dtype, memptr, strides)

    with monkeypatch.context() as patch:
        patch.setattr(cupy, "ndarray", strict)
        y = pool(x)
    assert not y.flags.c_contiguous
    assert_equal(y.get(), Y)


def test_tuning_a_kernel_that_needs_many_registers(cupy, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_POOL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba_pool.runtime.plans._tunings", {})
    monkeypatch.setattr(npl.Queue("cuda").device, "group_sizes", (512, 1024))
    monkeypatch.setattr("numba_pool.schedule.tuner._WORTHWHILE", np.inf)  # the most lanes win
    host = random((4, 64, 64, 64), "u1")
    x, arguments = cupy.asarray(host), ((3, 3), 2, 1)
    assert npl.tune(npl.max_pool, x, *arguments, return_indices=True).group == 1024
    _, indices = npl.max_pool(x, *arguments, return_indices=True)
    assert_equal(indices.get(), npl.max_pool(host, *arguments, return_indices=True)[1])


@npl.kernel
def times_row_sum(item, x):
    row = [x[96 * item + n] for n in range(96)]
    total = sum(row)
    for n, value in enumerate(row):
        x[96 * item + n] = value * total


def test_a_group_too_large_for_a_kernels_registers(cupy):
    host = random((3000, 96), "i1").astype("f8")
    npl.parallel_for(times_row_sum, len(host), x := cupy.asarray(host), group_size=1024)
    assert_equal(x.get(), host * host.sum(1, keepdims=True))


def test_dask_halos_on_cupy_chunks(cupy):
    da = importlib.import_module("dask.array")
    y = pool(da.from_array(cupy.asarray(X), chunks=(1, 3, 4, 19), asarray=False)).compute()
    assert isinstance(y, cupy.ndarray)
    assert_equal(y.get(), Y)
