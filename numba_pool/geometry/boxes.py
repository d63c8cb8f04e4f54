"""Cutting a separable operator's result into boxes, so that its partial results take little room.

Passes run from the outermost axis inward. After each, a box has its outputs along the axes that are
done, and still its inputs along the others.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from .lines import Line

Box = tuple[range, ...]

_SPANS_FOR_SPEED = 6  # in a piece of an axis. Each piece reads about one more
_SHORTEST_RUN = 256  # adjacent elements


def after_pass(lines: Sequence[Line], box: Box, axis: int) -> Box:
    later = zip(lines[axis + 1 :], box[axis + 1 :], strict=True)
    return *box[: axis + 1], *(line.inputs_of(outputs) for line, outputs in later)


def boxes(lines: Sequence[Line], passes: Sequence[int], wished: int, most: int) -> Iterator[Box]:
    """Boxes whose partial results have up to `wished` elements where that is cheap.

    They exceed `most` only if a box as large as the window does.
    """
    lengths = [line.out for line in lines]

    def partial_size() -> int:
        inputs = [
            min(line.size, ((length - 1) * line.stride + line.span) // line.spread + 1)
            for line, length in zip(lines, lengths, strict=True)
        ]
        return max((math.prod(lengths[: n + 1] + inputs[n + 1 :]) for n in passes[:-1]), default=0)

    def cut(axis: int, spans: int, budget: int) -> None:
        line, pitch = lines[axis], math.prod(later.size for later in lines[axis + 1 :])
        shortest = 1 if line.is_idle else -(-spans * line.span // line.stride)
        shortest = max(shortest, -(-_SHORTEST_RUN // pitch))
        fitting = max(lengths[axis] * budget // max(partial_size(), 1), 1)
        pieces = min(-(-line.out // fitting), max(line.out // shortest, 1))
        lengths[axis] = min(lengths[axis], -(-line.out // pieces))

    for axis in range(passes[0] + 1):
        cut(axis, _SPANS_FOR_SPEED, wished)
    for axis, line in enumerate(lines):
        if line.mode != "wrap" or axis == passes[0]:  # a piece at one end would need the other end
            cut(axis, 1, most)
    pieces = [
        _evenly(line.out, -(-line.out // length))
        for line, length in zip(lines, lengths, strict=True)
    ]
    return itertools.product(*pieces)


def _evenly(length: int, count: int) -> list[range]:
    return [range(n * length // count, (n + 1) * length // count) for n in range(count)]
