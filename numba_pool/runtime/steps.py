"""The steps that `then=` takes, and their way into a kernel's store."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import checks
from ..backends.base import Order
from ..lang import Buffer, Const
from . import fused
from .operation import Operation
from .planner import ArraySpec, Planner, scalar

_MOST_STEPS = 64


@dataclass(frozen=True, eq=False)
class Step:
    """One linked operation. Make it with a function of `numba_pool.elementwise`."""

    kind: str
    numbers: tuple[float | None, ...] = ()
    operand: Any = None
    function: Any = None

    @property
    def name(self) -> str:
        return f"the operand of then={self.kind}()"

    def key(self) -> Any:
        """Equal for steps that do the same, given the same operand."""
        code = self.function and fused.Apply(self.function, np.dtype("f8")).code
        return self.kind, repr(self.numbers), code

    def check(self, operand: ArraySpec, operation: Operation) -> None:
        checks.dtype(self.name, operand.dtype, checks.ORDERED, "a linked step")
        result = operation.results[0].shape
        wanted: tuple[int, ...]
        if self.kind == "bias":
            wanted = (operation.shape[operation.channel_axis],)
            reason = f"the result has {wanted[0]} channels"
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
    return steps


def link(planner: Planner, operation: Operation, steps: tuple[Step, ...], first_slot: int) -> None:
    """Attach steps to the planner's results. Their operands start at the given slot."""
    for n in range(operation.linked_results if steps else 0):
        result, shape, slot = planner.results[n], operation.results[n].shape, first_slot
        forms = []
        for step in steps:
            operand = None if step.operand is None else planner.buffer(slot)
            slot += operand is not None
            if step.kind == "bias":
                forms.append(_bias(operand, shape, operation, planner.order))
            else:
                forms.append(_in_kernel(step, result, operand))
        if operation.packing:
            forms.append(operation.packing.last_step())
        planner.results[n] = replace(result, then=tuple(forms))


def _in_kernel(step: Step, result: Buffer, operand: Any) -> Any:
    numbers = [None if number is None else scalar(number, result) for number in step.numbers]
    if step.kind == "apply":
        return fused.Apply(step.function, result.format.real)
    if step.kind in ("add", "multiply"):
        return fused.WithArray(operator.add if step.kind == "add" else operator.mul, operand)
    return fused.Scale(*numbers) if step.kind == "scale" else fused.Clamp(*numbers)


def _bias(values: Any, shape: tuple[int, ...], operation: Operation, order: Order) -> Any:
    if operation.packing:
        return operation.packing.bias(values)
    faster = order[order.index(operation.channel_axis % len(shape)) + 1 :]
    if faster:
        return fused.Bias(values, values.size, math.prod(shape[axis] for axis in faster))
    return fused.Bias(values, Const(values.size) if values.size < 16 else values.size, Const(1))
