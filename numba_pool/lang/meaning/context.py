"""What the tracing of a user's function goes by."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from ..errors import Line
from ..form.details import Allocation
from ..form.nodes import FLOAT32, FLOAT64, INT32, INT64
from ..form.target import target
from ..form.trace import setting
from ..form.values import Number
from ..syntax.iteration import Place
from .snapshots import Snapshot


@dataclass
class Context:
    snapshot: Snapshot
    checks_indices: bool = True
    group_size: int = 0  # of an `NdRange`
    private_lines: set[Line | None] = field(default_factory=set)  # whose np.zeros is private memory
    made: dict[int, tuple[np.ndarray, Line | None, Place]] = field(default_factory=dict)
    guard: Number = True  # where it is false, what is being worked out is not used, and cannot fail
    scratch: dict[np.dtype, Allocation] = field(default_factory=dict)  # of the group's functions
    tables: dict[object, np.ndarray] = field(default_factory=dict)


_context: ContextVar[Context] = ContextVar("context")
within = functools.partial(setting, _context)


def context() -> Context:
    return _context.get()


def real() -> np.dtype:
    """What holds Python's floats. On the host, that is their own type."""
    return FLOAT64 if target().has_float64 else FLOAT32


def small_integer() -> np.dtype:
    """What holds an integer that is known to fit 32 bits."""
    return INT32 if target().prefers_int32 or not target().runs_groups else INT64


@contextmanager
def guarded(condition: Number) -> Iterator[None]:
    before = context().guard
    context().guard = before & condition
    try:
        yield
    finally:
        context().guard = before
