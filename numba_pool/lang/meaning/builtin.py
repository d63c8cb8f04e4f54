"""The compiler's versions of Python's built-in functions, and of some of its own.

One that returns `NotImplemented` leaves the call to Python.
"""

from __future__ import annotations

import functools
import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import KernelError, NotKnownError
from ..form.sites import Field
from ..form.values import negate
from ..plain import groups, helpers, memory
from ..syntax.expressions import OPERATORS
from ..syntax.flow import flow
from ..syntax.iteration import Cursor, Once, Place
from . import functions, lanes, messages, objects, prelude, sharing
from .arrays import View
from .context import context
from .integers import MOST, MOST_WIDE, WideInt
from .kinds import INT, numpy_kind
from .numbers import (
    Mixed,
    Numeric,
    Unknown,
    any_of,
    cases,
    convert,
    each_case,
    fail_if,
    int_of,
    kind_of,
    lanes_in,
    main_kind,
    select,
    truth_of,
    truth_value,
)
from .sequences import RunTimeRange, choose
from .snapshots import Missing, Outside

_INDEXED = tuple, list, range, np.ndarray, View, RunTimeRange


def _call(function: object, *arguments: object, **keywords: object) -> Any:
    return flow().call(function, arguments, keywords)


def _range(*bounds: Numeric) -> object:
    return range(*bounds) if objects.is_known(bounds) else RunTimeRange.of(*bounds)


def _len(thing: object) -> object:
    if isinstance(thing, (View, RunTimeRange)):
        return thing.length()
    method = objects.special_method(thing, "__len__")
    return _call(method) if method else NotImplemented


def _enumerate(iterable: object, start: Numeric = 0) -> object:
    if isinstance(iterable, (tuple, list, dict, Cursor)) and isinstance(start, int):
        return NotImplemented
    is_indexed = isinstance(iterable, _INDEXED)
    return _call(prelude.numbered_by_index if is_indexed else prelude.numbered, iterable, start)


def _zip(*iterables: object, strict: bool = False) -> object:
    are_short = all(isinstance(it, (tuple, list)) for it in iterables)
    if are_short or not all(isinstance(it, _INDEXED) for it in iterables):
        return NotImplemented
    return _call(prelude.zipped, *iterables, strict=strict)


def _reversed(sequence: Any) -> object:
    if isinstance(sequence, (range, RunTimeRange)):
        backward = sequence[::-1] if isinstance(sequence, range) else sequence.reversed()
        return _call(prelude.each_of, backward)
    is_array = isinstance(sequence, (View, np.ndarray))
    return _call(prelude.each_backward, sequence) if is_array else NotImplemented


def _iter(iterable: object) -> object:
    if isinstance(iterable, (View, RunTimeRange)):
        return _call(prelude.each_of, iterable)
    return iterable if isinstance(iterable, Once) else NotImplemented


def _next(iterator: object, *default: object) -> object:
    if isinstance(iterator, Cursor):
        return next(iterator, *default)
    is_generator = isinstance(iterator, Once)
    return _call(prelude.first, iterator, *default) if is_generator else NotImplemented


def _extreme(beats: str, *things: Any, **keywords: Any) -> object:
    candidates = things[0] if len(things) == 1 else things
    is_plain = isinstance(candidates, (tuple, list)) and candidates and not keywords
    if is_plain and all(map(kind_of, candidates)):
        return functools.reduce(functools.partial(functions.extreme, beats), candidates)
    return _call(prelude.best, getattr(operator, beats), candidates, **keywords)


def _sorted(iterable: object, *, key: Any = None, reverse: bool = False) -> list[object]:
    """By exchanges of neighbours, which keeps equal things in their order."""
    things = _call(list, iterable)[:: -1 if reverse else 1]
    keys = list(things) if key is None else [_call(key, thing) for thing in things]
    if objects.is_known(keys):
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return [things[n] for n in order][:: -1 if reverse else 1]
    is_nan = any_of(truth_of(_call(operator.ne, it, it)) for it in keys if kind_of(it))
    fail_if(is_nan, ValueError, "NaN has no place among sorted numbers")
    for end in range(1, len(things)):
        for n in range(end, 0, -1):
            swaps = truth_of(_call(operator.lt, keys[n], keys[n - 1]))
            for row in [keys] if key is None else [keys, things]:
                a, b = row[n - 1 : n + 1]
                row[n - 1 : n + 1] = choose(swaps, b, a), choose(swaps, a, b)
    return (keys if key is None else things)[:: -1 if reverse else 1]


def sort(things: list[object], **keywords: Any) -> None:
    things[:] = _sorted(things, **keywords)


def _gathered(kind: type, *iterables: object) -> object:
    needs_visit = iterables and isinstance(iterables[0], (Once, View, np.ndarray, Outside))
    if not needs_visit:
        return NotImplemented
    visit = iterables[0] if isinstance(iterables[0], Once) else _call(prelude.each_of, iterables[0])
    return kind(visit.collect())


def _type(thing: object) -> type:
    if isinstance(thing, Mixed):
        raise NotKnownError("this number's type depends on the run: convert it, as with np.float32")
    if isinstance(thing, Unknown):
        return main_kind(thing).type
    if isinstance(thing, (View, RunTimeRange)):
        return np.ndarray if isinstance(thing, View) else range
    if isinstance(thing, Outside):
        return thing.kind
    return int if isinstance(thing, WideInt) else type(thing)


