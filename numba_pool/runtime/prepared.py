"""An operator whose arguments are checked. It finds or makes a plan for the arrays it gets."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from .. import checks
from ..backends import wrap
from ..backends.base import Array, Device, Event, Shape
from ..backends.settings import settings
from ..checks import ArrayLike
from .copying import copied
from .operation import Operation, stored
from .planner import ArraySpec
from .plans import Plan
from .steps import Step
from .untraced import untraced

Kept = TypeVar("Kept")

_MOST_REMEMBERED = 4096


class Prepared:
    """An operator with its arguments checked. Call it with arrays, as often as you like."""

    def __init__(
        self, operation: Operation, specs: dict[str, ArraySpec], steps: tuple[Step, ...]
    ) -> None:
        self.operation, self._specs, self.steps = operation, specs, steps
        self._plans: dict[Hashable, Plan] = {}

    @property
    def output_shape(self) -> Shape:
        """That of the first result."""
        return self.operation.shape

    @property
    def output_dtype(self) -> np.dtype:
        """That of the first result."""
        return self.operation.results[0].dtype

    @untraced
    def __call__(self, *inputs: ArrayLike, out: ArrayLike = None) -> ArrayLike:
        """Run on the inputs' device. On a GPU or a SYCL queue, return without waiting."""
        return self.run(self.arrays(inputs), out, self.steps, False)

    @untraced
    def submit(self, *inputs: ArrayLike, out: ArrayLike = None) -> tuple[ArrayLike, Event]:
        """Like a call, but also return an event for its completion."""
        arrays = self.arrays(inputs)
        return self.run(arrays, out, self.steps, False), arrays[0].device.mark(arrays[0].queue)

    def arrays(self, inputs: Sequence[ArrayLike]) -> list[Array]:
        operands = [step.operand for step in self.steps if step.operand is not None]
        if len(inputs) + len(operands) != len(self._specs):
            wanted = list(self._specs)[: len(self._specs) - len(operands)]
            raise TypeError(f"the operator takes {', '.join(wanted)}, but got {len(inputs)} arrays")
        arrays = []
        for thing, (name, spec) in zip((*inputs, *operands), self._specs.items(), strict=True):
            arrays.append(wrap(stored(thing), name))
            checks.matches(name, arrays[-1], spec, "the prepared one")
        return arrays

    def run(
        self, given: list[Array], out: ArrayLike, steps: tuple[Step, ...], eagerly: bool
    ) -> ArrayLike:
        first = given[0]
        outs = () if out is None else self._outs(out, given)
        for array, name in zip(given[1:], list(self._specs)[1:], strict=True) if given[1:] else ():
            check_same_place(name, array, next(iter(self._specs)), first.device, first.queue)
        if first.device.compiler is None:
            results = self._run_on_host(given, outs, steps)
        else:
            results = self.plan_for(given, outs, steps).run(given, outs, eagerly)
        if outs:  # the caller's own objects, subclasses included
            results[: len(outs)] = map(stored, out if isinstance(out, (tuple, list)) else [out])
        finish = self.operation.finish
        return finish(results) if finish else results[0]

    def plan_for(self, given: list[Array], outs: Sequence[Array], steps: tuple[Step, ...]) -> Plan:
        arrangement = [(a.strides, a.address & 15, a.dtype) for a in (*given, *outs)]
        key = given[0].device, settings.lanes, settings.specialize, *arrangement
        plan = self._plans.get(key)
        if plan is None:
            plan = remember(self._plans, key, Plan(self.operation, steps, given, outs))
        return plan

    def _outs(self, out: ArrayLike, given: list[Array]) -> list[Array]:
        results, name = self.operation.results, self.operation.out_name
        outs: list[Array] = []
        is_several = isinstance(out, (tuple, list)) and 1 < len(out) == len(results)
        for thing, spec in zip(out if is_several else [out], results, strict=False):
            array = wrap(thing := stored(thing), name)
            if array.native is not thing and not isinstance(thing, np.ndarray):
                raise TypeError(f"{name} must be an array, not {checks.show(thing)}")
            checks.matches(name, array, spec, "the result")
            check_same_place(name, array, next(iter(self._specs)), given[0].device, given[0].queue)
            if not array.is_writable or array.overlaps_itself():
                raise ValueError(
                    f"{name} must be writable, but is read-only or broadcast "
                    f"(strides {array.strides})"
                )
            if self.operation.works_in_place:
                given[:] = [copied(it, None) if array.overlaps(it) else it for it in given]
            for other, other_name in zip(
                (*given, *outs), (*self._specs, *[name] * len(outs)), strict=True
            ):
                if array.overlaps(other):
                    raise ValueError(f"{name} overlaps {other_name} in memory")
            outs.append(array)
        return outs

    def _run_on_host(
        self, given: list[Array], outs: Sequence[ArrayLike], steps: tuple[Step, ...]
    ) -> list[ArrayLike]:
        if not _warned:
            _warned.append(True)
            warnings.warn(
                "no SYCL compiler is installed, so USM arrays are computed on the CPU back end; "
                "`python -m numba_pool` says how to get one", RuntimeWarning, stacklevel=6,
            )  # fmt: skip
        hosts = [wrap(array.download(), "x") for array in given]
        results = self.plan_for(hosts, (), steps).run(hosts, (), True)
        targets: list[ArrayLike] = [
            *outs,
            *(given[0].new(r.shape, r.dtype, None) for r in results[len(outs) :]),
        ]
        for target, result in zip(targets, results, strict=True):
            target.assign(result)
        return [target.native for target in targets]


_warned: list[bool] = []


def check_same_place(name: str, array: Array, other: str, device: Device, queue: object) -> None:
    if array.device is not device:
        raise ValueError(f"{name} is on {array.device}, but {other} is on {device}")
    if device.backend == "sycl" and array.queue != queue:
        raise ValueError(f"{name} is on the queue {array.queue}, but {other} is on {queue}")


def remember(table: dict[Hashable, Kept], key: Hashable, value: Kept) -> Kept:
    if len(table) >= _MOST_REMEMBERED:
        table.clear()
    table[key] = value
    return value
