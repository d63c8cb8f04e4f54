"""`downsample` and `pyramid`."""

from fractions import Fraction

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import block_reduce
from support import Runner, assert_close, assert_equal, examples, is_float, permuted, random

import numba_pool as npl
from numba_pool import elementwise
from numba_pool.geometry.levels import Level
from numba_pool.ops.volumes import Shrink, ShrinkOnce
from numba_pool.runtime import calls
from numba_pool.schedule import labels

KINDS = [
    ("mean", "u1"),
    ("mean", "f4"),
    ("nanmean", "f4"),
    ("max", "i2"),
    ("min", "f4"),
    ("mode", "u8"),
]


def volume_for(shape, method, dtype):
    volume = random(shape, dtype)
    if method == "mode":
        return random(5, dtype)[random(shape, "u1") % 5]
    if method != "mean" and is_float(dtype):
        volume[volume > (0 if method == "nanmean" else 2)] = np.nan
    return volume


def assert_matches(actual, expected):
    if is_float(actual.dtype):
        assert_close(actual, expected.astype(float), 1)
    else:
        assert_equal(actual, expected)


@st.composite
def cases(draw, ranks):
    rank = draw(st.integers(*ranks))
    shape = *draw(strategies.each(rank - 1, st.integers(1, 6))), draw(st.integers(1, 150 // rank))
    return shape, draw(strategies.each(rank, st.sampled_from([2, 1, 3, 4, 7])))


def check(run, shape, factors, method, dtype):
    volume = volume_for(shape, method, dtype)
    assert_matches(
        run(npl.downsample, volume, factors, method), reference.downsample(volume, factors, method)
    )


@pytest.mark.parametrize("variant", ["plain", "generic"])
@pytest.mark.parametrize("kind", KINDS, ids="-".join)
@examples(8)
@given(cases((1, 3)))
def test_any_factors(device, variant, kind, case):
    check(Runner(device, variant), *case, *kind)


@pytest.mark.parametrize("labels", [1, 5, 12, 40, 2000])
def test_modes_of_labels_that_nearly_tie(run_each, labels):
    volume = np.random.default_rng(labels).integers(0, labels, (19, 17, 45), "u4")
    for factors in (7, 3, 7), (19, 9, 11):
        expected = reference.downsample(volume, factors, "mode")
        assert_equal(run_each(npl.downsample, volume, factors, "mode"), expected)


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
@examples(3)
@given(cases((1, 5)))
def test_any_tuned_factors(run_tuned, kind, case):
    check(run_tuned, *case, *kind)


@pytest.mark.parametrize(
    "kind", [*KINDS, ("mean", "u2"), ("mode", "?"), ("min", "?")], ids="-".join
)
def test_ragged_halving(run_tuned, kind):
    check(run_tuned, (5, 7, 141), (2, 2, 2), *kind)


@pytest.mark.parametrize("method", ["mean", "max", "min"])
def test_against_scikit_image(run, method):
    volume = random((24, 32, 40))
    expected = block_reduce(volume.astype(float), (2, 4, 2), getattr(np, method))
    assert_close(run(npl.downsample, volume, (2, 4, 2), method), expected)


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_each_level_of_a_pyramid(run, kind):
    method, volume = kind[0], volume_for((19, 22, 45), *kind)
    levels = run(npl.pyramid, volume, (1, 2, 2), 3, method)
    assert len(levels) == 3
    for n, (level, before) in enumerate(zip(levels, [volume, *levels], strict=False), 1):
        source, factor = (before, 2) if method == "mode" else (volume, 2**n)
        assert_matches(level, reference.downsample(source, (1, factor, factor), method))


@pytest.mark.parametrize("method", ["mean", "max"])
def test_steps_apply_once_to_each_level(run, method):
    volume = random((9, 20), "u1") // 4
    for n, level in enumerate(run(npl.pyramid, volume, 2, 2, method, then=elementwise.scale(2)), 1):
        exact = 2 * reference.downsample(volume.astype(float), (2**n, 2**n), method)
        assert_equal(level, np.floor(exact + 0.5).astype("u1"))


def test_fortran_order_is_kept(run):
    volume = random((30, 21, 33), "u2")
    result = npl.downsample(permuted(run.put(volume.T.copy()), (2, 1, 0)), (2, 3, 4))
    assert result.strides[0] < result.strides[1] < result.strides[2]
    assert_equal(run.get(result), reference.downsample(volume, (2, 3, 4)))


# A method, the volume's dtype, `nodata` and the result's dtype.
OPTIONS = [
    ("mean", "i2", -9999, None),
    ("mean", "f4", np.nan, None),
    ("mean", "u8", None, None),
    ("mean", "i8", -1, None),
    ("mean", "u2", None, "f4"),
    ("mean", "?", None, "f4"),
    ("mean", "f2", None, None),
    ("nanmean", "f4", -9999, "f8"),
    ("sum", "i1", None, None),
    ("sum", "u8", 7, None),
    ("sum", "i8", None, "f8"),
    ("sum", "f4", 0, None),
    ("max", "f4", np.nan, None),
    ("min", "u1", 0, "i4"),
    ("mode", "u4", 0, None),
    ("mode", "i2", None, "f4"),
]


def with_gaps(shape, method, dtype, nodata):
    """Gaps are scattered, and also fill one corner."""
    volume = (
        volume_for(shape, method, dtype)
        if nodata is None or method == "mode"
        else random(shape, dtype)
    )
    if nodata is not None:
        volume[random(shape, "u1", 1) < 100] = volume[tuple(slice(n // 2) for n in shape)] = nodata
    return volume


def check_pyramid(run, shape, factors, method, dtype, nodata, result):
    volume, totals = with_gaps(shape, method, dtype, nodata), np.cumprod(factors, axis=0)
    levels = run(npl.pyramid, volume, factors, method=method, nodata=nodata, dtype=result)
    assert len(levels) == len(factors)
    for n, level in enumerate(levels):
        source, own = (levels[n - 1], factors[n]) if method == "mode" and n else (volume, totals[n])
        expected = reference.downsample(source, own, method, nodata, result)
        assert level.dtype == (
            result or (expected if method == "sum" and dtype != "f4" else volume).dtype
        )
        if is_float(level.dtype):
            assert_close(
                level,
                expected.astype(float),
                np.nanmax(abs(expected[expected != nodata]), initial=1),
            )
        else:
            assert_equal(level, expected)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_gaps_sums_and_types(run, options):
    check_pyramid(run, (9, 11, 45), [(1, 2, 2), (3, 2, 1), (2, 5, 3)], *options)


@examples(6)
@given(cases((1, 4)), st.sampled_from(OPTIONS), st.data())
def test_any_tuned_pyramid(run_tuned, case, options, data):
    shape, first = case
    second = data.draw(strategies.each(len(shape), st.sampled_from([2, 1, 3, 40])))
    check_pyramid(run_tuned, shape, [first, second], *options)


def test_a_block_of_gaps_and_steps(run):
    volume = np.int16([-9999, 500, 500, 500, *[-9999] * 4])
    assert run(npl.downsample, volume, 4, nodata=-9999).tolist() == [500, -9999]
    for method in "mean", "max", "mode":
        levels = run(npl.pyramid, volume, 2, 2, method, nodata=-9999, then=elementwise.scale(2))
        assert [it.tolist() for it in levels] == [[1000, 1000, -9999, -9999], [1000, -9999]]


def test_steps_keep_the_digits_of_a_long_mean(run):
    volume = np.int64([2**60, 2**60 + 2, 1, 2, -(2**55) - 1, -(2**55) - 1])
    means = run(npl.downsample, volume, 2, then=elementwise.scale(2))
    assert means.tolist() == [2**61 + 2, 3, -(2**56) - 2]
    assert run(npl.downsample, np.float16([-9999] * 2), 2, nodata=-9999, dtype="f4") == -9999


def test_a_float_pyramid_neither_overflows_nor_underflows(run):
    for value in np.float32([3e38, 2e-38]):
        volume = np.full((37, 53), value)
        for nodata in None, 0:
            for level in run(npl.pyramid, volume, 2, 6, nodata=nodata):
                assert_close(level, np.full(level.shape, float(value)))


@pytest.mark.parametrize("factors", [(3, 3, 3), (8, 8, 8), (40, 1, 40)])
@pytest.mark.parametrize("nodata", [None, 5])
def test_the_mode_of_many_labels(run, monkeypatch, factors, nodata):
    monkeypatch.setattr(labels, "_LARGEST_TABLE", 64)  # so that some are counted in parts
    volume = (random((41, 9, 70), "u4") % 400).astype("u8") << 40
    volume[:, :4] >>= 46
    result = run(npl.downsample, volume, factors, "mode", nodata=nodata)
    assert_equal(result, reference.downsample(volume, factors, "mode", nodata))


def test_means_of_blocks_past_two_to_the_32_voxels(run):
    """The last step of a deep pyramid, from sums as the level before keeps them."""
    (_, level), count = Level.chain((3 << 33,), [(1 << 33,), (3,)]), 3 << 33
    sums = [(2**32 - 1) << 33, 12345 << 33, (7 << 33) + (1 << 32)]
    cascade = Shrink(2, None, False, "mean", None, None, None).cascade(np.dtype("u4"))
    digits = {"high": np.int64([n >> 32 for n in sums]), "low": np.int64([n % 2**32 for n in sums])}
    (mean,) = calls.run(
        ShrinkOnce(cascade, level, [], False), {k: run.put(v) for k, v in digits.items()}
    )
    assert run.get(mean).item() == reference.round_away(Fraction(sum(sums), count))


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("dtype", "keywords", "message"),
    [
        ("u1", {"nodata": -1}, "nodata is -1, which the volume's dtype uint8 cannot hold"),
        ("i2", {"nodata": np.nan}, "nodata is nan"),
        ("i2", {"nodata": 0.5}, "nodata is 0.5"),
        ("f4", {"nodata": 1e40}, r"nodata is 1e\+40"),
        ("i2", {"nodata": -9999, "dtype": "u2"}, "nodata is -9999, which the result's"),
        ("i2", {"nodata": -9999, "dtype": "f2"}, "nodata is -9999, which the result's"),
        ("i2", {"nodata": "0"}, "nodata must be a real number, not '0'"),
        ("i2", {"dtype": complex}, "dtype=, has dtype complex128"),
        ("?", {}, "bool, whose mean needs a dtype"),
        ("u1", {"levels": None}, "levels must be given"),
        ("u1", {"factors": [(2, 2)] * 3}, "levels is 2, but factors has 3"),
        ("u1", {"factors": [(2, 2), (2,)]}, r"factors\[1\]"),
        ("u1", {"factors": {"x": 2}}, "factors must be an integer, not {'x': 2}"),
        ("u1", {"chunks": 4}, "chunks is 4, but volume is not lazy"),
        ("u1", {"then": elementwise.bias(np.ones(4))}, r"last axes are \[2, 4\]"),
    ],
)
def test_bad_arguments_are_named(dtype, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        npl.pyramid(np.ones((8, 8), dtype), **{"factors": 2, "levels": 2} | keywords)
