"""Threads, forks, asynchronous work, leaks and very large arrays."""

import gc
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import reference
from support import assert_close, assert_equal, python, random, reshaped

import numba_pool as npl
from numba_pool.backends.settings import settings


def test_many_threads_at_once(run):
    def work(seed):
        x = random((2, 128, 128, 16), seed=seed)
        for _ in range(10):
            y = npl.max_pool(run.put(x), (2, 2), then=npl.elementwise.scale(seed))
            assert_equal(run.get(y), x.reshape(2, 64, 2, 64, 2, 16).max(axis=(2, 4)) * seed)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.only_on("sycl")
def test_threads_allocate_usm_while_others_free_it():
    code = """
        import concurrent.futures, numpy as np, numba_pool as npl
        device = npl.Queue("sycl").device
        def work(count):
            spec = (1 << 19,), np.dtype("f4"), None, "device", device.queue
            return sum(device.empty(*spec).ndim for _ in range(count))
        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            print(sum(threads.map(work, [3000] * 8)))
    """
    assert python(code) == "24000"


def test_threads_make_a_processes_first_calls_at_once(backend):
    program = """
        import concurrent.futures, sys, threading, numpy as np, numba_pool as npl
        sys.setswitchinterval(1e-6)
        start = threading.Barrier(8)
        def work(n):
            start.wait()
            device = npl.Queue(sys.argv[1]).device
            x = npl.to_device(np.full((1, 4, 1), n, "f4"), device)
            return device, npl.to_numpy(npl.max_pool(x, (4,))).item()
        devices, results = zip(*concurrent.futures.ThreadPoolExecutor(8).map(work, range(8)))
        print(len(set(map(id, devices))), sum(results))
    """
    assert python(program, backend) == "1 28.0"


@pytest.mark.only_on("cpu")
def test_threads_read_kernels_sources_at_once():
    code = """
        import concurrent.futures, gc, pathlib, time
        from numba_pool.lang.syntax import source
        text = pathlib.Path(source.__file__).read_text()
        gc.callbacks.append(lambda *_: time.sleep(1e-5))  # lets another thread in, halfway
        def work(n):
            return work(n - 1) if n else len(source._functions(text + f"# {time.time_ns()}"))
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            print(len(set(threads.map(work, range(40)))))
    """
    assert python(code) == "1"


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("count", [4, 60])
def test_private_arrays_fit_a_small_stack(count, tmp_path):
    (tmp_path / "job.py").write_text(
        textwrap.dedent(f"""
        import concurrent.futures, threading, numpy as np, numba_pool as npl

        @npl.kernel
        def tally(i, y):
            tables = [np.zeros(256, np.float32) for _ in range({count})]
            for table in tables:
                table[i % 256] = i
            y[i] = sum([table[i % 256] + table[(i + 1) % 256] for table in tables])

        def launch():
            with npl.options(lanes=16):
                npl.parallel_for(tally, y.size, y).wait()

        y = np.zeros(4096, np.float32)
        threading.stack_size(512 << 10)
        concurrent.futures.ThreadPoolExecutor().submit(launch).result()
        print((y == {count} * np.arange(y.size)).all())
        """)
    )
    assert python("import job", cwd=tmp_path) == "True"


def test_options_hold_for_the_calling_thread_alone():
    with npl.options(lanes=1), ThreadPoolExecutor(1) as pool:
        assert (settings.lanes, pool.submit(lambda: settings.lanes).result()) == (1, None)
    assert settings.lanes is None


@pytest.mark.only_on("cpu")
@pytest.mark.posix
@pytest.mark.parametrize("layer", ["workqueue", "omp", "default"])
def test_threads_and_forks_under_each_threading_layer(layer):
    code = """
        import multiprocessing, concurrent.futures, numba, numpy as np, numba_pool as npl
        numba.get_num_threads()  # starts the layer
        x = np.ones((4, 256, 256, 16), "f4")
        def work(n):
            return npl.avg_pool(x, (2, 2 + n % 3)).mean()
        work(0)
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            running = threads.map(work, range(40))
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(sum(pool.map_async(work, range(6)).get(100)) + sum(running))
    """
    assert python(code, NUMBA_THREADING_LAYER=layer) == "46.0"


