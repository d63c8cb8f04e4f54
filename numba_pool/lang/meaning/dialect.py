"""The dialect of users' kernels: what each piece of syntax does with each kind of thing."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ..errors import KernelError
from ..form.nodes import PRIVATE
from ..form.sites import Field
from ..form.values import Number, negate
from ..plain.helpers import Span
from ..syntax.dialect import Dialect, Keywords, outer_name
from ..syntax.flow import flow
from ..syntax.frames import Retrace
from ..syntax.iteration import Turn, Visitable
from ..syntax.patterns import Layout
from ..syntax.state import Inert
from . import calls, lanes, layouts, messages, objects, operators, prelude, sequences
from .arrays import View, as_number, checked
from .builtin import BUILT_IN
from .context import context
from .kinds import BOOL, INT
from .numbers import Unknown, any_of, cases, convert, kind_of, lanes_in, truth_of, truth_value
from .sequences import RunTimeRange
from .snapshots import Outside

_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def _defaults(function: types.FunctionType) -> tuple[Sequence[object], Keywords]:
    return function.__defaults__ or (), function.__kwdefaults__ or {}


class Indexed(Inert):
    """For objects of the compiler's own that a kernel can index."""

    def item(self, key: object) -> object:
        raise NotImplementedError

    def set_item(self, key: object, value: object) -> None:
        raise NotImplementedError


