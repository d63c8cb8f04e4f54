"""How a user's numbers are held in variables, where the paths of a branch or a loop meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..form.control import Variable
from ..form.nodes import BOOL, NOTHING, PRIVATE
from ..form.values import Number, Value
from ..syntax.dialect import MachineLayout
from ..syntax.patterns import Layout
from . import floats, integers
from .integers import LEAST, MOST, MOST_WIDE, Int
from .kinds import Kind
from .numbers import (
    Mixed,
    Numeric,
    Scalar,
    cases,
    convert,
    float_of,
    int_of,
    integer,
    kind_of,
    lanes_in,
    main_kind,
    truth_of,
)


@dataclass(frozen=True)
class _Part:
    """For the numbers of one kind."""

    kind: Kind
    text: str | None  # if they are all one known number
    known: Numeric = field(compare=False)
    low: int = 0
    high: int = 0
    is_wide: bool = False

    @classmethod
    def of(cls, number: Numeric) -> _Part:
        kind, is_run_time = main_kind(number), isinstance(number, Scalar)
        part = cls(kind, None if is_run_time else repr(number), None if is_run_time else number)
        if not kind.is_integer:
            return part
        if is_run_time:
            return replace(part, low=number.data.low, high=number.data.high).widened(number.data)
        held = int(integers.held(int(number), wide := integers.is_wide(number)))
        return replace(part, low=held, high=held, is_wide=wide)

    def widened(self, other: _Part | Int) -> _Part:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return replace(self, low=low, high=high, is_wide=self.is_wide or other.is_wide)

    def joined(self, other: _Part) -> _Part:
        return replace(self.widened(other), text=self.text if self.text == other.text else None)

    def open_ended(self) -> _Part:
        if not self.kind.is_integer:
            return self
        if self.kind.is_weak:
            return replace(self, low=LEAST, high=MOST_WIDE if self.is_wide else MOST)
        bits, is_signed = 8 * self.kind.dtype.itemsize, self.kind.dtype.kind == "i"
        return replace(self, low=-is_signed << bits - 1, high=(1 << bits - is_signed) - 1)

    @property
    def _has_sign(self) -> bool:
        return self.low < 0 and self.high > MOST

    def variables(self, lanes: int) -> list[Variable]:
        if self.text is not None:
            return []
        if not self.kind.is_integer:
            return [Variable(BOOL if self.kind.is_bool else floats.held_as(self.kind), lanes)]
        dtypes = [integers.type_for(self.low, self.high), *[BOOL] * self._has_sign]
        return [Variable(dtype, lanes) for dtype in dtypes]

    def pack(self, number: Numeric) -> list[Number | None]:
        if self.text is not None or number is None:
            return [None] * (self.text is None) * (1 + self._has_sign)
        if not self.kind.is_integer:
            return [truth_of(number) if self.kind.is_bool else float_of(number, self.kind)]
        data = int_of(number)
        bits = integers.resized(data.bits, integers.type_for(self.low, self.high))
        return [bits, data.is_negative] if self._has_sign else [bits]

    def unpack(self, values: Iterator[Value]) -> Numeric:
        if self.text is not None:
            return self.known
        if not self.kind.is_integer:
            return Scalar(self.kind, next(values))
        bits, sign = next(values), next(values) if self._has_sign else None
        return integer(Int(bits, self.low, self.high, self.is_wide, sign), self.kind)


@dataclass(frozen=True)
class NumberLayout:
    parts: tuple[_Part, ...] = ()  # by kind, with the main one last
    lanes: int = 1

    def including(self, thing: object) -> NumberLayout | None:
        if kind_of(thing) is None or len({1, self.lanes, lanes_in(thing)}) > 2:
            return None
        parts = {part.kind: part for part in self.parts}
        numbers = (
            [thing.main, *(n for _, n in thing.others)] if isinstance(thing, Mixed) else [thing]
        )
        for part in map(_Part.of, numbers):
            parts[part.kind] = parts[part.kind].joined(part) if part.kind in parts else part
        *others, main = (parts[kind] for kind in sorted(parts))
        if others:  # the main part also holds the others' numbers
            main = replace(main, text=None, low=min(main.low, 0), high=max(main.high, 1))
            main = main if main.kind.is_weak else main.open_ended()
        return NumberLayout((*others, main), max(self.lanes, lanes_in(thing)))

    def open_ended(self) -> NumberLayout:
        return replace(self, parts=tuple(part.open_ended() for part in self.parts))

    def variables(self) -> list[Variable]:
        flags = [Variable(BOOL, self.lanes) for _ in self.parts[:-1]]
        return flags + [variable for part in self.parts for variable in part.variables(self.lanes)]

    def pack(self, thing: object) -> list[Number | None]:
        *others, main = self.parts
        given = {main_kind(number): (flag, number) for flag, number in cases(thing)}
        found = [given.get(part.kind, (False, None)) for part in others]
        numbers = [number for _, number in found] + [convert(thing, main.kind)]
        packed = [n for part, it in zip(self.parts, numbers, strict=True) for n in part.pack(it)]
        return [flag for flag, _ in found] + packed

    def unpack(self, values: Sequence[Value]) -> object:
        flags, rest = values[: len(self.parts) - 1], iter(values[len(self.parts) - 1 :])
        *others, main = [part.unpack(rest) for part in self.parts]
        return Mixed(main, tuple(zip(flags, others, strict=True))) if others else main


class _AddressLayout(MachineLayout):
    """For the memory of an array, as when two arrays change places in a loop."""

    def including(self, thing: object) -> _AddressLayout | None:
        if not isinstance(thing, Value) or self.dtype not in (NOTHING, thing.dtype):
            return None
        made = thing._node
        is_reused = thing.dtype == PRIVATE and made.op == "allocate" and made.detail.is_in_loop
        return None if is_reused else _AddressLayout(thing.dtype)


def layout_of(thing: object) -> Layout | None:
    return _AddressLayout().including(thing) or NumberLayout().including(thing)
