"""Bad arguments: a right answer, or else an error that names the argument."""

import contextlib
import inspect
import operator
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, examples, random

import numba_pool as npl
from numba_pool.elementwise import add, bias

pytestmark = pytest.mark.only_on("cpu")
X, Y = random((1, 4, 4, 4, 2)), random((1, 2, 2, 2, 2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: npl.max_pool3d(X[0], 2), ValueError, r"3 spatial axes.*\(4, 4, 4, 2\)"),
        (lambda: npl.max_pool(X, 2), TypeError, "window must be a sequence"),
        (lambda: npl.max_pool3d(X, (2, 0, 2)), ValueError, r"window\[1\].*not 0"),
        (lambda: npl.max_pool3d(X, (2, 5, 2)), ValueError, "along rows.*size 4, window 5"),
        (lambda: npl.max_pool3d(X, 2, padding=2), ValueError, "only padding"),
        (lambda: npl.max_pool3d(X, 2, layout="NHWC"), ValueError, "'NHWC' has 4 axes"),
        (lambda: npl.max_pool3d(np.ma.array(X), 2), TypeError, "masked"),
        (lambda: npl.avg_pool3d(X.astype("i8"), 2), TypeError, "x has dtype int64"),
        (lambda: npl.max_pool3d_grad(X, X, 2), ValueError, r"grad has shape \(1, 4"),
        (lambda: npl.max_pool3d_grad(X, Y.astype("f8"), 2), TypeError, "grad has dtype float64"),
        (lambda: npl.lp_pool(X, 0.5, (2, 2, 2)), ValueError, "p must be at least 1, not 0.5"),
        (lambda: npl.space_to_batch(X, [3]), ValueError, "3 does not divide the padded size 4"),
        (lambda: npl.batch_to_space(X, [2]), ValueError, "2 cells.*batch of 1"),
        (
            lambda: npl.max_pool3d(X, 2, then=add(X)),
            ValueError,
            r"\(1, 4, 4, 4, 2\).*\(1, 2, 2, 2, 2\)",
        ),
        (lambda: npl.max_pool3d(X, 2, then=bias([1, 2, 3])), ValueError, r"\(3,\).*2 channels"),
        (
            lambda: npl.local_response_norm(X, 3, reach=(0, 1)),
            ValueError,
            r"reach.*2, not \(0, 1\)",
        ),
        (lambda: npl.downsample(X, 2, "mode"), TypeError, "volume has dtype float32"),
    ],
)
def test_messages_quote_the_values(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_remembered_call_does_not_excuse_a_bad_one():
    npl.max_pool3d(X, 2)
    with pytest.raises(TypeError, match="window"):
        npl.max_pool3d(X, 2.0)


SLICED = npl.to_sliced(X[0])
GOOD = {
    "x": X, "grad": Y, "grad_grad": X, "window": (2, 2, 2), "input_shape": X.shape, "p": 3, "y": Y,
    "indices": np.zeros(Y.shape, int), "output_size": 2, "size": 3, "block_shape": [1, 1],
    "t": SLICED, "shape": (2, -1, 2, 4), "volume": X, "factors": 2, "levels": 2, "device": "cpu",
    "scale": 1.0, "operator": npl.max_pool3d, "data": SLICED.data, "low": 0,
    "high": 1, "factor": 2, "per_channel": [1], "array": X, "function": lambda v: v,
    "kernel": npl.kernel(lambda item, x, y, pool: None),
}  # fmt: skip
SPECIAL = {
    npl.to_sliced: {"x": X[0]},
    npl.local_response_norm_grad: {"grad": X},
    npl.SlicedTensor: {"shape": SLICED.shape},
    npl.ArraySpec: {"shape": (2, 3)},
    npl.adaptive_avg_pool_grad: {"output_size": 2},
    npl.adaptive_max_pool_grad: {"output_size": 2},
}
FUNCTIONS = [
    *(f for f in map(vars(npl).get, npl.__all__) if inspect.isfunction(f)),
    *(f for f in map(vars(npl.elementwise).get, npl.elementwise.__all__) if inspect.isfunction(f)),
    npl.Pool3DParams.from_shape, npl.Quantization, npl.SlicedTensor, npl.ArraySpec, npl.Queue,
]  # fmt: skip
LAUNCHES = npl.parallel_for, npl.parallel_reduce, npl.call_kernel, npl.call_kernel_async
WITHOUT_OPTIONS = npl.devices, npl.dpjit, npl.elementwise.relu
FUNCTIONS = [f for f in FUNCTIONS if f not in (*LAUNCHES, *WITHOUT_OPTIONS)]
ODD = [
    None, True, 0, -1, 1, 3, 2**31, 2**40, 2**64, 10**400, 2.0, 1e308, np.nan, -np.inf, 1j, "",
    "same", "2", b"ab", object(), {}, {2}, slice(2), range(3), dict, np.float32, np.int8(-1),
    np.array(2), np.array([]), np.array([2.5]), np.array(["a"]), np.array([None]),
    np.ones((2, 2), int), X.astype("c8"), X.astype("u1"), X[0], X[:0], X[:, :0], SLICED,
    npl.Quantization(1, -5),
]  # fmt: skip
odd = st.integers(0, len(ODD) - 1).map(ODD.__getitem__)
anything = (
    odd
    | st.lists(odd, max_size=4)
    | odd.map(lambda item: [item] * 3)
    | odd.map(lambda item: [(item, 0)] * 3)
)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
@examples(150)
@given(st.data())
def test_anything_as_any_argument(function, data):
    parameters = [
        p
        for p in inspect.signature(function).parameters.values()
        if p.kind != p.VAR_KEYWORD and p.kind != p.VAR_POSITIONAL
    ]
    good = {p.name: GOOD[p.name] for p in parameters if p.default is p.empty} | SPECIAL.get(
        function, {}
    )
    name, value = data.draw(st.sampled_from([p.name for p in parameters])), data.draw(anything)
    try:
        result = function(**good | {name: value})
        if function is npl.options:
            with result:
                pass
    except (ValueError, TypeError) as error:
        # A value that is fine in itself may clash with another argument, and then either is named.
        assert re.search(rf"\b({'|'.join([name, *good])})\b", str(error)), (name, str(error))
    except MemoryError:
        assert name in ("output_size", "paddings", "input_shape", "padding")


@pytest.mark.parametrize("launch", LAUNCHES)
@examples(100)
@given(st.integers(0, 2), anything)
def test_anything_as_a_launchs_kernel_range_or_argument(launch, position, value):
    def nothing(item, x, other):
        return 0 if launch is npl.parallel_reduce else None

    given = [npl.kernel(nothing), npl.Range(2), 1]
    given[position] = value
    if position != 1 or not isinstance(value, int) or value < 4:
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            launch(*given[:2], *[[]] * (launch is npl.call_kernel_async), X, given[2])
            assert position == 2 or operator.index(value) >= 0


def test_huge_windows_are_computed_at_once():
    x, huge = random((1, 300, 70)), 2**39
    with npl.options(specialize=True):
        assert (npl.max_pool(x, (huge,), 7, "same") == x.max(axis=1, keepdims=True)).all()
        assert_close(
            npl.avg_pool(x, (huge,), huge, huge // 2 - 150),
            x.mean(axis=1, keepdims=True, dtype=float),
            1,
        )
        assert (
            npl.max_pool(x, (2,), huge, [(0, huge)], dilation=huge).tobytes() == x[:, :1].tobytes()
        )
        assert (npl.downsample(x, huge, "max") == x.max()).all()
        normalized = npl.local_response_norm(x, huge, alpha=1, beta=1, scaled=False)
        assert_close(normalized, x / (1 + np.square(x, dtype=float).sum(axis=-1, keepdims=True)))
