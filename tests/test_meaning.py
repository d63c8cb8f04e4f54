"""A kernel gives what its Python gives."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from differential import Case
from hypothesis import given
from hypothesis import strategies as st
from support import examples

import numba_pool as npl
from numba_pool.lang import Span

TABLE = np.arange(256)[::-1] * 3
SQUARES = tuple(n * n for n in range(12))


def each(run, function, x, dtype="f8"):
    """`function(i, x)` for each element of x."""

    @npl.kernel
    def kernel(i, x, y):
        y[i] = function(i, x)

    y = run.put(np.zeros(len(x), dtype))
    npl.parallel_for(kernel, len(x), run.put(x), y).wait()
    return run.get(y).tolist()


def counted_turns(i, x):
    total = 0
    for k, _ in enumerate(range(33)):
        total += k
    return total


def changed_where_true(i, x):
    state, notes, box = SimpleNamespace(gain=1), {"gain": 1}, [1]
    if x[i] > 0:
        state.gain, notes["gain"], box[0] = 10, 20, 30
    return state.gain + notes["gain"] + box[0]


def order(v, a, b):
    if v[a] > v[b]:
        v[a], v[b] = v[b], v[a]


def median(i, x):
    v = [x[i], x[i - 1], x[i - 2]]
    for a, b in (0, 1), (1, 2), (0, 1):
        order(v, a, b)
    return v[1]


def unrolled_sum(i, x):
    total = 0
    for k in range(4):
        total += x[k]
    return total


def float32_sum(i, x):
    total = np.float32(0)
    for k in range(i + 1):
        total += x[k]
    return total


def first_factor(i, x):
    for k in range(2, x[i]):
        if k % 2 == 0 and k > 2:
            continue
        if x[i] % k == 0:
            break
    else:
        return -1
    return k


def private_counts(i, x):
    counts = np.zeros(4, np.int32)
    for value in x:
        counts[value % 4] += 1
    return counts[i]


@dataclass
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def length(self):
        return math.sqrt(self.x**2 + self.y**2)


def walked(i, x):
    place = Vector(0, 0)
    for _ in range(x[i]):
        place += Vector(3, 4)
    return place.length


def pairs(x):
    for k in range(len(x) - 1):
        yield x[k], x[k + 1]


def written_through_a_row(i, x):
    table = np.zeros((2, 2))
    row = table[i]
    table[0, 0] = 3
    table[i][1] = x[i]
    return row[0] + table[i, 1]


def own_bytes(i, x):
    own = np.full(2, 200, np.uint8)
    own[1] = x[i]
    return own[0] + own[1] + BYTES[0] + BYTES[i]


BYTES = np.array([200, 100], "u1")
WORDS = [4_000_000_000, 3_000_000_000]
BITS = [0, 1, -6, 2**52 + 2**27, 2**63 - 1]
LEAST = -(2**31)
ROWS = {
    "enumerate past unrolling": (counted_turns, [0], "i4", [528]),
    "changes under a condition": (changed_where_true, [1, -1], "i4", [60, 3]),
    "a helper that swaps": (median, [5, 1, 3, 9], "f4", [5, 5, 3, 3]),
    "uint8 against 256": (lambda i, x: x[i] < 256, [255], "u1", [1]),
    "min of uint8": (lambda i, x: min(x[i], 300), [100], "u1", [100]),
    "a sum of uint8": (unrolled_sum, [200] * 4, "u1", [800] * 4),
    "a wide product": (lambda i, x: (i + 1) * x[i] * x[i], [100_000], "i4", [10**10]),
    "the least int32 by -1": (lambda i, x: x[0] // x[1], [LEAST, -1], "i4", [2**31] * 2),
    "the least int64 by -1": (lambda i, x: x[0] // x[1], [-(2**63), -1], "i8", [-(2**63)] * 2),
    "division by zero": (lambda i, x: 7 // x[i] + 7 % x[i], [0, -2], "i4", [0, -5]),
    "a large remainder": (lambda i, x: x[i] % 360, [3e9], "f4", [120]),
    "a logarithm's base": (lambda i, x: round(math.log(x[i], 2) * 1e9), [8], "f8", [3e9]),
    "a typed zero": (float32_sum, [2**24, 1, 1], "f4", [2**24] * 3),
    "a negative index": (lambda i, x: x[-1 - i], [1, 2, 3], "i4", [3, 2, 1]),
    "exits": (first_factor, [2, 9, 13, 14], "i4", [-1, 3, -1, 2]),
    "a global array": (lambda i, x: TABLE[x[i]], [0, 255], "u1", [765, 0]),
    "a tuple": (lambda i, x: SQUARES[x[i]] + (7, 8)[i], [11, -2], "i1", [128, 108]),
    "floor as an index": (lambda i, x: x[math.floor(x[i])], [1.5, 0.5], "f4", [0.5, 1.5]),
    "signs": (lambda i, x: x[i] > -1, [2**64 - 1, 0], "u8", [1, 1]),
    "wrapping": (lambda i, x: np.uint8(x[i]), [300, -1], "i4", [44, 255]),
    "weak floats": (lambda i, x: x[i] * 0.1, [1], "f4", [float(np.float32(0.1))]),
    "no array's float": (lambda i, x: i / 3, [0, 0], "f4", [0, 1 / 3]),
    "np.zeros": (private_counts, [1, 5, 2, 9], "i4", [0, 3, 1, 0]),
    "a class": (walked, [0, 2], "i4", [0, 10]),
    "a generator": (lambda i, x: max(b - a for a, b in pairs(x)), [1, 8, 9], "i2", [7] * 3),
    "sorted": (lambda i, x: sorted([x[0], x[1], x[2]])[i], [3, 1, 2], "f4", [1, 2, 3]),
    "a dict": (lambda i, x: {1: 2.5, 4: 6}.get(x[i], -1), [4, 1, 0], "i4", [6, 2.5, -1]),
    "uint32s' product": (lambda i, x: x[0] * x[1] % 4294967291, WORDS, "u4", [425382443] * 2),
    "two words": (lambda i, x: (x[0] << 32 | x[1]) // 2**61, WORDS, "u4", [7] * 2),
    "a large floor": (lambda i, x: math.floor(x[i]), [1e30, -2.5], "f8", [1e30, -3]),
    "a large fraction": (lambda i, x: x[i] - int(x[i]), [-1e19, 2.5], "f4", [0, 0.5]),
    "is it whole": (lambda i, x: round(x[i]) == x[i], [1e30, 0.5], "f8", [1, 0]),
    "rounded to halves": (lambda i, x: round(x[i] * 2) / 2, [1e30, 0.7], "f8", [1e30, 0.5]),
    "a known step": (lambda i, x: np.nextafter(np.float32(1), 2), [0], "f4", [1 + 2**-23]),
    "a row of np.zeros": (written_through_a_row, [4, 5], "f4", [7, 5]),
    "bytes of other arrays": (own_bytes, [300, 100], "i4", [644, 600]),
    "bytes": (lambda i, x: b"ACGT"[x[i]], [1, -1], "i4", [67, 84]),
    "bit_length": (lambda i, x: x[i].bit_length(), BITS, "i8", [0, 1, 3, 53, 63]),
    "bit_count": (lambda i, x: x[i].bit_count(), BITS, "i8", [0, 1, 2, 2, 63]),
    "isqrt": (lambda i, x: math.isqrt(abs(x[i])), BITS, "i8", [0, 1, 2, 2**26, 3037000499]),
    "isclose": (lambda i, x: math.isclose(x[i], 1), [1 + 1e-10, 1.1, np.inf], "f8", [1, 0, 0]),
    "a slice": (lambda i, x: sum(x[i:]), [1, 2, 4], "i4", [7, 6, 4]),
}
NOT_AS_IN_PYTHON = {"division by zero", "wrapping", "the least int64 by -1"}


@pytest.mark.parametrize("row", ROWS)
def test_plain_python(run, row):
    function, x, dtype, expected = ROWS[row]
    assert each(run, function, np.array(x, dtype)) == expected


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("row", sorted(ROWS.keys() - NOT_AS_IN_PYTHON))
def test_plain_python_interpreted(run, row):
    with npl.options(interpret=True):
        test_plain_python(run, row)


def test_stores_truncate_and_wrap(run):
    assert each(run, lambda i, x: x[i], np.array([2.7, -2.7, 300.5], "f4"), "i1") == [2, -2, 44]


def test_a_span_leaves_out_its_low_lanes(run):
    @npl.kernel
    def fill(i, y):
        y[Span(0, 4, low=2)] = 7

    npl.parallel_for(fill, 1, y := run.put(np.zeros(5, "i4"))).wait()
    assert run.get(y).tolist() == [0, 0, 7, 7, 0]


@pytest.mark.parametrize("size", [8, 1 << 14])
def test_a_windowed_mean_of_bytes_at_any_size(run, size):
    @npl.windowed_operator
    @npl.kernel
    def mean(item, x, y, pool):
        window, total = pool.window(item), 0
        for tap in window.taps():
            total += x[tap]
        y[window] = total / 4

    assert set(run(mean, np.full((1, size, 1), 200, "u1"), (4,)).ravel()) == {200}


@examples(30)
@given(st.integers(0, 2**32))
def test_generated_programs(device, seed):
    Case.of(seed, device.backend).compare(device)


@pytest.mark.only_on("cpu")
@examples(10)
@given(st.integers(2**32, 2**33))
def test_generated_programs_one_item_at_a_time(device, seed):
    with npl.options(lanes=1):
        Case.of(seed, device.backend).compare(device)


@pytest.mark.only_on("cpu", "sycl")
@examples(10)
@given(st.integers(2**33, 2**34))
def test_generated_programs_at_a_gpus_index_width(device, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "target", replace(device.target, prefers_int32=True))
        Case.of(seed, device.backend).compare(device)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda i, x: min(0.0, x[i]),
        lambda i, x: max(-0.0, x[i]),
        lambda i, x: x[i] if x[i] < i // 9 else i // 9,
        lambda i, x: max(-1, max(x[i], np.float64(0))),
        lambda i, x: max(-1, max(x[i], np.float32(0))),
        lambda i, x: np.int64(i + 1) * max(x[i], 0),
        lambda i, x: float(x[i]) if float(x[i]) < 0 else 0,
    ],
)
def test_a_choice_between_zeros_keeps_its_sign(run, function, dtype):
    x = np.array([0.0, -0.0, np.nan, -1, 1], dtype)
    assert repr(each(run, function, x)) == repr([float(function(i, x)) for i in range(len(x))])


def in_a_variable(i, x):
    total = x[i]
    for k in range(i):
        total += x[k]
    return total


def in_an_array(i, x):
    own = np.ones(2, np.float32)
    for k in range(i):
        own[i % 2] *= x[k]
    return own[0] * own[1]


def by_equal_steps(i, x):
    total = x[i]
    for _ in range(i):
        total += x[0]
    return total


@pytest.mark.parametrize("function", [in_a_variable, in_an_array, by_equal_steps])
def test_floats_are_combined_in_the_order_of_the_text(run, function):
    x = np.random.default_rng(0).uniform(0.5, 2, 67).astype("f4")
    assert each(run, function, x) == [function(i, x) for i in range(len(x))]


@pytest.mark.parametrize("size", [37, 64])
def test_one_chosen_work_item_runs_once(run, size):
    @npl.kernel
    def add_once(i, y, n, step):
        if i % 3 == 0 or i != n:
            return
        y[i] += i * step

    npl.parallel_for(add_once, size, y := run.put(np.zeros(size, "f4")), 8, 0.5).wait()
    assert run.get(y).tolist() == [4 * (i == 8) for i in range(size)]
