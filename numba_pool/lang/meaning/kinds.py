"""The types that a number can have in Python, and how NumPy 2 combines them.

The rules are spelled out here, since the NumPy that is installed may be older.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from ..form.formats import NUMBER_NAMES

_ORDER = [
    "bool", "np.bool", "int", "np.int8", "np.uint8", "np.int16", "np.uint16", "np.int32",
    "np.uint32", "np.int64", "np.uint64", "float", "np.float16", "np.bfloat16", "np.float32",
    "np.float64",
]  # fmt: skip


@functools.total_ordering
@dataclass(frozen=True, eq=False)
class Kind:
    """Where a variable has one of several kinds, the last in this order can stand for them all."""

    rank: int
    type: type
    dtype: np.dtype  # NumPy's nearest

    @property
    def is_weak(self) -> bool:
        return self.type in (bool, int, float)

    @property
    def is_bool(self) -> bool:
        return self.dtype.kind == "b"

    @property
    def is_float(self) -> bool:
        return self.dtype.kind not in "biu"

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    def __lt__(self, other: Kind) -> bool:
        return self.rank < other.rank

    def __repr__(self) -> str:
        return _ORDER[self.rank]


_kinds: dict[str, Kind] = {}


@functools.cache
def numpy_kind(dtype: np.dtype | str) -> Kind:
    """Always the same object, for any spelling of a type."""
    dtype = np.dtype(np.dtype(dtype).name)
    return _kinds.setdefault(dtype.name, Kind(_ORDER.index(f"np.{dtype.name}"), dtype.type, dtype))


BOOL, INT, FLOAT = (
    Kind(_ORDER.index(kind.__name__), kind, np.dtype(code))
    for kind, code in ((bool, "?"), (int, "i8"), (float, "f8"))
)
NP_BOOL, NP_INT8, NP_FLOAT32, NP_FLOAT64 = map(numpy_kind, ("?", "i1", "f4", "f8"))


def known_kind(thing: object) -> Kind | None:
    """None if it is not a number that a kernel can hold."""
    if isinstance(thing, np.generic):
        return numpy_kind(thing.dtype) if thing.dtype.name in NUMBER_NAMES else None
    if isinstance(thing, int):
        return BOOL if isinstance(thing, bool) else INT
    return FLOAT if isinstance(thing, float) else None


def element_kind(dtype: np.dtype) -> Kind:
    """What reading an array gives."""
    return INT if dtype.kind in "iu" else numpy_kind(dtype)


def promoted(a: Kind, b: Kind) -> Kind:
    """Python's numbers are weak: they take a NumPy number's type, if that is of their sort."""
    if a.is_weak and b.is_weak:
        return max(a, b)
    if a.is_weak or b.is_weak:
        weak, strong = (a, b) if a.is_weak else (b, a)
        is_lower = not strong.is_float and (weak.is_float or (weak is INT and strong.is_bool))
        return numpy_kind(weak.dtype) if is_lower else strong
    low, high = sorted((a, b))
    if high.dtype.name == "bfloat16" and low is not high:
        return high if low.dtype.itemsize == 1 else promoted(low, NP_FLOAT32)
    return high if low.dtype.name == "bfloat16" else numpy_kind(np.promote_types(a.dtype, b.dtype))


def strong(kind: Kind) -> Kind:
    return numpy_kind(kind.dtype)


def as_float_kind(kind: Kind) -> Kind:
    """The type in which one of NumPy's functions of floats works on a number."""
    return strong(kind) if kind.is_float else numpy_kind(np.promote_types(kind.dtype, "f2"))
