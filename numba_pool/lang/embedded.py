"""Users' functions inside tuned kernels: the steps of `then=apply(...)`, and windowed operators.

They are traced for one element, as any kernel is, and then widened to the tuned kernel's lanes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .errors import KernelError
from .form.control import Variable
from .form.nodes import BOOL, FLOAT32, FLOAT64, INT64
from .form.target import Target, targeting
from .form.trace import Trace, recording
from .form.values import Number, Value, cast, is_known, record, resized, where
from .meaning.integers import LEAST, MOST_WIDE, Int
from .meaning.kinds import numpy_kind
from .meaning.numbers import Numeric, Scalar, cases, float_of, int_of, integer, kind_of, main_kind
from .meaning.snapshots import Recent, Snapshot
from .meaning.tracing import blamed, call, seal, trace_users
from .passes.items import run_lanes

Run = Callable[[object], None]
"""Calls the stand-in for a user's function, on `given` nodes, and passes the result to `taken`."""

_recent = Recent()


def snapshot_of(function: object, use: Hashable, runs: Callable[[], Sequence[Run]]) -> Snapshot:
    """All that a function reads now, in any of the ways that it may be run. One must work."""
    key: Any = getattr(function, "__code__", type(function)), use
    if (snapshot := _recent.find(key, [function])) is not None:
        return snapshot
    snapshot, errors = Snapshot([function]), []
    for run in (ways := runs()):
        try:
            with targeting(Target()), recording(Trace(INT64, INT64, True)):
                trace_users(snapshot, lambda: run(snapshot.roots[0]))  # noqa: B023
        except KernelError as error:
            errors.append(error)
    if len(errors) == len(ways):
        raise errors[0]
    seal(snapshot)
    _recent.keep(key, snapshot, snapshot)
    return snapshot


def embed(snapshot: Snapshot, run: Run, lanes: int, mask: Number) -> None:
    body = trace_users(snapshot, lambda: run(snapshot.roots[0]))
    try:
        run_lanes(body, lanes, mask)
    except KernelError as error:
        raise blamed(error, snapshot, None) from None


def given(make: Callable[..., Value], dtype: np.dtype, *uniform: Value) -> Value:
    """Stands for one lane of what `make` records, from numbers that all lanes share."""
    return record("given", *uniform, dtype=dtype, detail=make)


def _number(parts: Sequence[Value]) -> Numeric:
    first, *sign = (given(lambda part=part: part, part.dtype) for part in parts)
    if first.dtype.kind == "f":
        return Scalar(numpy_kind(first.dtype), first)
    return integer(
        Int(first, LEAST, MOST_WIDE, True, sign[0] & (first < 0))
        if sign
        else Int.from_machine(first)
    )


def parts_of(number: Numeric, real: np.dtype) -> tuple[Value, Value, Number]:
    """A number as a float, its low bits if it is an integer, and whether it is."""
    if kind_of(number) is None:
        raise KernelError(f"the result must be a number, not {type(number).__name__}")
    low: Number = 0
    is_whole: Number = False
    for flag, case in cases(number):
        if not main_kind(case).is_float:
            low, is_whole = where(flag, resized(int_of(case).bits, INT64), low), is_whole | flag
    is_always = not any(main_kind(case).is_float for _, case in cases(number))
    return float_of(number, numpy_kind(real)), cast(low, INT64), is_always or is_whole


def hand_over(parts: Sequence[Number], results: list[Number]) -> None:
    """The tuned kernel's `Variable`s among the results take the parts. Known parts replace them."""
    for n, part in enumerate(parts):
        if is_known(part):
            results[n] = part
        else:
            record("taken", part, detail=results[n].set)


def applied(
    function: Snapshot, parts: Sequence[Value], real: np.dtype, lanes: int, mask: Number
) -> list[Number]:
    """A function of a float, of an integer, or of low bits and a sign. Gives its `parts_of`."""
    variables = [Variable(dtype, lanes) for dtype in (real, INT64, BOOL)]
    results: list[Number] = list(variables)

    def run(stand_in: object) -> None:
        results[:] = variables
        hand_over(parts_of(call(stand_in, _number(parts)), real), results)

    embed(function, run, lanes, mask)
    return [result.get() if isinstance(result, Variable) else result for result in results]


def snapshot_of_step(function: object) -> Snapshot:
    def run_on(dtype: np.dtype, stand_in: object) -> None:
        parts_of(call(stand_in, _number([cast(0, dtype)])), FLOAT64)

    return snapshot_of(
        function, None, lambda: [functools.partial(run_on, t) for t in (FLOAT32, FLOAT64, INT64)]
    )
