"""Channel-sliced tensors."""

import math

import numpy as np
import pytest
import reference
import strategies
from hypothesis import given
from hypothesis import strategies as st
from support import assert_equal, examples, random

import numba_pool as npl
from numba_pool import elementwise


@examples(40)
@given(strategies.each(4, st.sampled_from([1, 2, 3, 4, 5, 8, 12])), st.permutations(range(4)))
def test_any_reshape(run_each, shape, order):
    x, new = random(shape), tuple(shape[axis] for axis in order)
    with run_each.options():
        sliced = npl.to_sliced(run_each.put(x))
        reshaped = npl.reshape(sliced, (-1, *new[1:]))
        dense = npl.from_sliced(reshaped)
    assert (sliced.shape, reshaped.shape) == (shape, new)
    assert_equal(run_each.get(sliced.data), reference.sliced(x))
    assert_equal(run_each.get(reshaped.data), reference.sliced(x.reshape(new)))
    assert_equal(run_each.get(dense), x.reshape(new))


@pytest.mark.parametrize("dtype", ["f2", "u1", "i8"])
def test_other_dtypes(run, dtype):
    x = random((2, 3, 4, 8), dtype)
    reshaped = npl.reshape(npl.to_sliced(run.put(x)), (1, 8, 2, 12))
    assert_equal(run.get(reshaped.data), reference.sliced(x.reshape(1, 8, 2, 12)))


def test_linked_steps_leave_unused_lanes_zero(run):
    x, bias, other = random((2, 3, 5, 4)), random(6), random((1, 4, 5, 6))
    steps = [
        elementwise.bias(run.put(bias)),
        elementwise.add(run.put(other)),
        elementwise.clamp(0.5, 2),
    ]
    reshaped = npl.reshape(npl.to_sliced(run.put(x)), other.shape, then=steps)
    expected = np.clip(x.reshape(other.shape) + bias + other, 0.5, 2)
    assert_equal(run.get(reshaped.data), reference.sliced(expected))
    dense = npl.from_sliced(reshaped, then=elementwise.bias(run.put(bias)))
    assert_equal(run.get(dense), expected + bias)


def test_out_takes_a_sliced_tensor(run):
    x = random((2, 3, 5, 6))
    out = npl.SlicedTensor(run.put(np.ones((2, 3, 5, 2, 4), "f4")), x.shape)
    npl.to_sliced(run.put(x), out=out)
    assert_equal(run.get(out.data), reference.sliced(x))


@pytest.mark.parametrize("shape", [(1, 2, 3, 5), (-1, 7, 1, 1), (-1, -1, 2, 2)])
def test_another_element_count_is_refused(shape):
    sliced = npl.to_sliced(np.zeros((1, 2, 3, 4), "f4"))
    with pytest.raises(ValueError, match=f"{math.prod(sliced.shape)} elements"):
        npl.reshape(sliced, shape)
