"""`call_kernel`: items, shaped arrays, work-groups, atomics and reductions."""

import math

import example_kernels
import numpy as np
import pytest
from support import assert_close, random

import numba_pool as npl
from numba_pool import kernel_api as kapi

NUMPY_OF = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


@pytest.mark.parametrize("check", example_kernels.CHECKS)
def test_the_examples(run, check):
    example_kernels.run(check, run.put, run.get)


@pytest.mark.only_on("cpu")
def test_each_thread_has_local_memory_of_its_own(run):
    with npl.options(threads=8):
        example_kernels.run(example_kernels.prefix_scan, run.put, run.get, scale=200)


@pytest.mark.portable
@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("check", example_kernels.CHECKS)
def test_the_examples_have_no_races(run, check):
    with npl.options(interpret=True):
        example_kernels.run(check, run.put, run.get, scale=1)


@pytest.mark.parametrize("shape", [(37,), (3, 21), (2, 3, 5), (5, 1), (0, 4)])
def test_items(run, shape):
    @npl.kernel
    def number(item, y):
        place = tuple(item.get_id(axis) for axis in range(item.dimensions))
        y[place] = item.get_linear_id() + item.get_linear_range() + item.get_range(0)

    npl.call_kernel(number, npl.Range(*shape), y := run.put(np.zeros(shape, "i4")))
    assert (run.get(y) == np.arange(y.size).reshape(shape) + y.size + shape[0]).all()


@pytest.mark.parametrize(
    ("shape", "group"), [((60,), (20,)), ((4, 6), (2, 3)), ((2, 6, 34), (1, 3, 17))]
)
def test_items_in_groups(run, shape, group):
    @npl.kernel
    def describe(item, y):
        own, row = item.get_group(), y[item.get_global_linear_id()]
        row[0], row[1], row[2] = own.get_group_linear_id(), item.get_local_linear_id(), own.leader
        row[3] = item.get_global_id(0) * own.get_group_range(0) + own.get_local_range(0)

    y = run.put(np.zeros((math.prod(shape), 4), "i4"))
    npl.call_kernel(describe, npl.NdRange(shape, group), y)
    ids, counts = np.indices(shape).reshape(len(shape), -1), np.divide(shape, group).astype(int)
    outer, inner = divmod(ids, np.array(group)[:, None])
    local = np.ravel_multi_index(inner, group)
    expected = np.ravel_multi_index(outer, counts), local, local == 0, ids[0] * counts[0] + group[0]
    assert (run.get(y) == np.transpose(expected)).all()


def test_views_are_used_in_place_and_may_overlap(run):
    @npl.kernel
    def double(item, x, y):
        i = item.get_id(0)
        for j, value in enumerate(x[i]):
            y[i, j] = value + len(x)
            y[i][j] += x[i, j]

    memory = run.put(expected := random((20, 6)))
    npl.call_kernel(double, npl.Range(10), memory[::-2, 1::2], memory[::-2, 1::2])
    expected[::-2, 1::2] = 2 * (expected[::-2, 1::2] + 10)
    assert (run.get(memory) == expected).all()


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8"])
def test_atomics(run, dtype):
    @npl.kernel
    def update(item, y, old, shared):
        i, group = item.get_global_id(0), item.get_group()
        shared[item.get_local_id(0)] = 0
        kapi.group_barrier(group)
        kapi.AtomicRef(shared, 0, address_space=kapi.AddressSpace.LOCAL).fetch_add(1)
        old[i] = kapi.AtomicRef(y, 0).fetch_add(1) - 500
        kapi.AtomicRef(y, 1).fetch_sub(2)
        kapi.AtomicRef(y, 2).fetch_min(i + 7)
        kapi.AtomicRef(y, 3, kapi.MemoryOrder.SEQ_CST).fetch_max(i + 400)
        kapi.atomic_fence(kapi.MemoryOrder.ACQ_REL, kapi.MemoryScope.DEVICE)
        kapi.group_barrier(group)
        if group.leader:
            kapi.AtomicRef(y, 4).fetch_add(shared[0])

    y, old = run.put(np.full(5, 500, dtype)), run.put(np.zeros(200, "i4"))
    npl.call_kernel(update, npl.NdRange((200,), (40,)), y, old, kapi.LocalAccessor(40, dtype))
    assert run.get(y).tolist() == [700, 100, 7, 599, 700]
    assert sorted(run.get(old)) == list(range(200))


