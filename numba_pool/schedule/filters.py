"""A filter's launches: a pool and then its borders, separable passes, or a footprint."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..geometry.lines import Line
from ..geometry.pooled import Geometry
from ..kernels.tuned import conversions, filters, max_pool
from ..kernels.tuned.integer_means import LOW_BITS
from ..lang.machine import Buffer, Format
from ..runtime.planner import Planner, scalar
from . import footprints, stages, variants
from .methods import Counting, Extreme, IntegerMean, Mean, mean_of
from .passes import passes
from .tile_shapes import Ladder

Outside = float | None  # the value past the array's ends, if some axis has a constant one


def schedule(
    planner: Planner, geometry: Geometry, method: str, footprint: np.ndarray | None, cval: Outside
) -> None:
    (x,), (y,) = planner.inputs, planner.results
    work = _working_format(planner, x.format, y.format, cval)
    x = filters.read_as(x, work)
    if y.format.name != work.name:
        y = replace(y, then=conversions.rounded if method == "mean" else conversions.truncated)
    reduction: stages.Method
    if method != "mean":
        reduction = Extreme(max_pool.max_pool if method == "max" else max_pool.min_pool, work)
    elif work.is_float:
        reduction = Mean(Counting(override=geometry.taps))
    elif work.storage.itemsize < 8:
        reduction = IntegerMean(Counting(override=geometry.taps), work)
    else:
        return _long_mean(planner, geometry, x, y, cval)
    if footprint is None:
        return _over_boxes(planner, geometry, reduction, x, y, cval)
    planner.choices.append("footprint")
    for stage in footprints.stages(planner, geometry, footprint, _within(x, cval), y):
        reduction.launch(planner, geometry, stage)


def _over_boxes(
    planner: Planner, geometry: Geometry, method: stages.Method, x: Buffer, y: Buffer, cval: Outside
) -> None:
    lines = list(map(Line.of, geometry.axes))
    padded = geometry.with_axes(*(line.padded() for line in lines))
    is_extreme = isinstance(method, Extreme)
    if is_extreme and all(line.is_idle or line.only_repeats_its_taps for line in lines):
        padded = geometry.with_axes(*(line.clipped() for line in lines))
        if planner.specializes:
            return stages.reduce_windows(planner, padded, method, x, y)
        geometry = padded
    elif _has_cheap_borders(planner, padded, x):
        pool = method if is_extreme else mean_of(x, Counting(include_pad=True))  # a known count
        stages.reduce_windows(planner, padded, pool, x, y)
        planner.choices.append("borders")
        box = np.ones([line.window for line in lines], bool)
        for stage in footprints.stages(planner, geometry, box, _within(x, cval), y, True):
            method.launch(planner, geometry, stage)
        return None
    planner.choices.append(variants.SEPARABLE.name)
    for stage in stages.separable(planner, geometry, method, x, y):
        terms = 1 if is_extreme else math.prod(line.window for line in lines[: stage.axis])
        share = terms / stage.earlier_taps if isinstance(method, Mean) else terms
        method.launch(planner, geometry, replace(stage, x=_within(stage.x, cval, share)))


def _has_cheap_borders(planner: Planner, padded: Geometry, x: Buffer) -> bool:
    if not planner.specializes or variants.SEPARABLE.applies(planner, padded, x):
        return False
    return footprints.border_reads(planner, padded, x) <= planner.profile.border_reads


def _long_mean(planner: Planner, geometry: Geometry, x: Buffer, y: Buffer, cval: Outside) -> None:
    planner.choices.append(variants.SEPARABLE.name)
    for one in passes(planner, geometry, [x], [y], [np.dtype("i8")] * 2, Ladder.ADDING):
        terms, whole = math.prod(a.window for a in geometry.axes[: one.axis]), int(cval or 0)
        parts = [whole] if one.is_first else [whole >> 32, whole & LOW_BITS]
        sources = [
            _within(source, None if cval is None else part, terms)
            for source, part in zip(one.sources, parts, strict=True)
        ]
        numbers = np.int64(geometry.taps), x.format.storage
        one.launch(planner, filters.long_mean, sources, one.results, one.lines, *numbers)


def _within(x: Buffer, cval: Outside, share: float = 1) -> Buffer:
    """An array in a sea of `cval`, or of what earlier passes would have made of that."""
    if cval is None:
        return x
    if x.format.is_float:
        outside = scalar(cval * share, x)
    else:
        outside = np.uint64(int(cval) * int(share) % (1 << 64))
    return filters.Surrounded(
        x.pointer, x.format, x.size, stored=getattr(x, "stored", None), outside=outside
    )


def _working_format(planner: Planner, x: Format, y: Format, cval: Outside) -> Format:
    """The input's own, unless that would lose digits of the result or of `cval`."""
    widest = planner.format(np.dtype("f8" if planner.device.target.has_float64 else "f4"))
    if x.is_float:
        overflows = cval is not None and float(np.finfo("f4").max) < abs(cval) < math.inf
        if overflows or y.name == "float64" or (cval and not y.is_float):
            return widest
        return planner.format(x.real) if x.is_half and cval else x
    if not cval:
        return x
    own, long = np.iinfo(x.storage), np.iinfo(np.int64)
    if math.isfinite(cval) and cval == int(cval):
        if own.min <= cval <= (1 if x.name == "bool" else own.max):
            return x
        if long.min <= cval <= long.max and x.name != "uint64":
            return planner.format(np.dtype(np.int64))
    if x.storage.itemsize > 4 and not y.is_float:
        raise ValueError(
            f"cval is {cval}, which {x.name} cannot hold: choose one that it can, or a float output"
        )
    return widest
