"""Messages that a running kernel sends to the host, and the memory that they pass through.

A message is its site's number, and two words for each number in it: a type's letter, and bits.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import Line

# A report is an array of int64. Only the first failure is kept, and the log holds what is printed.
CLAIMED, LOG_LENGTH, FAILURE = range(3)
MOST_NUMBERS = 30  # in a message
LOG = FAILURE + 2 + 2 * MOST_NUMBERS
LOG_WORDS = 1 << 20

_sites: dict[int, Site] = {}


@dataclass(frozen=True)
class Field:
    """The place of a run-time number in a text, as in an f-string."""

    conversion: int = -1
    spec: str = ""

    def filled(self, thing: object) -> str:
        convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(self.conversion)
        return format(convert(thing) if convert else thing, self.spec)


@dataclass(frozen=True)
class Site:
    """A place where a kernel fails with an error or, without one, prints."""

    error: type[BaseException] | None
    parts: tuple[str | Field, ...]
    line: Line | None = None

    @property
    def number(self) -> int:
        """The same in every process, since it is compiled in."""
        number = int.from_bytes(hashlib.sha256(repr(self).encode()).digest()[:7], "little") | 1
        _sites[number] = self
        return number

    @property
    def words(self) -> int:
        return 1 + 2 * sum(isinstance(part, Field) for part in self.parts)

    def text(self, words: Sequence[int]) -> str:
        """From a whole message."""
        numbers = map(_number, words[1::2], words[2::2])
        return "".join(p if isinstance(p, str) else p.filled(next(numbers)) for p in self.parts)


def site_of(number: int) -> Site:
    return _sites[number]


def _number(letter: int, bits: int) -> object:
    """A letter is a code of NumPy's. Past 127, it stands for the like type of Python's."""
    dtype = np.dtype(chr(letter & 127))
    wide = np.int64(bits).view({"f": "f8", "u": "u8"}.get(dtype.kind, "i8"))
    if letter >> 8:  # the device has no float64, and sent a float32's bits
        wide = np.int64(bits).astype("u4").view("f4")
    return wide.astype(dtype).item() if letter & 128 else wide.astype(dtype)
