"""The machine dialect, in which the tuned kernels are written.

Its numbers have the machine's own types, its lanes are explicit, and nothing is checked.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from typing import cast as as_type

import numpy as np

from .arguments import Form, Slot, Table, flatten, rebuild
from .compiling import NARROW_LIMIT, Parameters, Signature, index_type
from .form.formats import Format, higher_ordinal
from .form.indices import Const, Extent, decode, grid_among
from .form.lanes import across_lanes, combine_all, interleave, lane_numbers, pick
from .form.maths import (
    exp,
    floor,
    fma,
    isfinite,
    isnan,
    per,
    positive_power,
    power,
    round_away,
    sqrt,
)
from .form.memory import Buffer, Place, span_of
from .form.nodes import FLOAT32, FLOAT64
from .form.spans import Span
from .form.target import Target, any_lane, target
from .form.trace import current
from .form.values import (
    Number,
    Value,
    cast,
    clamp,
    full,
    is_known,
    maximum,
    minimum,
    quotient,
    rarely,
    view,
    where,
)
from .syntax.dialect import MACHINE, loop
from .syntax.flow import Flow, following
from .syntax.interpreter import Routine
from .syntax.source import definition_of

__all__ = [
    "Buffer", "Const", "Extent", "Format", "Number", "Place", "Span", "Table", "TunedKernel",
    "Value", "across_lanes", "any_lane", "cast", "clamp", "combine_all", "current", "decode",
    "device", "exp", "floor", "fma", "full", "higher_ordinal", "interleave", "is_known", "isfinite",
    "isnan", "kernel", "lane_numbers", "loop", "maximum", "minimum", "per", "pick",
    "positive_power", "power", "quotient", "rarely", "round_away", "span_of", "sqrt", "target",
    "view", "where",
]  # fmt: skip

Function = TypeVar("Function", bound=Callable[..., object])


def device(function: Function) -> Function:
    """Let a helper branch and loop on run-time values."""

    @functools.wraps(function)
    def interpreted(*arguments: object, **keywords: object) -> object:
        definition = definition_of(as_type(Any, function), is_trusted=True)
        assert definition, "numba_pool must be installed with its source"
        return Routine.of(as_type(Any, function), definition, MACHINE)(*arguments, **keywords)

    return as_type(Function, interpreted)


class TunedKernel:
    """A function of a linear work-item index, and of arguments that all work-items share."""

    may_alias = False

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function

    def __repr__(self) -> str:
        return f"<tuned kernel {self.function.__name__}>"

    def signature(
        self, target: Target, items: range, batch: int, arguments: Sequence[object]
    ) -> tuple[Signature, list[int], list[Number]]:
        """Split a launch into its signature, the slots of its arrays and its scalars."""
        slots: list[int] = []
        scalars: list[Number] = [items.start, items.stop, batch]

        def passed(part: object) -> object:
            if isinstance(part, Slot):
                slots.append(part.number)
            elif type(part) in (int, float) or isinstance(part, np.number):
                scalars.append(part)
            else:
                return None
            return type(part)

        form = flatten(tuple(arguments), passed)
        is_narrow = all(abs(scalar) < NARROW_LIMIT for scalar in scalars if type(scalar) is int)
        has_doubles = any(isinstance(a, Buffer) and a.format.name == "float64" for a in arguments)
        weak = {int: index_type(target, is_narrow), float: FLOAT64 if has_doubles else FLOAT32}
        dtypes = tuple(np.dtype(weak.get(type(scalar), type(scalar))) for scalar in scalars)
        few_items = items.stop <= 1 << 31
        signature = Signature(self, target, form, dtypes, len(slots), is_narrow, few_items)
        return signature, slots, scalars

    def record(self, form: Form, given: Parameters) -> None:
        arguments = rebuild(
            form, lambda kind: next(given.arrays if kind is Slot else given.scalars)
        )
        grid = grid_among(arguments)
        with following(Flow()):
            for item in target().work_items(given.begin, given.end, given.batch, grid):
                device(self.function)(item, *arguments)


kernel = TunedKernel
