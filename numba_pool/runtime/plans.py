"""A plan: the compiled launches of one operation, for one device and one arrangement of arrays."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from ..backends import cache
from ..backends.base import Array, Order
from ..backends.cpu.float_mode import default_float_mode
from ..backends.settings import settings
from ..checks import ArrayLike
from .copying import copy_into, is_usable, usable
from .operation import Operation
from .planner import ArraySpec, Planner, Tuning
from .steps import Step, link


class Plan:
    """`given` are the inputs and the linked operands. `outs` are the caller's own results."""

    @default_float_mode()
    def __init__(
        self,
        operation: Operation,
        steps: tuple[Step, ...],
        given: Sequence[Array],
        outs: Sequence[Array],
        tuning: Tuning | None = None,
    ) -> None:
        self.device, self.operation = given[0].device, operation
        self.order = _cheapest_order(operation, [*given, *outs])
        self.is_usable = [is_usable(a, self._order_for(a)) for a in (*given, *outs)]
        kept = [a for a, is_ok in zip((*given, *outs), self.is_usable, strict=True) if is_ok]
        self.is_aligned = all(array.address % 16 == 0 for array in kept)
        self.specs = [ArraySpec(array.shape, array.dtype) for array in given]
        planner = self._planned(steps, tuning or Tuning(settings.lanes))
        self.size_class = _name_of(planner)
        if tuning is None and settings.lanes is None and (kept_tuning := _recall(self.size_class)):
            planner = self._planned(steps, kept_tuning)
        self.tuning, self.choices, self.launches = planner.tuning, planner.choices, planner.bind()
        c_order = self.order == tuple(range(len(self.order)))
        self.allocations = [
            (spec.shape, spec.dtype, None if c_order else self._order_for(spec))
            for spec in operation.results
        ]
        self.scratch = planner.specs[len(given) + len(operation.results) :]
        self.needs_copies = not all(self.is_usable)

    def _order_for(self, array: Array | ArraySpec) -> Order:
        rank = len(array.shape)
        return self.order if rank == len(self.order) else tuple(range(rank))

    def _planned(self, steps: tuple[Step, ...], tuning: Tuning) -> Planner:
        specs = [*self.specs, *self.operation.results]
        planner = Planner(
            self.device, specs, self.order, self.is_aligned, tuning, settings.specialize
        )
        inputs = len(self.specs) - sum(step.operand is not None for step in steps)
        planner.inputs = [planner.buffer(slot) for slot in range(inputs)]
        planner.results = [planner.buffer(slot) for slot in range(len(self.specs), len(specs))]
        link(planner, self.operation, steps, inputs)
        if planner.results[0].size:
            self.operation.schedule(planner)
        return planner

    def run(self, given: list[Array], outs: Sequence[Array], eagerly: bool) -> list[ArrayLike]:
        """Returns the results, as the caller's kind of array."""
        first, targets = given[0], outs
        if self.needs_copies:
            given = [usable(array, self._order_for(array)) for array in given]
            targets = [
                out if is_ok else out.new(*allocation)
                for out, is_ok, allocation in zip(
                    outs, self.is_usable[len(given) :], self.allocations, strict=False
                )
            ]
        if self.operation.check:
            self.operation.check(given)
        fresh = [first.new(*allocation) for allocation in self.allocations[len(outs) :]]
        scratch = [first.scratch(spec.shape, spec.dtype) for spec in self.scratch]
        self.device.run(self.launches, [*given, *targets, *fresh, *scratch], eagerly)
        for out, target in zip(outs, targets, strict=True):
            if target is not out:
                copy_into(out, target)
                self.device.order(out.queue, first.queue)
            out.mark_written()
        return [array.result() for array in (*outs, *fresh)]


def _cheapest_order(operation: Operation, arrays: Sequence[Array]) -> Order:
    """The memory order in which the fewest bytes need copying."""
    first = arrays[0]
    axes = tuple(range(len(first.shape)))
    by_stride = tuple(sorted(axes, key=lambda axis: -abs(first.strides[axis])))
    orders = operation.orders or (axes, axes[::-1], by_stride)

    def copied(order: Order) -> int:
        return sum(a.nbytes for a in arrays if len(a.shape) == len(order) and not a.is_dense(order))

    return min(orders, key=copied)


def _name_of(planner: Planner) -> str:
    """Names the kernels that an operation uses by default, and so its size class."""
    signatures = dict.fromkeys(request.signature for request in planner.requests)
    return cache.entry_name(
        "tuning", planner.device.identity, *(s.description() for s in signatures)
    )


def _recall(size_class: str) -> Tuning | None:
    if size_class not in _tunings:
        with suppress(TypeError, ValueError):  # no entry, or one of another release
            return Tuning(**json.loads(cache.read(size_class) or b""))
    return _tunings.get(size_class)


def keep_tuning(size_class: str, tuning: Tuning) -> None:
    _tunings[size_class] = tuning
    cache.write(size_class, json.dumps(vars(tuning)).encode())


_tunings: dict[str, Tuning] = {}