class PythonDialect(Dialect):
    is_users = True

    def layout_of(self, thing: object) -> Layout | None:
        return layouts.layout_of(thing)

    def outer_name(self, function: types.FunctionType, name: str) -> object:
        if isinstance(function, Outside):
            return context().snapshot.read(outer_name, function, name)
        return outer_name(function, name)

    def defaults(self, function: types.FunctionType) -> tuple[Sequence[object], Keywords]:
        is_outside = isinstance(function, Outside)
        return context().snapshot.read(_defaults, function) if is_outside else _defaults(function)

    def attribute(self, owner: object, name: str) -> object:
        return BUILT_IN[getattr](owner, name)

    def set_attribute(self, owner: object, name: str, value: object) -> None:
        BUILT_IN[setattr](owner, name, value)

    def call(self, function: Any, arguments: Sequence[object], keywords: Keywords) -> object:
        return calls.call(self, function, arguments, keywords)

    def _call(self, function: object, *arguments: object) -> Any:
        return self.call(function, arguments, {})

    # Indexing.

    def item(self, owner: Any, key: Any, text: Callable[[], str]) -> object:
        if isinstance(owner, np.ndarray):
            if objects.is_known(key) and _is_in_range(owner, key):
                return convert(it, INT) if isinstance(it := owner[key], np.integer) else it
            keys = key if isinstance(key, tuple) else (key,)
            if len(keys) < owner.ndim or any(isinstance(one, slice) for one in keys):
                _make_private(owner)  # the view may be written, or see what is
            owner = View.of_table(owner)
        if isinstance(owner, bytes) and isinstance(key, Unknown):
            owner = tuple(owner)
        if isinstance(owner, View):
            return self._of_array(owner.usable(text()), key, text())
        if isinstance(owner, Indexed):
            return owner.item(key)
        if isinstance(owner, (range, RunTimeRange)) and kind_of(key):
            numbers = RunTimeRange(owner.start, owner.stop, owner.step)
            return numbers.at(as_number(checked(key, self._call(len, owner), text())))
        if method := objects.special_method(owner, "__getitem__"):
            return self._call(method, key)
        if isinstance(owner, (tuple, list)) and kind_of(key):
            if lanes_in(key) > 1:
                raise KernelError(f"{text()} is indexed by lanes, so it must be an array")
            return sequences.item_of(owner, key, text())
        if isinstance(owner, dict) and not objects.is_known(key):
            return self._call(prelude.look_up, owner, key)
        if isinstance(owner, Outside):
            if not objects.is_known(key):
                raise KernelError(
                    f"{text()} is a {owner.kind.__name__} from outside the kernel: to index it at "
                    "run time, pass it in as an array, or make it a NumPy array or a tuple"
                )
            return objects.call_outside(operator.getitem, [owner, key], {})
        if kind_of(owner):
            raise TypeError(f"{text()} is a number, and cannot be indexed")
        return owner[key]

    def _of_array(self, array: View, key: object, name: str) -> object:
        if isinstance(key, Span):
            return lanes.load_span(array, key, name)
        if lanes_in(key) > 1:
            return lanes.gather(array, key, name)
        part = array.part(key, name)
        return part if part.ndim else part.load()

    def set_item(self, owner: Any, key: Any, value: object, text: Callable[[], str]) -> None:
        if isinstance(owner, View):
            return self._set_in_array(owner.usable(text()), key, value, text())
        if isinstance(owner, Indexed):
            return owner.set_item(key, value)
        objects.refuse_change(owner, text())
        if isinstance(owner, np.ndarray):
            is_known = objects.is_known((key, value))
            _make_private(owner, unless_certain=is_known)
            if not is_known:
                raise KernelError(
                    f"{text()} gets run-time numbers: make it a kernel_api.PrivateArray"
                )
        if method := objects.special_method(owner, "__setitem__"):
            self._call(method, key, value)
        elif isinstance(owner, list) and kind_of(key):
            sequences.set_item_of(owner, key, value, text())
        else:
            owner[key] = value

    def _set_in_array(self, array: View, key: object, value: object, name: str) -> None:
        if isinstance(key, Span):
            return lanes.store_span(array, key, value, name)
        if lanes_in(key) > 1:
            raise KernelError("lanes are stored side by side: use a Span")
        part = array.part(key, name)
        if not part.ndim:
            return part.store(value, name)
        if isinstance(value, View):
            spaces = {part.pointer.dtype, value.pointer.dtype}
            if len(spaces) == 1 and (spaces == {PRIVATE} or None not in value.arguments):
                raise KernelError("the two arrays may overlap: copy the elements in a loop")
        is_one = kind_of(value) is not None or np.ndim(self._shape_of(value)) < part.ndim
        self._call(prelude.assign, part, value, is_one)

    def _shape_of(self, thing: Any) -> Any:
        """Something with as many axes."""
        if isinstance(thing, (tuple, list)):
            return [self._shape_of(thing[0])] if thing else []
        return np.empty((1,) * thing.ndim) if isinstance(thing, (View, np.ndarray)) else 0

    # Operators.

    def operate(self, name: str, *operands: Any, in_place: bool = False) -> object:
        if name not in ("contains", "delitem") and all(map(kind_of, operands)):
            return (operators.binary if operands[1:] else operators.unary)(name, *operands)
        first, last = operands[0], operands[-1]
        tries = [(first, f"i{name}", operands[1:])] * in_place + [(first, name, operands[1:])]
        if operands[1:] and name not in ("contains", "delitem"):
            tries.append((last, _REFLECTED.get(name, f"r{name}"), (first,)))
        for owner, method_name, others in tries:
            method = objects.special_method(owner, f"__{method_name}__")
            if method and (result := self._call(method, *others)) is not NotImplemented:
                return result
        if name == "delitem" or (in_place and isinstance(first, (list, dict, set, np.ndarray))):
            objects.refuse_change(first, f"this {type(first).__name__}")
        if not objects.is_known(operands):
            if name == "contains":
                is_range = isinstance(first, (range, RunTimeRange))
                return self._call(
                    prelude.range_contains if is_range else prelude.contains, *operands
                )
            if name in _REFLECTED and any(
                isinstance(first, k) and isinstance(last, k) for k in (tuple, list)
            ):
                return self._call(prelude.compare, getattr(operator, name), *operands)
            if name in ("eq", "ne") and any(it is None or isinstance(it, str) for it in operands):
                return name == "ne"
            if any(isinstance(operand, (View, np.ndarray)) for operand in operands):
                raise KernelError(
                    "a kernel has no arithmetic on whole arrays: index them, in a loop"
                )
        if any(isinstance(operand, Outside) for operand in operands):
            return objects.call_outside(getattr(operator, f"__{name}__"), operands, {})
        return super().operate(name, *operands, in_place=in_place)

    def is_same(self, a: object, b: object) -> object:
        if isinstance(a, Outside) and isinstance(b, Outside):
            return objects.call_outside(operator.is_, [a, b], {})
        if isinstance(b, Unknown) and isinstance(a, bool):
            a, b = b, a
        if isinstance(a, Unknown) and isinstance(b, bool):
            plain = [(flag, truth_of(case)) for flag, case in cases(a) if kind_of(case) is BOOL]
            return truth_value(
                any_of(flag & (truth if b else negate(truth)) for flag, truth in plain)
            )
        are_numbers = kind_of(a) and kind_of(b) and not (isinstance(a, bool) or isinstance(b, bool))
        if are_numbers or (isinstance(a, View) and isinstance(b, View)):
            raise KernelError("`is` cannot compare numbers or arrays in a kernel: use ==")
        return a is b

    def truth(self, thing: object) -> Number:
        if kind_of(thing):
            if lanes_in(thing) > 1:
                raise KernelError("this condition differs from lane to lane: use where or any_lane")
            return truth_of(thing)
        if isinstance(thing, View):
            raise KernelError("an array is neither true nor false: test an element, or its size")
        for name in ("__bool__", "__len__"):
            if method := objects.special_method(thing, name):
                return self.truth(self._call(method))
        if isinstance(thing, RunTimeRange):
            return truth_of(thing.length())
        return (
            objects.call_outside(bool, [thing], {}) if isinstance(thing, Outside) else bool(thing)
        )

    def negation(self, thing: object) -> object:
        return truth_value(negate(self.truth(thing)))

    def text(self, parts: Sequence[str | tuple[object, int, str]]) -> object:
        if objects.is_known(parts):
            return super().text(parts)
        return messages.joined(
            part if isinstance(part, str) else messages.text_of(part[0], Field(*part[1:]))
            for part in parts
        )

    # Loops.

    def visit(self, iterable: Any, turn: Turn) -> None:
        if isinstance(iterable, range):
            return sequences.visit_range(iterable, turn)
        if method := objects.special_method(iterable, "__iter__"):
            iterable = self._call(method)
        elif isinstance(iterable, Outside):
            iterable = objects.call_outside(list, [iterable], {})
        is_fixed = type(iterable) is tuple or flow().is_outside(iterable)
        is_table = is_fixed and isinstance(iterable, (tuple, list)) and sequences.is_table(iterable)
        if is_table or isinstance(iterable, (View, np.ndarray)):
            iterable = self._call(prelude.each, iterable)
        elif kind_of(iterable):
            raise TypeError("a number cannot be looped over or unpacked")
        super().visit(iterable, turn)

    def elements(self, iterable: Any) -> list[object]:
        if isinstance(iterable, (tuple, list, range, Visitable)):
            return super().elements(iterable)
        return self._call(prelude.each_of, iterable).collect()

    def fail(self, error: type[BaseException], *message: object) -> NoReturn:
        messages.fail(error, *message)


def _make_private(array: np.ndarray, unless_certain: bool = False) -> None:
    """If the kernel has made it, trace again, with private memory in its place."""
    if made := context().made.get(id(array if array.base is None else array.base)):
        _, line, place = made
        if not (unless_certain and place.is_certain_here()):
            context().private_lines.add(line)
            raise Retrace


def _is_in_range(array: np.ndarray, key: Any) -> bool:
    try:
        array[key]
    except IndexError:
        return False
    return True


PYTHON = PythonDialect()
