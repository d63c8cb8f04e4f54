"""numba_pool.ndimage, against SciPy and against exact fractions."""

import inspect

import numpy as np
import pytest
import reference
import scipy.ndimage
import strategies
from hypothesis import given
from hypothesis import strategies as st
from support import BFLOAT16, assert_close, assert_equal, examples, permuted, random

import numba_pool as npl
from numba_pool import ndimage

IMAGE = random((23, 70), "u1")
on_the_host = pytest.mark.only_on("cpu")


def filtered(run, name, x, **keywords):
    def call(x, out=None):
        return getattr(ndimage, name)(x, **keywords | ({} if out is None else {"output": out}))

    return run(call, x)


def check_extreme(run, name, x, **keywords):
    assert_equal(filtered(run, name, x, **keywords), getattr(scipy.ndimage, name)(x, **keywords))


def check_mean(run, x, size, mode, cval, origin):
    y = filtered(run, "uniform_filter", x, size=size, mode=mode, cval=cval, origin=origin)
    if x.dtype.kind == "f":
        both = [(x, cval), (abs(x), abs(cval))]
        expected = [scipy.ndimage.uniform_filter(a, size, "f8", mode, c, origin) for a, c in both]
        return assert_close(y, expected[0], np.full(x.shape, expected[1].max()))
    means = reference.exact_box_means(x, size, mode, cval, origin)
    rounded = np.vectorize(reference.round_away, [object])(means)
    assert y.dtype == x.dtype
    limits = (0, 1) if x.dtype == bool else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    assert (y.astype(object) == rounded.clip(*limits)).all()


def check_any(run, case, name, dtype):
    shape, keywords = case
    x = random(shape, dtype)
    if name == "uniform_filter":
        return check_mean(run, x, **keywords)
    x = x >> 12 if x.dtype in ("i8", "u8") else x  # SciPy works in float64
    check_extreme(run, name, x, **keywords | ({"cval": 1} if x.dtype == bool else {}))


NAMES = st.sampled_from(["uniform_filter", "maximum_filter", "minimum_filter", "uniform_filter"])
DTYPES = st.sampled_from(["f4", "u1", "f8", "i2", "u4", "i8", "u8", "?", "i1"])


@examples(8)
@given(strategies.filterings(), NAMES, DTYPES)
def test_any_filter(run_tuned, case, name, dtype):
    check_any(run_tuned, case, name, dtype)


@examples(4)
@given(strategies.filterings(), NAMES, DTYPES)
def test_any_filter_in_little_memory(run_cramped, case, name, dtype):
    check_any(run_cramped, case, name, dtype)


@on_the_host
@examples(60)
@given(strategies.filterings(), NAMES, st.sampled_from(["u1", "f4"]))
def test_any_small_filter(run, case, name, dtype):
    check_any(run, case, name, dtype)


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_a_narrow_filter_is_a_pool_with_its_borders_redone(run, mode):
    x = random((150, 700), "u1")
    call = npl.prepare(ndimage.uniform_filter, x, (3, 2), mode=mode)
    assert "borders" in call.plan_for(call.arrays([run.put(x)]), (), ()).choices
    check_mean(run, x, (3, 2), (mode, mode), 200, (1, 0))


@examples(4)
@given(strategies.filterings(), st.sampled_from(["maximum", "minimum"]), strategies.seeds)
def test_any_footprint(run, case, name, seed):
    shape, keywords = case
    size = np.minimum(keywords.pop("size"), np.minimum(shape, 7))  # SciPy errs with longer ones
    footprint = np.random.default_rng(seed).random(size) < 0.6
    footprint.flat[seed % footprint.size] = True
    origin = np.clip(keywords["origin"], -(size // 2), (size - 1) // 2).tolist()
    keywords |= {"footprint": footprint, "mode": keywords["mode"][0], "origin": origin}
    check_extreme(run, f"{name}_filter", random(shape, ["u1", "f4"][seed % 2]), **keywords)


@on_the_host
@pytest.mark.parametrize("name", ndimage.__all__)
def test_the_signatures_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(it, name)) for it in (ndimage, scipy.ndimage))
    described = [
        [(p.name, p.default, p.kind) for p in s.parameters.values()] for s in (ours, theirs)
    ]
    assert described[0] == described[1]


@on_the_host
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("maximum_filter1d", {"size": 4, "axis": 0, "origin": -2, "mode": "grid-wrap"}),
        ("minimum_filter1d", {"size": 90, "mode": "mirror"}),
        ("minimum_filter", {"size": (5, 0, 2.0), "origin": (1, 7, 0)}),
        ("maximum_filter", {"size": (2, 5), "axes": (-1, 0), "mode": ["wrap", "grid-constant"]}),
        ("maximum_filter", {"footprint": [[1, 0, 1], [0, 2, 0]], "axes": (0, 1)}),
        ("maximum_filter", {"footprint": [[1, 0, 1], [0, 2, 0]], "axes": (2, 0)}),
        ("maximum_filter", {"footprint": np.ones((2, 5)), "axes": (2, 0)}),
        ("maximum_filter", {"size": 3, "axes": ()}),
        ("minimum_filter", {"size": 3, "mode": "constant", "cval": -1.5, "output": "f4"}),
        ("minimum_filter", {"size": 3, "mode": "constant", "cval": 99.9}),
        ("maximum_filter", {"size": 3, "mode": "constant", "cval": 300, "output": np.int16}),
    ],
)
def test_arguments_mean_what_they_mean_to_scipy(run, name, keywords):
    check_extreme(run, name, random((9, 8, 7), "u1"), **keywords)


