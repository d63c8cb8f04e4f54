"""The steps that `then=` takes, and their way into a kernel's store."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import checks
from ..backends.base import Order
from ..kernels.tuned.exact import Exact
from ..lang.embedded import snapshot_of_step
from ..lang.machine import Buffer, Const
from ..lang.meaning.snapshots import Snapshot
from . import fused
from .operation import Operation
from .planner import ArraySpec, Planner

_MOST_STEPS = 64


@dataclass(frozen=True, eq=False)
class Step:
    """One linked operation. Make it with a function of `numba_pool.elementwise`."""

    kind: str
    numbers: tuple[float | None, ...] = ()
    operand: Any = None
    function: Any = None  # once a call has taken the step, a `Snapshot` of it

    @property
    def name(self) -> str:
        return f"the operand of then={self.kind}()"

    def key(self) -> Any:
        """Equal for steps that do the same, given the same operand."""
        return self.kind, repr(self.numbers), self.function and self.function.key

    def check(self, operand: ArraySpec, operation: Operation) -> None:
        checks.dtype(self.name, operand.dtype, checks.ORDERED, "a linked step")
        result = operation.results[0].shape
        wanted: tuple[int, ...]
        if self.kind == "bias":
            wanted = (operation.shape[operation.channel_axis],)
            reason = f"the result has {wanted[0]} channels"
            lengths = {spec.shape[-1] for spec in operation.results[: operation.linked_results]}
            if len(lengths) > 1:
                raise ValueError(
                    f"then=bias() cannot match levels whose last axes are {sorted(lengths)}"
                )
        else:
            wanted, reason = result, f"the result has shape {operation.shape}"
            if operation.linked_results > 1:
                raise ValueError(
                    f"then={self.kind}() cannot match several levels of different shapes"
                )
        if operand.shape != wanted:
            raise ValueError(f"{self.name} has shape {operand.shape}, but {reason}")


Steps = Step | Sequence[Step] | None


def steps_of(then: Any) -> tuple[Step, ...]:
    steps = tuple(then) if isinstance(then, (list, tuple)) else (then,)
    if not all(isinstance(step, Step) for step in steps) or len(steps) > _MOST_STEPS:
        raise TypeError(
            f"then must be a step of numba_pool.elementwise, or a list of up to {_MOST_STEPS}, "
            f"not {checks.show(then)}"
        )
    return tuple(step if step.kind != "apply" else _as_it_is_now(step) for step in steps)


def _as_it_is_now(step: Step) -> Step:
    is_taken = isinstance(step.function, Snapshot)
    return step if is_taken else Step(step.kind, function=snapshot_of_step(step.function))


def link(planner: Planner, operation: Operation, steps: tuple[Step, ...], first_slot: int) -> None:
    """Attach steps to the planner's results. Their operands start at the given slot."""
    slots = itertools.count(first_slot)
    operands = [None if step.operand is None else planner.buffer(next(slots)) for step in steps]
    used = operation.packing.used_lanes() if operation.packing else None
    for n in range(operation.linked_results if steps else 0):
        result, shape = planner.results[n], operation.results[n].shape
        is_exact = _needs_exactness(result, list(filter(None, operands)), steps)
        forms: list[fused.Clamp | fused.Combine | fused.Apply] = []
        for step, operand in zip(steps, operands, strict=True):
            if operand is None:
                forms.append(_without_operand(step, result.format.real, is_exact))
            elif step.kind == "bias":
                forms.append(fused.Combine(False, _bias(operand, shape, operation, planner.order)))
            else:
                forms.append(fused.Combine(step.kind == "multiply", fused.Matching(operand)))
        planner.results[n] = replace(result, then=fused.Chain(tuple(forms), is_exact, used))


def _without_operand(
    step: Step, real: np.dtype, is_exact: bool
) -> fused.Clamp | fused.Combine | fused.Apply:
    if step.kind == "apply":
        return fused.Apply(step.function)
    first, *others = (
        None if n is None else Exact.argument(n, real, is_exact) for n in step.numbers
    )
    if others:
        return fused.Clamp(first, *others)
    assert first
    return fused.Combine(True, first)


def _needs_exactness(result: Buffer, operands: Sequence[Buffer], steps: Sequence[Step]) -> bool:
    """In float64, an integer that has outgrown 53 bits cannot come back to 32 by narrower steps."""
    if result.format.is_float:
        return False
    is_long = any(
        not b.format.is_float and b.format.storage.itemsize == 8 for b in (result, *operands)
    )
    return (
        is_long or result.format.real != np.float64 or any(step.kind == "apply" for step in steps)
    )


def _bias(
    values: Buffer, shape: tuple[int, ...], operation: Operation, order: Order
) -> fused.Operand:
    if operation.packing:
        return operation.packing.bias(values)
    faster = order[order.index(operation.channel_axis % len(shape)) + 1 :]
    if faster:
        return fused.Bias(values, values.size, math.prod(shape[axis] for axis in faster))
    return fused.Bias(values, Const(values.size) if values.size < 16 else values.size, Const(1))
