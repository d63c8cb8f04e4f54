"""Kernel arguments: which parts are compiled in, and which are passed at launch.

Arguments may nest in tuples, lists and dataclasses. Their form is what is compiled in.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import KernelError
from .form.indices import Const
from .form.nodes import GLOBAL
from .form.spans import Memory
from .form.values import Number, Value, record

Form = tuple[Any, ...]
"""A role, a type, and the forms of the parts."""


@dataclasses.dataclass(frozen=True)
class Slot:
    """Stands for the address of the launch's n-th array."""

    number: int


class Fixed:
    """Instances of a subclass are compiled in."""


class Table(Fixed):
    """Constant numbers, which lie on the device beside the kernel. Its code does not hold them."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers = np.ascontiguousarray(numbers)
        self._key = numbers.dtype.str, numbers.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __getitem__(self, index: Number) -> Value:
        pointer = record("table", dtype=GLOBAL, detail=self.numbers)
        return Memory(pointer, self.numbers.dtype).read(index)


def flatten(argument: Any, passed: Callable[[object], object]) -> Form:
    """`passed` sees every part. For one that it takes over, it returns what `rebuild` will get."""
    kind = type(argument)
    if (leaf := passed(argument)) is not None:
        return "passed", leaf
    if isinstance(argument, (tuple, list)):
        return "sequence", kind, *[flatten(part, passed) for part in argument]
    if dataclasses.is_dataclass(kind):
        fields = [(f.name, getattr(argument, f.name)) for f in dataclasses.fields(kind)]
        return "record", kind, *[(name, flatten(part, passed)) for name, part in fields]
    if kind is Const:
        return "fixed", int, int(argument)
    is_plain = isinstance(argument, (int, np.bool_, str, np.dtype, enum.Enum, Fixed))
    if argument is None or is_plain or callable(argument):
        return "fixed", kind, argument
    raise KernelError(f"a kernel cannot take an argument of type {kind.__name__}: {argument!r}")


def rebuild(form: Form, leaf: Callable[[Any], object]) -> Any:
    """Undo `flatten`, asking `leaf` for each passed part."""
    role, kind, *parts = form
    if role == "passed":
        return leaf(kind)
    if role == "fixed":
        return parts[0]
    if role == "sequence":
        make: Any = getattr(kind, "_make", kind)
        return make([rebuild(part, leaf) for part in parts])
    made = object.__new__(kind)  # its checks, if any, were made on the real values
    for name, part in parts:
        object.__setattr__(made, name, rebuild(part, leaf))
    return made
