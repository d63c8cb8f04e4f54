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
def geometries(draw, channels=channels, possible=True, widest=6):
    """A shape, and the keywords of a pooling call."""
    shape = draw(shapes(channels))
    rank = len(shape) - 2
    window = tuple(draw(st.integers(1, min(n + 2, widest))) for n in shape[1:-1])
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

modes = st.sampled_from(["reflect", "constant", "nearest", "mirror", "wrap"])


@st.composite
def filterings(draw, modes=modes):
    """A shape, and the keywords of a filter. Windows may be several times as long as their axes."""
    rank = draw(st.sampled_from([2, 1, 3, 2, 4, 5]))
    longest = [700, 140, 24, 9, 6][rank - 1]
    shape = draw(each(rank, st.integers(1, longest) | st.integers(longest // 2, longest)))
    size = draw(each(rank, st.integers(1, 5) | st.integers(1, longest // 3)))
    origin = draw(st.tuples(*(st.integers(-(n // 2), (n - 1) // 2) for n in size)))
    mode = draw(modes.map(lambda it: (it,) * rank) | each(rank, modes))
    origin = draw(st.sampled_from([origin, (0,) * rank]))
    return shape, {"size": size, "mode": mode, "cval": draw(st.integers(0, 99)), "origin": origin}
