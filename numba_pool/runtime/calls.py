"""Calling an operator: at once, lazily through an adapter, or only to prepare it."""

from __future__ import annotations

import functools
import inspect
import pickle
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import checks
from ..backends import wrap
from ..backends.cpu.float_mode import default_float_mode
from ..backends.settings import settings
from ..checks import ArrayLike, Shaped
from .operation import Operator, stored
from .planner import ArraySpec
from .prepared import Prepared, remember
from .steps import Step, Steps, steps_of
from .untraced import untraced

Inputs = dict[str, ArrayLike]

lazy_runners: dict[str, Callable[[Operator, Inputs, ArrayLike, tuple[Step, ...]], ArrayLike]] = {}
"""By the package that an input comes from: what adapters run in place of `run`."""

_OPERATORS = "numba_pool.ops.", "numba_pool.ndimage", "numba_pool.volumes"
_prepared: dict[Hashable, Prepared] = {}

shortcuts: dict[Hashable, Any] = {}
"""For adapters that hold on to plans. It is emptied when those are out of date."""


@untraced
def run(operator: Operator, inputs: Inputs, out: ArrayLike = None, then: Steps = None) -> ArrayLike:
    """Run an operator. A repeated call finds its `Prepared`, and is not checked again."""
    steps = () if then is None else steps_of(then)
    for thing in inputs.values():
        if type(thing) is not np.ndarray and (lazily := lazy_runners.get(_package(thing))):
            return lazily(operator, inputs, out, steps)
    named = with_operands(inputs, steps) if steps else inputs
    if settings.is_preparing:
        known = {name: spec_of(thing, name) for name, thing in named.items()}
        return _Intercepted(checked_call(operator, known, steps), list(inputs.values()))
    arrays = [wrap(thing, name) for name, thing in named.items()]
    if arrays[0].needs_layout and operator.lacks_layout:
        raise TypeError(
            'layout must be given for a torch tensor: "channels_first" for torch\'s own '
            '(N, C, ...), or "channels_last"'
        )
    key: Hashable
    try:
        key = operator.key(), *[(a.shape, a.dtype) for a in arrays], *[s.key() for s in steps]
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        key = None  # the checks refuse such options, or else they are made on every call
    prepared = _prepared.get(key)
    if prepared is None:
        prepared = checked_call(operator, dict(zip(named, arrays, strict=True)), steps)
        prepared.steps = ()  # the cache must not keep the caller's arrays and functions alive
        if key:
            remember(_prepared, key, prepared)
    return prepared.run(arrays, out, steps, True)


@default_float_mode()
def checked_call(
    operator: Operator, arrays: Mapping[str, Shaped], steps: tuple[Step, ...]
) -> Prepared:
    """`arrays` are the inputs, and then the steps' operands."""
    specs = {name: ArraySpec(array.shape, array.dtype) for name, array in arrays.items()}
    with_operand = [step for step in steps if step.operand is not None]
    inputs = list(specs.values())[: len(specs) - len(with_operand)]
    operation = operator.describe(*inputs)
    if steps:
        checks.dtype("with then=, x", operation.results[0].dtype, checks.ORDERED, "a linked step")
    for step, operand in zip(with_operand, list(specs.values())[len(inputs) :], strict=True):
        step.check(operand, operation)
    return Prepared(operation, specs, steps)


def with_operands(inputs: Inputs, steps: tuple[Step, ...]) -> Inputs:
    operands = {f"then[{n}]": step.operand for n, step in enumerate(steps)}
    return inputs | {name: stored(it) for name, it in operands.items() if it is not None}


@untraced
def spec_of(thing: ArrayLike, name: str) -> Shaped:
    """Something with the shape and dtype of an array, a lazy array or an `ArraySpec`."""
    is_described = isinstance(thing, ArraySpec) or _package(thing) in lazy_runners
    return thing if is_described else wrap(thing, name)


def _package(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def forget_plans() -> None:
    _prepared.clear()
    shortcuts.clear()


@dataclass(frozen=True)
class _Intercepted:
    prepared: Prepared
    inputs: list[ArrayLike]


def prepare(operator: Callable[..., object], *arguments: object, **keywords: object) -> Prepared:
    """Check a call of an operator without running it. An `ArraySpec` may stand for any input."""
    return intercept(operator, arguments, keywords)[0]


@untraced
def intercept(
    operator: Callable[..., object], arguments: tuple[object, ...], keywords: dict[str, object]
) -> tuple[Prepared, list[ArrayLike]]:
    """A call, prepared, and its inputs."""
    if keywords.get("out") is not None:
        raise TypeError("out belongs to each call of the prepared operator, not to prepare")
    while isinstance(operator, functools.partial) and not operator.args:
        keywords, operator = operator.keywords | keywords, operator.func
    if not inspect.isfunction(operator):
        raise TypeError(f"operator must be one of numba_pool's, not {checks.show(operator)}")
    if operator.__globals__["__name__"].startswith(_OPERATORS):
        call = _without_running(operator, arguments, keywords)
        return call.prepared, call.inputs
    return _through_wrapper(operator, arguments, keywords)


def _without_running(
    operator: Callable[..., object], arguments: tuple[object, ...], keywords: dict[str, object]
) -> _Intercepted:
    settings.is_preparing = True
    try:
        call = operator(*arguments, **keywords)
    finally:
        settings.is_preparing = False
    if not isinstance(call, _Intercepted):
        raise TypeError(f"operator must be one of numba_pool's, not {checks.show(operator)}")
    return call


def _through_wrapper(
    wrapper: Callable[..., object], arguments: tuple[object, ...], keywords: dict[str, object]
) -> tuple[Prepared, list[ArrayLike]]:
    """A user's function may pass its arrays on to one operator, and do nothing else with them.

    Only that operator is prepared. So the function gets stand-ins, on which anything more fails.
    """
    arrays, stand_ins = [], []

    def stand_in(thing: ArrayLike) -> object:
        if getattr(thing, "shape", ()) == ():
            return thing
        arrays.append(stored(thing))
        spec = spec_of(arrays[-1], "an argument of operator")
        stand_ins.append(ArraySpec(spec.shape, spec.dtype))
        return replace(thing, data=stand_ins[-1]) if arrays[-1] is not thing else stand_ins[-1]

    given = tuple(map(stand_in, arguments)), {k: stand_in(v) for k, v in keywords.items()}
    refusal = (
        f"operator must be one of numba_pool's, or only pass its arrays on to one, in their order. "
        f"{wrapper.__name__} does something else, which a prepared call would leave out"
    )
    try:
        call = _without_running(wrapper, *given)
    except (TypeError, AttributeError) as error:
        raise TypeError(f"{refusal}: {error}") from error
    if list(map(id, call.inputs)) != list(map(id, stand_ins)):
        raise TypeError(refusal)
    return call.prepared, arrays
