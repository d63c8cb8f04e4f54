"""From a call on a Dask array to a graph with one task for each block of the result."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from ..checks import ArrayLike
from ..ops.avg_pool import AvgPool
from ..ops.custom import CustomPool
from ..ops.filters import Filter
from ..ops.lp_pool import L2Pool, LpPool
from ..ops.lrn import Lrn
from ..ops.max_pool import MaxPool
from ..ops.volumes import Shrink
from ..runtime.calls import Inputs, checked_call, with_operands
from ..runtime.operation import Operation, Operator
from ..runtime.steps import Step
from .filters import filtered
from .pieces import Piece, cuts, edges_of, pieces
from .tasks import Call, Task, check_held, usual_bytes
from .volumes import shrunk
from .whole_images import in_stages

_FORWARD = MaxPool, AvgPool, L2Pool, LpPool, CustomPool, Lrn, Shrink, Filter


def lazily(
    operator: Operator, inputs: Inputs, out: ArrayLike, steps: tuple[Step, ...]
) -> ArrayLike:
    if not isinstance(operator, _FORWARD):
        raise TypeError(
            f"{' or '.join(inputs)} is a Dask array, which only forward pooling, "
            "local_response_norm, downsample, pyramid and the filters take"
        )
    arrays = {name: _checked(name, thing) for name, thing in with_operands(inputs, steps).items()}
    whole = replace(operator, chunks=None) if isinstance(operator, Shrink) else operator
    operation = checked_call(whole, arrays, steps).operation
    if out is not None:
        raise TypeError(
            f"{operation.out_name} cannot be used with a Dask array: "
            "write the result with dask.array.store"
        )
    x, *operands = arrays.values()
    if isinstance(operator, Filter):
        return filtered(copy.deepcopy(operator), x, operation.results[0].dtype)
    bare = tuple(step if step.operand is None else replace(step, operand=...) for step in steps)
    token = dask.base.tokenize(operator.key(), [step.key() for step in steps], x, operands)
    if isinstance(operator, Shrink):
        levels = shrunk(operator, x, bare, operands, token)
        return levels if operator.is_pyramid else levels[0]
    call = Call(copy.deepcopy(operator), bare, x.shape)
    grid = [pieces(chunks, operation.windows.get(n)) for n, chunks in enumerate(x.chunks)]
    held = x.itemsize * math.prod(max(len(piece.inputs) for piece in axis) for axis in grid)
    usual = usual_bytes(x)
    if held > usual:
        staged = in_stages(call, x, tuple(operation.windows), operation.results[0].dtype)
        if staged is not None:
            return staged
    check_held(held, x, next(iter(inputs)))
    name, edges = f"numba_pool-{token}", [edges_of(array.chunks) for array in arrays.values()]
    tasks: dict[Any, Any] = {
        (name, *index): _task(call, operation, block, [x, *operands], edges)
        for index, block in zip(_indices(grid), itertools.product(*grid), strict=True)
    }
    graph = HighLevelGraph.from_collections(name, tasks, [x, *operands])
    results = [_result(graph, name, n, operation, grid, x) for n in range(len(operation.results))]
    return operation.finish(results) if operation.finish else results[0]


def _indices(grid: list[list[Piece]]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*(range(len(axis)) for axis in grid))


def _checked(name: str, thing: ArrayLike) -> ArrayLike:
    array = da.asanyarray(thing)
    if isinstance(array._meta, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be lost: use filled() first")
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            f"{name} has unknown chunk sizes, {array.shape}: call compute_chunk_sizes() first"
        )
    return array


def _task(
    call: Call,
    operation: Operation,
    block: Sequence[Piece],
    arrays: Sequence[da.Array],
    edges: Sequence[list[list[int]]],
) -> tuple[object, ...]:
    computed = [call.computed(piece) for piece in block]
    wanted = [[piece.inputs for piece in block]]
    for step in call.steps:
        if step.operand is not None:
            wanted.append([computed[operation.channel_axis]] if step.kind == "bias" else computed)
    keys, slices = [], []
    for array, own_edges, box in zip(arrays, edges, wanted, strict=True):
        found = list(map(cuts, own_edges, box))
        keys.append(
            list(itertools.product([array.name], *([n for n, _ in axis] for axis in found)))
        )
        slices.append([[cut for _, cut in axis] for axis in found])
    return Task(call, block, slices), *keys


def _result(
    graph: HighLevelGraph,
    source: str,
    n: int,
    operation: Operation,
    grid: list[list[Piece]],
    x: da.Array,
) -> da.Array:
    chunks = [[len(piece.outputs) for piece in axis] for axis in grid]
    name, dtype = f"{source}{n}", operation.results[n].dtype
    layer: dict[Any, Any] = {(name, *b): (getitem, (source, *b), n) for b in _indices(grid)}
    graph = HighLevelGraph({**graph.layers, name: layer}, {**graph.dependencies, name: {source}})
    return da.Array(graph, name, tuple(map(tuple, chunks)), meta=x._meta.astype(dtype))
