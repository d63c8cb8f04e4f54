"""What a kernel refuses, how it fails at run time, and the ways to debug it."""

import collections
import random as randomness

import numpy as np
import pytest

import numba_pool as npl
from numba_pool import kernel_api as kapi

SEEN = []


@pytest.fixture(params=[False, True], ids=["compiled", "interpreted"])
def either_way(request):
    with npl.options(interpret=request.param):
        yield


def appends(i, x):
    kept = []
    if x[i] > 0:
        kept.append(x[i])
    x[i] = len(kept)


def changes_a_global(i, x):
    SEEN.append(i)


def advances_an_iterator(i, x):
    numbers = iter([1, 2])
    if x[i] > 0:
        next(numbers)
    x[i] = next(numbers)


def changes_a_deque(i, x):
    queue = collections.deque([1])
    if x[i] > 0:
        queue.append(2)
    x[i] = len(queue)


def loses_a_variable(i, x):
    choice = None if x[i] > 0 else 3
    x[i] = choice


def recurses(i, x):
    if i > 0:
        recurses(i - 1, x)


def draws(i, x):
    x[i] = randomness.random()


def catches(i, x):
    try:
        x[i] = 1
    except IndexError:
        x[0] = 2


def indexes_with_a_float(i, x):
    x[i / 2] = 1


def adds_arrays(i, x):
    x[i] = x + 1


def chooses_a_list(i, x):
    rows = [[1, 2], [3, 4]]
    x[i] = rows[i][0]


def steps_a_half(i, x):
    x[i] = np.nextafter(np.float16(x[i]), 2)


def wants_an_item(i, x):
    x[i.get_id(0)] = 1


REFUSALS = {
    appends: ("give it all its entries first", "if x[i] > 0:"),
    changes_a_global: ("write to an array that is passed in", "SEEN.append(i)"),
    advances_an_iterator: ("index a tuple with a counter", "x[i] = next(numbers)"),
    changes_a_deque: ("kernel_api.PrivateArray", "if x[i] > 0:"),
    loses_a_variable: ("give it a number on every path", "choice = None if"),
    recurses: ("write it as a loop", "recurses(i - 1, x)"),
    draws: ("fill an array with its results", "x[i] = randomness.random()"),
    catches: ("cannot hold `try`", "try:"),
    indexes_with_a_float: ("convert it with int(), or use //", "x[i / 2] = 1"),
    adds_arrays: ("index them, in a loop", "x[i] = x + 1"),
    chooses_a_list: ("np.zeros((rows, columns))", "x[i] = rows[i][0]"),
    steps_a_half: ("convert it with np.float32", "np.nextafter("),
    wants_an_item: ("launch with call_kernel", "x[i.get_id(0)] = 1"),
}


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("function", REFUSALS)
def test_a_refusal_shows_the_line_and_what_to_write(function):
    with pytest.raises(npl.KernelError) as caught:
        npl.parallel_for(npl.kernel(function), 2, np.ones(2, "f4"))
    advice, line = REFUSALS[function]
    assert advice in str(caught.value) and line in str(caught.value).splitlines()[-1]
    assert 'test_kernel_errors.py", line' in str(caught.value) and not SEEN


@pytest.mark.only_on("cpu")
def test_a_function_without_source_may_branch_but_not_loop():
    space, x = {}, np.array([-2, 3])
    exec("def branches(i, x):\n x[i] = -x[i] if x[i] < 0 else 2 * x[i]", space)
    exec("def loops(i, x):\n for n in range(i): x[n] = 1", space)
    npl.parallel_for(npl.kernel(space["branches"]), 2, x)
    assert x.tolist() == [2, 6]
    with pytest.raises(npl.KernelError, match="define it in a file"):
        npl.parallel_for(npl.kernel(space["loops"]), 1, x)


@npl.kernel
def shifted(i, x, y, shift):
    y[i + shift] = x[i]