@pytest.mark.parametrize("dtype", ["i4", "u8", "f4"])
def test_exchanges_and_bits(run, dtype):
    @npl.kernel
    def update(item, y, bits):
        i, counter = item.get_id(0), kapi.AtomicRef(y, 0)
        seen = kapi.PrivateArray(1, y.dtype)
        seen[0] = counter.load()
        while not counter.compare_exchange(seen, seen[0] + 2):
            pass
        kapi.AtomicRef(y, 2).fetch_add(kapi.AtomicRef(y, 1).exchange(3))
        kapi.AtomicRef(bits, 0).fetch_or(1 << i % 9)
        kapi.AtomicRef(bits, 1).fetch_and(~(1 << i % 3))
        kapi.AtomicRef(bits, 2).fetch_xor(i)

    y, bits = run.put(np.zeros(3, dtype)), run.put(np.array([0, 15, 0], "i8"))
    npl.call_kernel(update, npl.Range(101), y, bits)
    assert run.get(y).tolist() == [202, 3, 300] and run.get(bits).tolist() == [511, 8, 100]


@pytest.mark.parametrize(("op", "size"), [("sum", 100), ("prod", 7), ("min", 32), ("max", 33)])
def test_group_functions(run, op, size):
    @npl.kernel
    def combine(item, x, y, op):
        i, group = item.get_global_id(0), item.get_group()
        y[0, i] = kapi.reduce_over_group(group, x[i], op)
        y[1, i] = kapi.inclusive_scan_over_group(group, x[i], op)
        y[2, i] = kapi.exclusive_scan_over_group(group, x[i], op)
        y[3, i] = kapi.group_broadcast(group, x[i], 5)

    x, y = random((3, size), "i1").astype("f8"), run.put(np.zeros((4, 3 * size)))
    npl.call_kernel(combine, npl.NdRange((x.size,), (size,)), run.put(x.ravel()), y, op)
    whole, inclusive, exclusive, fifth = run.get(y).reshape(4, 3, size)
    expected = NUMPY_OF[op].accumulate(x, 1)
    assert (whole == expected[:, -1:]).all() and (inclusive == expected).all()
    assert (exclusive[:, 1:] == expected[:, :-1]).all() and (fifth == x[:, 5:6]).all()
    assert set(exclusive[:, 0]) == {{"sum": 0, "prod": 1, "min": np.inf, "max": -np.inf}[op]}


@pytest.mark.parametrize("dtype", ["i1", "i4", "u4", "u8"])
def test_an_exclusive_scan_starts_at_its_elements_limit(run, dtype):
    @npl.kernel
    def scan(item, x, y):
        i, group = item.get_global_id(0), item.get_group()
        y[0, i] = kapi.exclusive_scan_over_group(group, x[i], "min")
        y[1, i] = kapi.exclusive_scan_over_group(group, x[i] if i < 2 else 0, "max")

    x, y = run.put(np.array([7, 5, 6], dtype)), run.put(np.zeros((2, 3), dtype))
    npl.call_kernel(scan, npl.NdRange((3,), (3,)), x, y)
    assert run.get(y).tolist() == [[np.iinfo(dtype).max, 7, 5], [np.iinfo(dtype).min, 7, 7]]


@npl.kernel
def element(i, x):
    return x[i]


@pytest.mark.parametrize(
    ("op", "dtype", "size"),
    [("sum", "u1", 100_003), ("min", "i2", 77), ("max", "f4", 20_000), ("prod", "i8", 5)],
)
def test_parallel_reduce(run, op, dtype, size):
    x = random(size, dtype)
    result = npl.parallel_reduce(element, size, run.put(x), op=op)
    assert result.shape == () and run.get(result) == NUMPY_OF[op].reduce(x, dtype=result.dtype)


