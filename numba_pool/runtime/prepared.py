"""Running an operator. Every call goes through a `Prepared`, which plain calls look up by key."""

from __future__ import annotations

import inspect
import pickle
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import checks
from ..backends import wrap
from ..backends.base import Array, Device, Event, Shape
from ..backends.settings import settings
from .operation import ArraySpec, Operation
from .plans import Plan
from .steps import Step, steps_of

Describe = Callable[..., Operation]
"""Checks an operator's arguments: first an ArraySpec for each input, and then its options."""

_MOST_REMEMBERED = 4096

lazy_runners: dict[str, Callable[..., Any]] = {}
"""By the package that an input comes from: what adapters run in place of `run`."""


class Fresh(tuple[Any, ...]):
    """For `out`: arrays that an adapter has just made, which cannot overlap anything."""


class Prepared:
    """An operator with its arguments checked. Call it with arrays, as often as you like."""

    def __init__(
        self, operation: Operation, specs: dict[str, ArraySpec], steps: tuple[Step, ...]
    ) -> None:
        self.operation, self._specs, self.steps = operation, specs, steps
        self._plans: dict[Any, Plan] = {}

    @property
    def output_shape(self) -> Shape:
        return self.operation.sliced_shape or self.operation.results[0].shape

    @property
    def output_dtype(self) -> np.dtype:
        return self.operation.results[0].dtype

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Run on the inputs' device. On a GPU or a SYCL queue, return without waiting."""
        return self.run(self.arrays(inputs), out, self.steps, False)

    def submit(self, *inputs: Any, out: Any = None) -> tuple[Any, Event]:
        """Like a call, but also return an event for its completion."""
        arrays = self.arrays(inputs)
        return self.run(arrays, out, self.steps, False), arrays[0].device.mark(arrays[0].queue)

    def arrays(self, inputs: Sequence[Any]) -> list[Array]:
        operands = [step.operand for step in self.steps if step.operand is not None]
        if len(inputs) + len(operands) != len(self._specs):
            wanted = list(self._specs)[: len(self._specs) - len(operands)]
            raise TypeError(f"the operator takes {', '.join(wanted)}, but got {len(inputs)} arrays")
        arrays = []
        for thing, (name, spec) in zip((*inputs, *operands), self._specs.items(), strict=True):
            arrays.append(wrap(stored(thing), name))
            checks.matches(name, arrays[-1], spec, "the prepared one")
        return arrays

    def run(self, given: list[Array], out: Any, steps: tuple[Step, ...], eagerly: bool) -> Any:
        first = given[0]
        outs = () if out is None else self._outs(out, given)
        for array, name in zip(given[1:], list(self._specs)[1:], strict=True) if given[1:] else ():
            check_same_place(name, array, next(iter(self._specs)), first.device, first.queue)
        if first.device.compiler is None:
            results = self._run_on_host(given, outs, steps)
        else:
            results = self.plan(given, outs, steps).run(given, outs, eagerly)
        if outs:  # the caller's own objects, subclasses included
            results[: len(outs)] = map(stored, out if isinstance(out, (tuple, list)) else [out])
        finish = self.operation.finish
        return finish(results) if finish else results[0]

    def plan(self, given: list[Array], outs: Sequence[Array], steps: tuple[Step, ...]) -> Plan:
        arrangement = [(a.strides, a.address & 15, a.dtype) for a in (*given, *outs)]
        key = given[0].device, settings.lanes, settings.specialize, *arrangement
        plan = self._plans.get(key)
        if plan is None:
            plan = _remember(self._plans, key, Plan(self.operation, steps, given, outs))
        return plan

    def _outs(self, out: Any, given: list[Array]) -> list[Array]:
        if type(out) is Fresh:
            return [wrap(thing, "out") for thing in out]
        results, outs = self.operation.results, []  # type: Any, list[Array]
        is_several = isinstance(out, (tuple, list)) and 1 < len(out) == len(results)
        for thing, spec in zip(out if is_several else [out], results, strict=False):
            array = wrap(thing := stored(thing), "out")
            if array.native is not thing and not isinstance(thing, np.ndarray):
                raise TypeError(f"out must be an array, not {checks.show(thing)}")
            checks.matches("out", array, spec, "the result")
            check_same_place("out", array, next(iter(self._specs)), given[0].device, given[0].queue)
            if not array.is_writable or array.overlaps_itself():
                raise ValueError(
                    f"out must be writable, but is read-only or broadcast (strides {array.strides})"
                )
            for other, name in zip(
                (*given, *outs), (*self._specs, *["out"] * len(outs)), strict=True
            ):
                if array.overlaps(other):
                    raise ValueError(f"out overlaps {name} in memory")
            outs.append(array)
        return outs

    def _run_on_host(
        self, given: list[Array], outs: Sequence[Any], steps: tuple[Step, ...]
    ) -> list[Any]:
        if not _warned:
            _warned.append(True)
            warnings.warn(
                "no SYCL compiler is installed, so USM arrays are computed on the CPU back end; "
                "`python -m numba_pool` says how to get one", RuntimeWarning, stacklevel=5,
            )  # fmt: skip
        hosts = [wrap(array.download(), "x") for array in given]
        results = self.plan(hosts, (), steps).run(hosts, (), True)
        targets: list[Any] = [
            *outs,
            *(given[0].new(r.shape, r.dtype, None) for r in results[len(outs) :]),
        ]
        for target, result in zip(targets, results, strict=True):
            target.assign(result)
        return [target.native for target in targets]


