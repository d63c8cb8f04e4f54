"""Space-to-batch and back."""

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from support import LAYOUTS, Runner, assert_equal, examples, random

import numba_pool as npl


@st.composite
def cases(draw, channels=strategies.channels):
    shape = draw(strategies.shapes(channels))
    blocks = draw(strategies.each(draw(st.integers(1, len(shape) - 2)), st.integers(1, 4)))
    befores = [draw(st.integers(0, 5)) for _ in blocks]
    afters = [
        -(n + p) % b + b * draw(st.integers(0, 1))
        for n, p, b in zip(shape[1:], befores, blocks, strict=False)
    ]
    return shape, blocks, list(zip(befores, afters, strict=True))


def check(run, x, blocks, paddings, fill=0):
    y = run(npl.space_to_batch, x, blocks, paddings, pad_value=fill)
    expected = reference.space_to_batch(x, blocks, paddings, fill)
    assert y.shape == expected.shape and y.tobytes() == expected.tobytes()
    assert run(npl.batch_to_space, y, blocks, paddings).tobytes() == x.tobytes()


@pytest.mark.parametrize("variant", ["plain", "generic"])
@examples(30)
@given(cases(st.just(19)), strategies.layouts)
def test_any_blocks(device, variant, case, layout):
    check(Runner(device, variant, layout), random(case[0]), *case[1:], fill=7)


@examples(10)
@given(cases(), strategies.layouts, st.sampled_from(["f4", "u1", "f2", "i8"]))
def test_any_tuned_blocks(run_tuned, case, layout, dtype):
    check(run_tuned.using(layout), random(case[0], dtype), *case[1:], fill=7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_bits_of_nans_survive(run, layout):
    x = (random((2, 33, 33, 16), "u4") | 0x7F800000).view("f4")
    check(run.using(layout), x, (2, 2), [(0, 1), (0, 1)])


@pytest.mark.parametrize(("dtype", "fill"), [("?", True), ("c8", 1j), ("c16", 2 - 3j)])
def test_other_dtypes(run, dtype, fill):
    check(run, (random((2, 5, 3)) > 0).astype(dtype), (3,), [(1, 0)], fill)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize("dtype", ["U3", "S5", "M8[s]", "i2,f4"])
def test_dtypes_that_only_numpy_has(run, dtype):
    check(run, np.arange(30).reshape(2, 5, 3).astype(dtype), (3,), [(1, 0)])


@pytest.mark.parametrize("shape", [(2, 6, 8), (2, 6, 8, 3, 5)])
def test_any_number_of_trailing_axes(run, shape):
    check(run, random(shape), (3, 2), [(0, 0), (1, 1)])


def test_an_empty_axis_gives_padding_alone(run):
    assert_equal(
        run(npl.space_to_batch, random((1, 0, 3)), [2], 1, pad_value=5), np.full((2, 1, 3), 5, "f4")
    )


def test_blocks_and_paddings_may_live_on_the_device(run):
    x, blocks, paddings = random((2, 5, 6, 3)), np.array([2, 3], "i4"), np.array([[1, 0], [2, 1]])
    y = run(npl.space_to_batch, x, blocks, paddings)
    assert_equal(y, reference.space_to_batch(x, blocks, paddings))
    assert_equal(run(npl.batch_to_space, y, blocks, paddings), x)


def test_quantized_padding_is_real_zero(run):
    x = random((1, 3, 4), "u1")
    y = run(npl.space_to_batch, x, [2], [(0, 1)], quant=npl.Quantization(0.5, 9))
    assert_equal(y, reference.space_to_batch(x, [2], [(0, 1)], 9))


def test_each_is_the_others_gradient(run):
    x, u = random((2, 5, 7, 3), "f8"), random((12, 3, 3, 3), "f8", 1)
    y = run(npl.space_to_batch, x, (2, 3), [(0, 1), 1])
    v = run(npl.batch_to_space, u, (2, 3), [(0, 1), 1])
    assert np.vdot(y, u) == pytest.approx(np.vdot(x, v))


def test_a_dilated_convolution_is_a_plain_one_between_the_two(run):
    def convolve(x, weights, dilation):
        rows, cols = (n - 2 * dilation for n in x.shape[1:3])
        shifted = {(i, j): x[:, i * dilation :, j * dilation :] for i, j in np.ndindex(3, 3)}
        return sum(part[:, :rows, :cols] @ weights[tap] for tap, part in shifted.items())

    x, weights, extra = random((2, 11, 13, 3), "f8"), random((3, 3, 3, 5), "f8"), [(0, 1), (0, 2)]
    plain = convolve(run(npl.space_to_batch, x, (3, 3), extra), weights, 1)
    np.testing.assert_allclose(
        run(npl.batch_to_space, plain, (3, 3), extra), convolve(x, weights, 3)
    )