@pytest.mark.only_on("sycl")
def test_sycl_after_a_fork_is_an_error_and_the_cpu_still_works():
    code = """
        import os, numpy as np, numba_pool as npl
        x = npl.to_device(np.ones((1, 4, 1), "f4"), "sycl")
        npl.max_pool(x, (2,))
        if os.fork() == 0:
            try:
                npl.max_pool(x, (2,))
            except npl.DeviceUnavailableError as error:
                print(error, npl.max_pool(np.ones((1, 4, 1)), (2,)).sum(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code).endswith("use the spawn start method 2.0")


@pytest.mark.only_on("cpu")
def test_importing_and_running_change_no_global_setting():
    code = """
        import warnings, numba, numpy as np, numpy.typing
        def state():
            config = {k: v for k, v in vars(numba.config).items() if k.isupper()}
            return repr((np.geterr(), np.get_printoptions(), dir(np), warnings.filters, config))
        np.ma, np.exceptions
        before = state()
        import numba_pool as npl
        npl.max_pool(np.ones((4, 256, 256, 16), "f4"), (2, 2))
        print(state() == before)
    """
    assert python(code) == "True"


def test_asynchronous_work_keeps_its_arrays_alive(run):
    x = random((4, 96, 96, 32))
    pool, expected = npl.prepare(npl.max_pool, x, (3, 3), 1, 1), x
    y = run.put(x)
    for _ in range(12):
        y, expected = pool(y), pool(expected)
        run.put(np.zeros_like(x))  # would land in memory that was freed too early
    assert_equal(run.get(y), expected)


@pytest.mark.only_on("sycl")
@pytest.mark.parametrize("order", ["in_order", "enable_profiling"])
def test_work_is_ordered_with_the_users_queue(order):
    import dpctl

    x = npl.to_device(np.zeros((4, 128, 128, 32), "f4"), dpctl.SyclQueue(property=order))
    tensor = x.__array_namespace__()
    for _ in range(10):
        x = npl.max_pool(tensor.add(x, 1), (3, 3), 1, 1)
    assert (tensor.asnumpy(x) == 10).all()


@pytest.mark.only_on("cuda")
def test_work_is_ordered_with_the_users_stream():
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros((64, 128, 128, 32), "f4")
        for _ in range(10):
            x = npl.max_pool(x + 1, (3, 3), 1, 1)
        assert isinstance(x, cupy.ndarray) and (x == 10).all()
        assert (npl.avg_pool(x[::-1, ::2].T, (2, 2)) == 10).all()


def memory_in_use(backend):
    gc.collect()
    resident = psutil.Process().memory_info().rss
    if backend != "cuda":
        return resident
    import cupy

    return resident + cupy.get_default_memory_pool().used_bytes()


def test_100_000_calls_leak_nothing(run, backend):
    x = run.put(random((1, 4, 4, 4, 8)))
    if backend == "cuda":  # its own pool counts exactly, whatever else runs on the GPU
        import cupy

        x = cupy.asarray(x)
    used = []
    for count in (5_000, 100_000):
        for _ in range(count):
            npl.max_pool3d(x, 2)
        npl.Queue.of(x).wait()
        used.append(memory_in_use(backend))
    assert used[1] - used[0] < 2_000_000


@pytest.mark.only_on("cpu")
def test_memory_is_recycled_only_once_every_view_is_gone():
    def result(factor):
        return npl.max_pool(x, (1,), then=npl.elementwise.scale(factor))

    x = np.ones((1, 9_000_000, 1), "f4")
    kept = memoryview(result(2)[0, ::3].T)
    address = result(3).ctypes.data
    again = result(4)
    assert again.ctypes.data == address and (again == 4).all() and (np.asarray(kept) == 2).all()


def test_running_out_of_memory_is_an_exception(run):
    x = run.put(random((1, 2, 64)))  # for a result larger than any address space
    with pytest.raises(MemoryError):
        npl.space_to_batch(x, [2], 2**40)
    assert run.get(npl.max_pool(x, (2,))).shape == (1, 1, 64)


@pytest.mark.parametrize("axis", range(5))
def test_any_axis_past_65535(run, axis):
    shape = tuple(70_001 if n == axis else 2 for n in range(5))
    x = random(shape)
    for pool, extreme in (npl.max_pool3d, np.maximum), (npl.avg_pool3d, lambda a, b: (a + b) / 2):
        expected = x.astype(float)
        for n in (1, 2, 3):
            expected = extreme(*(expected.take(range(k, shape[n] - 1 + k), n) for k in (0, 1)))
        assert_close(run(pool, x, 2, 1), expected, 1)


@pytest.mark.huge
@pytest.mark.parametrize("lanes", [None, 1])
def test_past_2_to_the_31_elements(device, lanes):
    period, count = random(1_000_003, "u1"), 2**31 + 2**22
    host = np.resize(period, count)
    x, tail = npl.to_device(host, device), host[-(2**21) :]
    with npl.options(lanes=lanes):
        for channels in (1, 64):
            y = npl.to_numpy(npl.max_pool(reshaped(x, (1, -1, channels)), (2,), 1, "same"))
            rows = host.reshape(-1, channels)
            assert np.array_equal(y[0, :-1], np.maximum(rows[:-1], rows[1:]))
        y = npl.to_numpy(npl.downsample(reshaped(x, (-1, 1024, 1024)), (2, 64, 64)))
        assert_equal(y[-1:], reference.downsample(tail.reshape(2, 1024, 1024), (2, 64, 64)))
        y = npl.to_numpy(npl.space_to_batch(reshaped(x, (1, -1, 64)), [2]))
        assert np.array_equal(y[1], host.reshape(-1, 64)[1::2])
        _, indices = npl.max_pool(reshaped(x, (1, -1, 1)), (1024,), return_indices=True)
        assert npl.to_numpy(indices)[0, -1, 0] == count - 1024 + host[-1024:].argmax()
    mean = npl.to_numpy(npl.global_avg_pool(reshaped(x, (1, -1, 1))))
    assert mean.item() == round(host.sum(dtype="u8") / count)
