"""Hypothesis strategies for pooling geometries."""

import reference
from hypothesis import assume
from hypothesis import strategies as st
from support import BFLOAT16, LAYOUTS

layouts = st.sampled_from(LAYOUTS)
seeds = st.integers(0, 999)
floats = st.sampled_from(["f4", "f8", "f2", BFLOAT16])
channels = st.sampled_from([19, 3, 1, 2, 4, 8, 16, 33, 64])


def each(rank, strategy):
    return st.tuples(*[strategy] * rank)


@st.composite
def shapes(draw, channels=channels, ranks=(1, 3)):
    rank = draw(st.integers(*ranks))
    spatial = *draw(each(rank - 1, st.integers(1, 9))), draw(st.integers(1, 80 // rank))
    return draw(st.integers(1, 2)), *spatial, draw(channels)


@st.composite
def geometries(draw, channels=channels, possible=True):
    """A shape, and the keywords of a pooling call."""
    shape = draw(shapes(channels))
    rank = len(shape) - 2
    window = tuple(draw(st.integers(1, min(n + 2, 6))) for n in shape[1:-1])
    pairs = st.tuples(*(each(2, st.integers(0, k - possible)) for k in window))
    geometry = {
        "window": window,
        "stride": draw(st.none() | st.just(1) | each(rank, st.integers(1, 4))),
        "padding": draw(pairs | st.sampled_from(["valid", "same", "same_lower"])),
        "dilation": draw(st.just(1) | each(rank, st.integers(1, 3))),
        "ceil_mode": draw(st.booleans()),
    }
    assume(not possible or reference.windows(shape, **geometry))
    return shape, geometry


countings = st.sampled_from([{}, {"count_include_pad": True}, {"divisor_override": 3}])
