"""Channel-sliced tensors, stored as TFLite's GPU delegate stores them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from .. import checks
from ..backends.base import Shape
from ..backends.settings import settings
from ..checks import ArrayLike
from ..kernels import sliced
from ..kernels.sliced import SLICE
from ..kernels.tuned.sliced import SlicedBias, Storage, UsedLanes, restack
from ..lang.machine import Buffer, Const, Extent
from ..runtime.calls import run, spec_of
from ..runtime.operation import Operation, Operator, Packed
from ..runtime.planner import ArraySpec, Planner
from ..runtime.steps import Step, Steps, steps_of
from ..schedule import plain, variants


def _storage_shape(shape: Shape) -> Shape:
    batch, height, width, channels = shape
    return -(-channels // SLICE), height, width, batch, SLICE


def _four_axes(name: str, shape: Shape) -> Shape:
    if len(shape) != 4:
        raise ValueError(f"{name} must have the four axes (N, H, W, C), not {shape}")
    return shape


@dataclass(frozen=True, eq=False)
class SlicedTensor(Packed):
    """An (N, H, W, C) tensor whose `data` is (ceil(C / 4), H, W, N, 4). Unused lanes are zero."""

    data: ArrayLike
    shape: Shape

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", _four_axes("shape", checks.shape("shape", self.shape)))
        given, wanted = spec_of(self.data, "data").shape, _storage_shape(self.shape)
        if given != wanted:
            raise ValueError(
                f"data has shape {given}, but shape {self.shape} is stored as {wanted}"
            )

    @property
    def dtype(self) -> object:
        return self.data.dtype

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a SlicedTensor is not a dense array: use from_sliced, or its .data")


def to_sliced(x: ArrayLike, *, out: ArrayLike = None, then: Steps = None) -> ArrayLike:
    """Turn an (N, H, W, C) array into a `SlicedTensor`."""
    shape = _four_axes("x", spec_of(x, "x").shape)
    return run(Restack(None, shape), {"x": x}, out, _sliced_steps(then, shape))


def from_sliced(t: SlicedTensor, *, out: ArrayLike = None, then: Steps = None) -> ArrayLike:
    """Turn a `SlicedTensor` back into an (N, H, W, C) array."""
    return run(Restack(_checked(t).shape, None), {"t": t.data}, out, then)


def reshape(
    t: SlicedTensor, shape: Sequence[int], *, out: ArrayLike = None, then: Steps = None
) -> ArrayLike:
    """NumPy's `reshape` to another (N, H, W, C), of which one entry may be -1. It stays sliced."""
    count = math.prod(_checked(t).shape)
    given = _four_axes("shape", checks.integers("shape", shape, -1, checks.LARGEST_COUNT))
    known = math.prod(n for n in given if n != -1)
    new = tuple(count // known if n == -1 and known else n for n in given)
    if given.count(-1) > 1 or -1 in new or math.prod(new) != count:
        raise ValueError(
            f"t of shape {t.shape} has {count} elements, which cannot take shape {given}"
            + f" with {known} elements" * (-1 not in given)
        )
    return run(Restack(t.shape, new), {"t": t.data}, out, _sliced_steps(then, new))


def _checked(t: object) -> SlicedTensor:
    if not isinstance(t, SlicedTensor):
        raise TypeError(f"t must be a SlicedTensor from to_sliced, not {type(t).__name__}")
    return t


def _sliced_steps(then: Steps, shape: Shape) -> list[Step]:
    """Operands are read at the result's own places, so a dense one is sliced first."""
    steps = []
    for step in () if then is None else steps_of(then):
        if step.kind in ("add", "multiply"):
            is_sliced = isinstance(step.operand, SlicedTensor)
            given = (step.operand if is_sliced else spec_of(step.operand, step.name)).shape
            if given != shape:
                raise ValueError(f"{step.name} has shape {given}, but the result has shape {shape}")
            if not is_sliced and settings.is_preparing:
                raise TypeError(f"{step.name} must be a SlicedTensor in a prepared operator")
            step = step if is_sliced else replace(step, operand=to_sliced(step.operand))
        steps.append(step)
    return steps


def _storage(shape: Shape, is_sliced: bool) -> Storage:
    return Storage(shape[0], Extent.of(shape[1] * shape[2]), Extent.of(shape[3]), is_sliced)


@dataclass(frozen=True)
class _Slices:
    """See `Packing`."""

    shape: Shape

    def bias(self, per_channel: Buffer) -> SlicedBias:
        return SlicedBias(per_channel, math.prod(_storage_shape(self.shape)[1:]))

    def used_lanes(self) -> UsedLanes:
        return UsedLanes(self.shape[-1], math.prod(_storage_shape(self.shape)[1:]))


@dataclass
class Restack(Operator):
    """A shape of None stands for the dense side."""

    old: Shape | None
    new: Shape | None

    def describe(self, x: ArraySpec) -> Operation:
        old, new = self.old, self.new
        checks.dtype("t" if old else "x", x.dtype, checks.ORDERED, "a sliced tensor")
        source, target = old or x.shape, new or old or ()
        result = ArraySpec(_storage_shape(new) if new else target, x.dtype)

        def schedule(planner: Planner) -> None:
            if variants.runs_plainly(planner):
                sides = (source, bool(old)), (target, bool(new))
                both = [sliced.Storage(n, h * w, c, is_sliced) for (n, h, w, c), is_sliced in sides]
                return plain.launch(planner, sliced.restack, *both, as_bits=True)
            lanes = 1 if planner.is_plain else SLICE
            groups = -(-target[3] // SLICE) * SLICE // lanes if new else -(-target[3] // lanes)
            is_aligned = source[3] % SLICE == target[3] % SLICE == 0
            lengths = (target[1] * target[2], target[0]) if old and new else (target[0], groups)
            storages = _storage(source, bool(old)), _storage(target, bool(new))
            arguments = *storages, tuple(map(Extent.of, lengths)), Const(lanes)
            granule = planner.granule(lanes) if is_aligned else None
            items = math.prod(target[:3]) * groups
            planner.launch(restack, items, *planner.inputs, *planner.results, *arguments, granule)

        finish = (lambda results: SlicedTensor(results[0], new)) if new else None
        return Operation(
            (result,),
            schedule,
            [tuple(range(len(result.shape)))],
            packing=_Slices(new) if new else None,
            finish=finish,
        )