@pytest.mark.parametrize(("shift", "index"), [(1, 40), (-41, -41), (2**40, r"10995116\d+")])
def test_an_index_out_of_range_touches_nothing(run, either_way, shift, index):
    memory = run.put(np.zeros(50, "i4"))
    message = rf"index {index} is out of range for y, whose length is 40\n.*\n +y\[i \+ shift\] ="
    with pytest.raises(IndexError, match=message):
        npl.parallel_for(shifted, 40, run.put(np.ones(40, "i4")), memory[5:45], shift).wait()
    assert not run.get(memory)[:5].any() and not run.get(memory)[45:].any()
    npl.parallel_for(shifted, 40, memory[5:45], memory[5:45], 0).wait()


def test_each_axis_is_checked(run, either_way):
    @npl.kernel
    def past_a_row(item, x):
        x[0, item.get_id(0)] = 1

    with pytest.raises(IndexError, match=r"index 3 .* x, whose length along axis 1 is 3"):
        npl.call_kernel(past_a_row, npl.Range(4), x := run.put(np.zeros((2, 3), "f4")))
    assert not run.get(x)[1].any()


@pytest.mark.only_on("sycl", "cuda")
def test_to_numpy_raises_a_pending_failure(run):
    x = run.put(np.zeros(4, "i4"))
    npl.parallel_for(shifted, 4, x, x, 9)
    with pytest.raises(IndexError):
        npl.to_numpy(x)


def test_checks_can_be_turned_off(run):
    unchecked, x = npl.kernel(boundscheck=False)(shifted.function), run.put(np.arange(4))
    npl.parallel_for(unchecked, 1, x[2:], x[:1], 1).wait()
    assert run.get(x).tolist() == [0, 2, 2, 3]


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [(3, AssertionError, "item 1 has 3.0"), (4, ValueError, "four"), (np.nan, ValueError, "NaN")],
)
def test_assert_and_raise(run, either_way, value, error, message):
    @npl.kernel
    def picky(i, x):
        assert x[i] != 3, f"item {i} has {x[i]}"
        if x[i] == 4:
            raise ValueError("four")
        x[i] = int(x[i])

    with pytest.raises(error, match=message):
        npl.parallel_for(picky, 2, run.put(np.array([0, value], "f4"))).wait()


def test_print(run, either_way, capsys):
    @npl.kernel
    def chatty(i, x):
        if i == 1:
            print("at", i, x[i], f"{x[i] / 3:.2f}", i > 0, "100%s")

    npl.parallel_for(chatty, 3, run.put(np.array([0, 0.1, 0], "f4"))).wait()
    assert capsys.readouterr().out == "at 1 0.1 0.03 True 100%s\n"


def test_interpreting_runs_the_function_itself_and_finds_races(run):
    @npl.kernel
    def racy(i, x):
        seen.append(i)
        x[0] += 1

    seen, x = [], run.put(np.zeros(2, "i4"))
    message = r"race on x\[0\]: work-item 0 writes it, and work-item 1 reads it"
    with npl.options(interpret=True), pytest.raises(npl.KernelError, match=message):
        npl.parallel_for(racy, 2, x)
    assert seen == [0, 1]


@pytest.mark.only_on("cpu")
def test_interpreting_finds_a_missing_barrier():
    @npl.kernel
    def reverse(item, x, shared):
        shared[item.get_local_id(0)] = x[item.get_global_id(0)]
        x[item.get_global_id(0)] = shared[3 - item.get_local_id(0)]

    with npl.options(interpret=True), pytest.raises(npl.KernelError, match=r"race on shared\[2\]"):
        npl.call_kernel(reverse, npl.NdRange((4,), (4,)), np.ones(4), kapi.LocalAccessor(4, "f8"))


def test_inspect_gives_the_devices_code(run):
    x = run.put(np.zeros(4, "f4"))
    sign = {"cpu": ".globl", "sycl": "define spir_func", "cuda": ".entry"}[run.device.backend]
    assert sign in shifted.inspect(4, x, x, 0)


@pytest.mark.only_on("cpu")
def test_inspect_says_why_a_kernel_is_not_widened():
    @npl.kernel
    def chatty(item, x):
        print(x[item.get_id(0)])

    assert "; widened: " in shifted.inspect(4, np.zeros(4), np.zeros(4), 0).splitlines()[0]
    assert "not widened: it prints" in chatty.inspect(npl.Range(4), np.zeros(4)).splitlines()[0]
