"""What the interpreter asks of a dialect, with the answers of the machine's own.

In the machine dialect, which the tuned kernels are written in, a run-time number is a `Value`, and
Python's operators and calls are simply carried out. `meaning/` has the dialect of users' kernels.
"""

from __future__ import annotations

import builtins
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..errors import KernelError
from ..form.control import Variable
from ..form.nodes import BOOL, FLOAT32, INT64, NOTHING
from ..form.sites import Field
from ..form.trace import current
from ..form.values import Number, Value, cast, negate
from .iteration import Turn, Visitable, machine_range, unroll
from .patterns import Layout

Keywords = dict[str, object]


@dataclass(frozen=True)
class MachineLayout:
    """One variable, of the `common_type` of all that meets in it."""

    dtype: np.dtype = NOTHING  # of the run-time values
    lanes: int = 1
    known: type = bool  # the widest type among the known numbers

    def including(self, thing: object) -> MachineLayout | None:
        if isinstance(thing, (int, float, np.number)):
            is_float = isinstance(thing, (float, np.floating)) or self.known is float
            known = float if is_float else self.known if isinstance(thing, bool) else int
            return MachineLayout(self.dtype, self.lanes, known)
        if not isinstance(thing, Value) or len({1, self.lanes, thing.lanes}) > 2:
            return None
        dtypes = {thing.dtype, self.dtype} - {NOTHING}
        if len(dtypes) > 1 and any(dtype.names for dtype in dtypes):
            return None
        floats = [dtype for dtype in dtypes if dtype.kind == "f"]
        dtype = np.result_type(*floats or dtypes)
        dtype = INT64 if dtype.kind == "f" and not floats else dtype
        return MachineLayout(dtype, max(self.lanes, thing.lanes), self.known)

    def open_ended(self) -> MachineLayout:
        return self

    def variables(self) -> list[Variable]:
        dtype = BOOL if self.dtype == NOTHING else self.dtype
        if self.known is float and dtype.kind != "f":
            dtype = FLOAT32
        elif self.known is int and dtype == BOOL:
            dtype = current().index
        return [Variable(dtype, self.lanes)]

    def pack(self, thing: object) -> list[Number | None]:
        return [thing]

    def unpack(self, values: Sequence[Value]) -> object:
        return values[0]


class Dialect:
    is_users = False  # its lines are the ones that errors show

    def layout_of(self, thing: object) -> Layout | None:
        return MachineLayout().including(thing)

    # Names.

    def outer_name(self, function: types.FunctionType, name: str) -> object:
        """From a function's closure, its globals or the builtins."""
        return outer_name(function, name)

    def defaults(self, function: types.FunctionType) -> tuple[Sequence[object], Keywords]:
        return function.__defaults__ or (), function.__kwdefaults__ or {}

    # Objects.

    def attribute(self, owner: object, name: str) -> object:
        return getattr(owner, name)

    def set_attribute(self, owner: object, name: str, value: object) -> None:
        setattr(owner, name, value)

    def item(self, owner: Any, key: object, text: Callable[[], str]) -> object:
        """`text` gives the source of the expression for `owner`."""
        return owner[key]

    def set_item(self, owner: Any, key: object, value: object, text: Callable[[], str]) -> None:
        owner[key] = value

    def call(self, function: Any, arguments: Sequence[object], keywords: Keywords) -> object:
        return function(*arguments, **keywords)

    def operate(self, name: str, *operands: object, in_place: bool = False) -> object:
        """The function of that name in the `operator` module."""
        return getattr(operator, f"__{'i' * in_place}{name}__")(*operands)

    def is_same(self, a: object, b: object) -> object:
        return a is b

    def truth(self, thing: object) -> Number:
        """True, False, or a `Value`."""
        return cast(thing, BOOL) if isinstance(thing, Value) else bool(thing)

    def negation(self, thing: object) -> object:
        return negate(self.truth(thing))

    def text(self, parts: Sequence[str | tuple[object, int, str]]) -> object:
        """An f-string, from its constant parts and its (value, conversion, format) fields."""
        return "".join(p if isinstance(p, str) else Field(*p[1:]).filled(p[0]) for p in parts)

    # Loops.

    def visit(self, iterable: Any, turn: Turn) -> None:
        if isinstance(iterable, Visitable):
            iterable.visit(turn)
        else:
            unroll(iterable, turn)

    def elements(self, iterable: Any) -> list[object]:
        return iterable.collect() if isinstance(iterable, Visitable) else list(iterable)

    def fail(self, error: type[BaseException], *message: object) -> NoReturn:
        """End the work-item, as an exception does."""
        raise KernelError(f"{error.__name__}: {' '.join(map(str, message))}")


MACHINE = Dialect()


def outer_name(function: types.FunctionType, name: str) -> object:
    names = function.__code__.co_freevars
    if name in names and function.__closure__:
        return function.__closure__[names.index(name)].cell_contents
    if name in function.__globals__:
        return function.__globals__[name]
    if not hasattr(builtins, name):
        raise NameError(f"name {name!r} is not defined")
    return getattr(builtins, name)


class Loop(Visitable):
    """Like `range`, but never unrolled."""

    def __init__(self, start: Number, stop: Number, step: Number = 1) -> None:
        self._bounds = start, stop, step

    def visit(self, turn: Turn) -> None:
        machine_range(*self._bounds, turn, MACHINE.layout_of)


def loop(start: Number, stop: Number, step: Number = 1) -> Iterable[Value]:
    return Loop(start, stop, step)  # type: ignore[return-value]
