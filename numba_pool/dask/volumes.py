"""Pyramids of Dask arrays, level by level, so that a task holds a few chunks at any depth.

A task shrinks about one chunk's worth of the level before. It gives a piece of the result, and
exact partial results for the next level. Pieces are then joined into chunks of the wanted shape.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
from dask.highlevelgraph import HighLevelGraph

from .. import checks
from ..checks import ArrayLike, Shape
from ..geometry.levels import Level
from ..ops.volumes import Shrink, ShrinkOnce
from ..runtime.calls import run
from ..runtime.devices import options
from ..runtime.steps import Step
from .pieces import cuts, edges_of, ranges
from .tasks import Cuts, assembled, check_held

Box = Sequence[range]

_FEW_CHUNKS = 8  # beyond which a level is reached in several steps
_LARGEST_PRIME = 1 << 10  # that is looked for in a factor


@dataclass(frozen=True)
class _Blocks:
    """The tasks of a name, and where their blocks lie."""

    name: str
    edges: list[list[int]]

    @classmethod
    def of(cls, array: da.Array) -> _Blocks:
        return cls(array.name, edges_of(array.chunks))

    def holding(self, box: Box) -> tuple[list[tuple[object, ...]], Cuts]:
        found = list(map(cuts, self.edges, box))
        keys = itertools.product([self.name], *([n for n, _ in axis] for axis in found))
        return list(keys), [[cut for _, cut in axis] for axis in found]


@dataclass(frozen=True)
class _Shrinking:
    operator: ShrinkOnce
    parts: Sequence[int] | None  # of each earlier task's results. None for the source's chunks
    steps: Sequence[Step]
    cuts: Sequence[Cuts]  # for the input, and then for each step's operand

    def __call__(self, earlier: Sequence[Any], *others: Sequence[ArrayLike]) -> list[ArrayLike]:
        parts = [earlier] if self.parts is None else [[it[n] for it in earlier] for n in self.parts]
        inputs = {f"volume{n or ''}": assembled(it, self.cuts[0]) for n, it in enumerate(parts)}
        operands = map(assembled, others, self.cuts[1:])
        steps = [s if s.operand is None else replace(s, operand=next(operands)) for s in self.steps]
        with options(threads=1):  # Dask already runs a task on each core
            return list(run(self.operator, inputs, then=steps))


@dataclass(frozen=True)
class _Joining:
    cuts: Cuts

    def __call__(self, pieces: Sequence[Sequence[ArrayLike]]) -> ArrayLike:
        return assembled([results[0] for results in pieces], self.cuts)


def shrunk(
    operator: Shrink, x: da.Array, steps: Sequence[Step], operands: Sequence[da.Array], token: str
) -> list[da.Array]:
    cascade, chunk = operator.cascade(x.dtype), tuple(max(int(n), 1) for n in x.chunksize)
    each = [
        _in_steps(factors, chunk) if cascade.method != "mode" else [factors]
        for factors in operator.factors_of_levels(x.ndim)
    ]
    levels = list(Level.chain(x.shape, [factors for own in each for factors in own]))
    is_wanted = [n == len(own) for own in each for n in range(1, len(own) + 1)]
    graph = HighLevelGraph.merge(*(array.dask for array in (x, *operands)))
    earlier, parts, results = _Blocks.of(x), None, []
    for n, level in enumerate(levels):
        is_kept = level is not levels[-1] and not cascade.keeps_its_result(level, bool(steps))
        once = ShrinkOnce(cascade, level, cascade.kept(level) if is_kept else [], n == 0)
        lengths = [
            max(size // factor, 1) for size, factor in zip(chunk, level.factors, strict=True)
        ]
        grid = da.core.normalize_chunks(tuple(lengths), level.shape)
        held = map(min, level.input_shape, map(math.prod, zip(lengths, level.factors, strict=True)))
        check_held(x.itemsize * math.prod(held), x, "volume")
        own = _Blocks(f"numba_pool-level{n}-{token}", edges_of(grid))
        linked = (steps, list(map(_Blocks.of, operands))) if is_wanted[n] else ((), [])
        tasks = {
            (own.name, *index): _task(once, box, earlier, parts, *linked)
            for index, box in _boxes(grid)
        }
        graph = _with_layer(graph, own.name, tasks, [earlier, *linked[1]])
        if is_wanted[n]:
            chunks = _chunks(operator.chunks, chunk, level.shape, cascade.result)
            results.append(_joined(graph, own, chunks, x._meta.astype(cascade.result)))
        earlier, parts = own, range(1, len(once.kept) + 1) or range(1)
    return results


def _in_steps(factors: Shape, chunk: Shape) -> list[Shape]:
    """Factors whose product is the given ones, and whose blocks span few chunks where they can."""
    if math.prod(-(-f // n) for f, n in zip(factors, chunk, strict=True)) <= _FEW_CHUNKS:
        return [factors]
    first = tuple(map(_first_step, factors, chunk))
    if first == factors:
        return [factors]
    rest = tuple(factor // own for factor, own in zip(factors, first, strict=True))
    return [first, *_in_steps(rest, chunk)]


def _first_step(factor: int, length: int) -> int:
    """The largest part of a factor that a chunk holds, or else its least prime."""
    if factor <= length:
        return factor
    if (shared := math.gcd(factor, length)) > 1:
        return shared
    return next((n for n in range(2, min(factor, _LARGEST_PRIME)) if factor % n == 0), factor)


def _boxes(grid: Sequence[Sequence[int]]) -> Iterator[tuple[tuple[int, ...], Box]]:
    indices = itertools.product(*(range(len(axis)) for axis in grid))
    return zip(indices, itertools.product(*map(ranges, grid)), strict=True)


def _task(
    once: ShrinkOnce,
    box: Box,
    earlier: _Blocks,
    parts: Sequence[int] | None,
    steps: Sequence[Step],
    operands: Sequence[_Blocks],
) -> tuple[object, ...]:
    def covered(shape: Shape, factors: Shape) -> list[range]:
        along = zip(box, factors, shape, strict=True)
        return [range(part.start * f, min(part.stop * f, size)) for part, f, size in along]

    level = once.level
    source = tuple(map(len, covered(level.source, level.totals)))
    wanted = [
        box[-1:] if step.kind == "bias" else box for step in steps if step.operand is not None
    ]
    needs = zip(
        [earlier, *operands], [covered(level.input_shape, level.factors), *wanted], strict=True
    )
    keys, slices = zip(*(blocks.holding(part) for blocks, part in needs), strict=True)
    operator = replace(once, level=replace(level, source=source))
    return _Shrinking(operator, parts, steps, slices), *keys


def _chunks(given: object, chunk: Shape, shape: Shape, dtype: object) -> tuple[Shape, ...]:
    wanted = tuple(given) if checks.is_sequence(given) else chunk if given is None else given
    try:
        chunks = da.core.normalize_chunks(wanted, shape, dtype=dtype)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(
            f"chunks is {checks.show(given)}, which does not suit the shape {shape}: {error}"
        ) from None
    if any(min(lengths) < 0 or sum(lengths) != n for lengths, n in zip(chunks, shape, strict=True)):
        raise ValueError(f"chunks must be positive lengths or -1, not {checks.show(given)}")
    return tuple(chunks)


def _joined(
    graph: HighLevelGraph, pieces: _Blocks, chunks: tuple[Shape, ...], meta: ArrayLike
) -> da.Array:
    name, tasks = pieces.name.replace("level", "result"), {}
    for index, box in _boxes(chunks):
        keys, slices = pieces.holding(box)
        tasks[(name, *index)] = _Joining(slices), keys
    return da.Array(_with_layer(graph, name, tasks, [pieces]), name, chunks, meta=meta)


def _with_layer(
    graph: HighLevelGraph, name: str, tasks: dict[Any, Any], needs: Sequence[_Blocks]
) -> HighLevelGraph:
    dependencies = {**graph.dependencies, name: {blocks.name for blocks in needs}}
    return HighLevelGraph({**graph.layers, name: tasks}, dependencies)
