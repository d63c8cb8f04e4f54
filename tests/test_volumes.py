"""`downsample` and `pyramid`."""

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
