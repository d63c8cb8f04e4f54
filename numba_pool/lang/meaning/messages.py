"""Text with run-time numbers in it, for `print`, `assert`, `raise` and index errors."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from ..errors import KernelError
from ..form.nodes import FLOAT64, INT64
from ..form.sites import MOST_NUMBERS, Field, Site
from ..form.values import Number, Value, cast, record, resized, view, where
from ..syntax.flow import Unreachable, flow
from ..syntax.state import Inert
from .context import real
from .integers import MOST
from .kinds import NP_FLOAT32
from .numbers import Numeric, Unknown, cases, float_of, int_of, lanes_in, main_kind

_AS_TEXT = Field(ord("s"))


@dataclass(frozen=True, eq=False)
class Text(Inert):
    parts: tuple[str | Field, ...]
    numbers: tuple[Numeric, ...]  # one for each field

    def __str__(self) -> NoReturn:
        raise KernelError("text with a run-time number in it can only be printed or raised")

    def words(self) -> list[Value]:
        if len(self.numbers) > MOST_NUMBERS:
            raise KernelError(f"a message can hold {MOST_NUMBERS} numbers, not {len(self.numbers)}")
        return [cast(word, INT64) for number in self.numbers for word in _words(number)]


def text_of(thing: object, field: Field = _AS_TEXT) -> Text:
    if isinstance(thing, Text) and field in (_AS_TEXT, Field()):
        return thing
    if isinstance(thing, Unknown):
        if lanes_in(thing) > 1:
            raise KernelError("lanes cannot be printed together: pick one")
        for _, number in cases(thing):
            field.filled(main_kind(number).type(1))  # a bad format fails now
        return Text((field,), (thing,))
    if type(thing) in (tuple, list) and not field.spec:
        assert isinstance(thing, (tuple, list))
        parts = [text_of(part, Field(ord("r"))) for part in thing]
        ends = "[]" if isinstance(thing, list) else ("(", ",)" if len(parts) == 1 else ")")
        return joined([ends[0], joined(parts, ", "), ends[1]])
    if isinstance(thing, Inert):
        raise KernelError("only numbers and constant text can be printed")
    return Text((field.filled(thing),), ())


def joined(things: Iterable[object], separator: str = "") -> Text:
    texts = [text_of(thing) for thing in things]
    parts = [part for text in texts for part in (separator, *text.parts)][1:]
    return Text(tuple(parts), tuple(number for text in texts for number in text.numbers))


def _words(number: Numeric) -> tuple[Number, Number]:
    """See `Site`."""
    letter: Number = 0
    bits: Number = 0
    for flag, case in cases(number):
        own_letter, own_bits = _words_of_one_kind(case)
        letter, bits = where(flag, own_letter, letter), where(flag, own_bits, bits)
    return letter, bits


def _words_of_one_kind(number: Numeric) -> tuple[Number, Number]:
    kind = main_kind(number)
    letter = ord((NP_FLOAT32 if kind.dtype.name == "bfloat16" else kind).dtype.char)
    letter += 128 * kind.is_weak
    if kind.is_float:
        bits = view(cast(float_of(number, kind), real()), f"u{real().itemsize}")
        return letter + 256 * (real() != FLOAT64), cast(bits, INT64)
    data = int_of(number)
    if kind.is_weak and data.high > MOST:
        letter = where(data.is_negative, letter, ord("Q") + 128)
    return letter, resized(data.bits, INT64)


def fail(error: type[BaseException], *message: object) -> NoReturn:
    text = joined(message, " ")
    record("fail", *text.words(), detail=Site(error, text.parts, flow().line))
    raise Unreachable


def show(
    *things: object, sep: str | None = None, end: str | None = None, flush: bool = False
) -> None:
    text = joined([joined(things, " " if sep is None else sep), "\n" if end is None else end])
    record("print", *text.words(), detail=Site(None, text.parts))