@on_the_host
@pytest.mark.parametrize("cval", [-7, 0.5, 1000])
def test_a_mean_takes_a_cval_that_its_dtype_cannot_hold(run, cval):
    check_mean(run, IMAGE, (4, 3), ("constant",) * 2, cval, (0, 0))


@on_the_host
def test_other_output_types():
    for x in IMAGE, IMAGE > 99, IMAGE.astype("f4") / 7, IMAGE.astype("i8") << 50:
        expected = scipy.ndimage.uniform_filter(x.astype("f8"), 3)
        assert_close(ndimage.uniform_filter(x, 3, float), expected)
    x = np.float32([-2.7, 1.7, 300, 0.9])
    assert ndimage.maximum_filter(x, 1, output="i1").tolist() == [-2, 1, 127, 0]
    assert ndimage.uniform_filter(x, 1, output="i1").tolist() == [-3, 2, 127, 1]
    assert ndimage.maximum_filter([-5, 300], 1, output="u1").tolist() == [0, 255]
    assert ndimage.minimum_filter([5, 3, 4], 2, mode="constant", cval=np.inf).tolist() == [5, 3, 3]
    assert not ndimage.minimum_filter([False] * 3, None, [1, 0, 1], mode="constant", cval=-9).any()
    for dtype in np.dtype("f2"), BFLOAT16:
        x = (IMAGE / 7).astype(dtype)
        expected = scipy.ndimage.uniform_filter(x.astype("f8"), 5, mode="constant", cval=0.1)
        assert_close(ndimage.uniform_filter(x, 5, mode="constant", cval=0.1), expected)


@pytest.mark.parametrize("name", ["uniform_filter", "minimum_filter"])
def test_a_nan_reaches_exactly_the_windows_that_hold_it(run, name):
    x = random((60, 300))
    x[0, 1], x[30, 150] = np.nan, np.nan
    y = filtered(run, name, x, size=(4, 41), mode="wrap")
    assert_equal(np.isnan(y), scipy.ndimage.maximum_filter(np.isnan(x), (4, 41), mode="wrap"))


def test_strides_and_working_in_place(run):
    expected = scipy.ndimage.maximum_filter(IMAGE.T[::-2], (3, 4))
    view = permuted(run.put(IMAGE), (1, 0))
    view = view[::-2] if run.device.backend != "cuda" else run.put(IMAGE.T[::-2])
    assert_equal(run.get(ndimage.maximum_filter(view, (3, 4))), expected)
    assert ndimage.maximum_filter(view, (3, 4), output=view) is view
    assert_equal(run.get(view), expected)


@on_the_host
def test_inputs_as_users_hold_them():
    x = random((9, 8, 7), "i2")
    expected = scipy.ndimage.minimum_filter(x, (2, 3, 4), mode="wrap")
    for given_as in (
        np.asfortranarray(x),
        x.astype(">i2"),
        x.transpose(1, 0, 2).copy().swapaxes(0, 1),
    ):
        assert_equal(ndimage.minimum_filter(given_as, np.array([2, 3, 4]), mode="WRAP"), expected)
    assert ndimage.uniform_filter(np.ones((0, 4)), 3).shape == (0, 4)
    with pytest.warns(UserWarning, match="size is ignored"):
        assert ndimage.maximum_filter([1, 2, 3], 3, [0, 0, 1]).tolist() == [2, 3, 3]


@on_the_host
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"size": None}, "size or footprint"),
        ({"size": (3, 3, 3)}, r"size must be .* 2 filtered axes, not \(3, 3, 3\)"),
        ({"size": (3, -1)}, r"size\[1\] .* not -1"),
        ({"size": 2.5}, "size .* not 2.5"),
        ({"origin": 2}, "origin must be from -1 to 1 .* not 2"),
        ({"mode": "edge"}, "mode must be one of .* not 'edge'"),
        ({"axes": (0, -2)}, r"axes must all differ, but are \(0, -2\)"),
        ({"axes": 2}, "axes .* not 2"),
        ({"cval": "1"}, "cval .* not '1'"),
        ({"cval": np.nan, "mode": "constant"}, "cval is nan"),
        ({"output": np.ones((2, 2))}, r"output has shape \(2, 2\)"),
        ({"output": "bytes of"}, "output must be an array or a NumPy dtype"),
        ({"output": complex}, "output has dtype complex128"),
        ({"size": None, "footprint": np.zeros((2, 2))}, "footprint .* no true element"),
        ({"size": None, "footprint": [1, 0]}, r"footprint has shape \(2,\)"),
        ({"input": np.ones((1,) * 6)}, "input must have 1 to 5 axes"),
        ({"input": np.ones(3, complex)}, "input has dtype complex128"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ndimage.maximum_filter(**{"input": IMAGE, "size": 3} | keywords)