class _Intercepted(NamedTuple):
    prepared: Prepared
    inputs: list[Any]


_warned: list[bool] = []
_prepared: dict[Any, Prepared] = {}


def stored(thing: Any) -> Any:
    """The array behind a sliced tensor, or else the thing itself."""
    return thing.data if hasattr(thing, "_is_sliced") else thing


def spec_of(thing: Any, name: str) -> Any:
    """Something with the shape and dtype of an array, a lazy array or an `ArraySpec`."""
    is_described = isinstance(thing, ArraySpec) or _package(thing) in lazy_runners
    return thing if is_described else wrap(thing, name)


def _package(thing: Any) -> str:
    return type(thing).__module__.partition(".")[0]


def check_same_place(name: str, array: Array, other: str, device: Device, queue: Any) -> None:
    if array.device is not device:
        raise ValueError(f"{name} is on {array.device}, but {other} is on {device}")
    if device.backend == "sycl" and array.queue != queue:
        raise ValueError(f"{name} is on the queue {array.queue}, but {other} is on {queue}")


def _remember(table: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(table) >= _MOST_REMEMBERED:
        table.clear()
    table[key] = value
    return value


def forget_plans() -> None:
    _prepared.clear()


def describe_call(
    describe: Describe, arrays: dict[str, Any], options: tuple[Any, ...], steps: tuple[Step, ...]
) -> Prepared:
    """Check a call. `arrays` have a shape and a dtype, and end with the steps' operands."""
    specs = {name: ArraySpec(array.shape, array.dtype) for name, array in arrays.items()}
    with_operand = [step for step in steps if step.operand is not None]
    inputs = list(specs.values())[: len(specs) - len(with_operand)]
    operation = describe(*inputs, *options)
    if steps:
        checks.dtype("with then=, x", operation.results[0].dtype, checks.ORDERED, "a linked step")
    for step, operand in zip(with_operand, list(specs.values())[len(inputs) :], strict=True):
        step.check(operand, operation)
    return Prepared(operation, specs, steps)


def with_operands(inputs: dict[str, Any], steps: tuple[Step, ...]) -> dict[str, Any]:
    operands = {
        f"then[{n}]": step.operand for n, step in enumerate(steps) if step.operand is not None
    }
    return inputs | {name: stored(operand) for name, operand in operands.items()}


def run(
    describe: Describe,
    inputs: dict[str, Any],
    options: tuple[Any, ...],
    out: Any = None,
    then: Any = None,
    layout: Any = "",
) -> Any:
    """Run an operator. Pass `layout` if it has one, so that a tensor cannot go without."""
    steps = () if then is None else steps_of(then)
    for thing in inputs.values():
        if type(thing) is not np.ndarray and (lazily := lazy_runners.get(_package(thing))):
            return lazily(describe, inputs, options, out, steps)
    named = with_operands(inputs, steps) if steps else inputs
    if settings.is_preparing:
        known = {name: spec_of(thing, name) for name, thing in named.items()}
        return _Intercepted(describe_call(describe, known, options, steps), list(inputs.values()))
    arrays = [wrap(thing, name) for name, thing in named.items()]
    if layout is None and arrays[0].needs_layout:
        raise TypeError(
            'layout must be given for a torch tensor: "channels_first" for torch\'s own '
            '(N, C, ...), or "channels_last"'
        )
    key = None
    # Pickling tells 2 from 2.0 and True. What it cannot take, the checks refuse or a rerun covers.
    with suppress(pickle.PicklingError, TypeError, AttributeError, RecursionError):
        key = describe, pickle.dumps(options), *[(a.shape, a.dtype) for a in arrays]
    if key and steps:
        key = *key, *[step.key() for step in steps]
    prepared = _prepared.get(key)
    if prepared is None:
        prepared = describe_call(describe, dict(zip(named, arrays, strict=True)), options, steps)
        prepared.steps = ()  # the cache must not keep the caller's arrays alive
        if key:
            _remember(_prepared, key, prepared)
    return prepared.run(arrays, out, steps, True)


def prepare(operator: Callable[..., Any], *arguments: Any, **keywords: Any) -> Prepared:
    """Check a call of an operator without running it. An `ArraySpec` may stand for any input."""
    return intercept(operator, arguments, keywords)[0]


def intercept(
    operator: Any, arguments: Any, keywords: dict[str, Any]
) -> tuple[Prepared, list[Any]]:
    """A call, prepared, and its inputs."""
    if keywords.get("out") is not None:
        raise TypeError("out belongs to each call of the prepared operator, not to prepare")
    settings.is_preparing = True
    try:
        call = operator(*arguments, **keywords) if inspect.isfunction(operator) else None
    finally:
        settings.is_preparing = False
    if not isinstance(call, _Intercepted):
        raise TypeError(f"operator must be one of numba_pool's, not {checks.show(operator)}")
    return call