def test_a_float_sum_is_accurate_and_repeats_on_every_device(run):
    x = abs(random(3_000_001)) + 1
    total = run.get(npl.parallel_reduce(element, x.size, run.put(x)))
    assert_close(total.reshape(1), x.sum(dtype="f8").reshape(1))
    with npl.options(threads=1, lanes=1):
        assert total.dtype == "f4" and total == npl.parallel_reduce(element, x.size, x)
    assert run.get(npl.parallel_reduce(element, 0, run.put(x))) == 0


@pytest.mark.parametrize("interpret", [False, True])
def test_parallel_reduce_past_int64(run, interpret):
    x = run.put(np.array([2**63 + 5, 3], "u8"))
    with npl.options(interpret=interpret):
        assert run.get(npl.parallel_reduce(element, 2, x, op="max")) == 2**63 + 5


def test_a_wait_raises_an_async_launchs_failure(run):
    @npl.kernel
    def shift(item, x):
        x[item.get_id(0) + 1] = 1

    x = run.put(np.zeros(3, "i4"))
    with pytest.raises(IndexError, match="index 3"):
        npl.call_kernel_async(shift, npl.Range(3), [], x)
        npl.Queue.of(x).wait()


def test_async_launches_follow_their_events(run):
    @npl.kernel
    def step(item, x, n):
        x[item.get_id(0)] = x[item.get_id(0)] * 2 + n

    x, events = run.put(np.zeros(100_000, "i4")), []
    for n in (1, 0, 1):
        released, done = npl.call_kernel_async(step, npl.Range(x.size), events, x, n)
        events = [done]
    released.wait()
    assert set(run.get(x)) == {5}
    assert (type(done).__name__ == "SyclEvent") == (run.device.backend == "sycl")


def test_limits_are_named_before_the_launch(run):
    @npl.kernel
    def greedy(item, x, shared, size):
        own = kapi.PrivateArray(size, np.float32, True)
        shared[0] = own[item.get_global_id(0)]
        x[0] = shared[0]

    def launch(group=1, local=1, private=1):
        shared, size = kapi.LocalAccessor(local, "f4"), npl.lang.Const(private)
        npl.call_kernel(greedy, npl.NdRange((group,), (group,)), x, shared, size)

    x, device = run.put(np.ones(1, "f4")), run.device
    limits = {"group": device.largest_group, "local": device.local_bytes, "private": 64 << 10}
    for name, limit in limits.items():
        with pytest.raises(ValueError, match=f"limit on .* is {limit}"):
            launch(**{name: limit + 1})
    with pytest.raises(ValueError, match="along axis 1, 4 does not divide 6"):
        npl.NdRange((4, 6), (4, 4))
    with pytest.raises(TypeError, match="complex numbers are not supported"):
        npl.call_kernel(greedy, npl.Range(1), np.ones(1, "c8"))
    with pytest.raises(npl.KernelError, match="dpjit is not supported"):
        npl.dpjit(launch)
    assert run.get(x) == 1


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("reaching", [3, 32])
def test_a_barrier_that_only_some_reach(interpret, reaching):
    @npl.kernel
    def split(item, x):
        if item.get_local_id(0) < reaching:
            kapi.group_barrier(item.get_group())
        x[item.get_global_id(0)] = 1

    message = r"only some work-items of a group reach this barrier(.|\n)*kapi.group_barrier"
    with npl.options(interpret=interpret), pytest.raises(npl.KernelError, match=message):
        npl.call_kernel(split, npl.NdRange((64,), (64,)), np.zeros(64))


def test_an_item_that_fails_before_a_barrier_does_not_hang_its_group(run):
    @npl.kernel
    def overrun(item, x):
        for _ in range(x[0]):
            x[item.get_global_id(0) + 1] = 1
            kapi.group_barrier(item.get_group())

    with pytest.raises(IndexError, match="index 64"):
        npl.call_kernel(overrun, npl.NdRange((64,), (64,)), run.put(np.full(64, 3)))