def _isinstance(thing: object, kinds: Any) -> object:
    return truth_value(
        any_of(flag for flag, case in cases(thing) if issubclass(_type(case), kinds))
    )


def _getattr(owner: object, name: str, *default: object) -> object:
    found = objects.attribute(owner, name)
    if found is Missing.ATTRIBUTE and not default:
        raise AttributeError(f"a {getattr(_type(owner), '__name__', '')} has no attribute {name!r}")
    return default[0] if found is Missing.ATTRIBUTE else found


def _setattr(owner: object, name: str, value: object) -> None:
    objects.refuse_change(owner, f"the object with the attribute {name}")
    setattr(owner, name, value)


def _text(field: Field, thing: object = "", *others: object) -> object:
    return NotImplemented if objects.is_known(thing) else messages.text_of(thing, field)


def _new_array(function: Callable[..., np.ndarray], *arguments: Any, **keywords: Any) -> object:
    """NumPy's own array, unless an earlier tracing saw it get a run-time number."""
    made = function(*arguments, **keywords)
    if flow().line not in context().private_lines:
        context().made[id(made)] = made, flow().line, Place()
        return made
    array = sharing.private_array(made.shape, made.dtype)
    if function is not np.empty:
        sharing.fill(array, made.flat[0])
    return array


def _refuse(name: str, *arguments: object, **keywords: object) -> None:
    advice = ": run it under npl.options(interpret=True)" * (name == "breakpoint")
    raise KernelError(f"a compiled kernel cannot call {name}{advice}")


def _import(*names: str) -> object:
    return context().snapshot.read(importlib.import_module, *names)


def _identity(op: str, like: Numeric) -> Numeric:
    """An integer that can be just what an array's element can gets that type's limit."""
    kind = main_kind(like)
    if kind is INT and op in ("min", "max"):
        data = int_of(cases(like)[-1][1])
        for limits in (np.iinfo(sign + size) for sign in "iu" for size in "1248"):
            if (limits.min, limits.max) == (data.low, data.high):
                return limits.max if op == "min" else limits.min
        if op == "min" and data.low >= 0 and data.high > MOST:
            return MOST_WIDE
    return groups.identity(op, kind.type(0))


def _counted(value: Numeric) -> Numeric:
    return each_case(
        lambda case: functions.index_of(case) if main_kind(case).is_bool else case, [value]
    )


def _maximum(beats: str, a: Numeric, b: Numeric) -> Numeric:
    if not main_kind(a).is_float and not main_kind(b).is_float:
        return functions.extreme(beats, b, a)
    wins = truth_of(_call(getattr(operator, beats), a, b)) | truth_of(_call(operator.ne, a, a))
    return select(wins, a, b)


partial = functools.partial
_REFUSED = (
    breakpoint, input, open, eval, exec, globals, locals, vars, id, super, delattr, __import__
)  # fmt: skip
BUILT_IN: dict[object, Callable[..., object]] = {
    range: _range, len: _len, enumerate: _enumerate, zip: _zip, reversed: _reversed, iter: _iter,
    next: _next, sorted: _sorted, min: partial(_extreme, "lt"), max: partial(_extreme, "gt"),
    list: partial(_gathered, list), tuple: partial(_gathered, tuple), type: _type,
    isinstance: _isinstance, getattr: _getattr, setattr: _setattr, print: messages.show,
    hasattr: lambda owner, name: objects.attribute(owner, name) is not Missing.ATTRIBUTE,
    str: partial(_text, Field(ord("s"))), repr: partial(_text, Field(ord("r"))),
    format: lambda thing, spec="": _text(Field(spec=spec), thing),
    operator.not_: lambda thing: truth_value(negate(truth_of(_call(bool, thing)))),
    importlib.import_module: _import,
    **{function: partial(_refuse, function.__name__) for function in _REFUSED},
    **{make: partial(_new_array, make) for make in (np.empty, np.zeros, np.ones, np.full)},
    **{
        function: partial(_call, replacement)
        for function, replacement in {
            sum: prelude.total, math.prod: prelude.product, any: prelude.any_holds,
            all: prelude.all_hold, map: prelude.mapped, filter: prelude.filtered,
            functools.reduce: prelude.reduced, divmod: prelude.both_parts,
            math.gcd: prelude.greatest_divisor, math.isqrt: prelude.whole_root,
            math.isclose: prelude.are_close,
        }.items()
    },
    helpers.loop: RunTimeRange.of, helpers.fma: lambda *three: each_case(functions.fma, three),
    helpers.where: lambda condition, a, b: choose(truth_of(condition), a, b),
    helpers.maximum: partial(_maximum, "gt"), helpers.minimum: partial(_maximum, "lt"),
    helpers.cast: lambda number, dtype: convert(number, numpy_kind(memory.element_type(dtype))),
    helpers.lane_numbers: lanes.lane_numbers, helpers.pick: lanes.pick,
    helpers.lane_count: lanes_in,
    helpers.any_lane: lanes.any_lane, memory.PrivateArray: sharing.private_array,
    memory.atomic_fence: sharing.atomic_fence, memory.atomically: sharing.atomically,
    groups.group_barrier: sharing.group_barrier, groups.scratch_for: sharing.scratch_for,
    groups.identity: _identity, groups.counted: _counted,
}  # fmt: skip
OPERATOR_FUNCTIONS = {getattr(operator, f"__{name}__"): name for name in OPERATORS.values()} | {
    pow: "pow"
}
