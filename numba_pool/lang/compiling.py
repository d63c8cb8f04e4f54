"""The way from a kernel's Python to an LLVM module."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from llvmlite import ir

from .arguments import Form
from .emit import emit
from .form.nodes import GLOBAL, INT32, INT64, Body, walk
from .form.target import Target, targeting
from .form.trace import Facts, Trace, current, recording
from .form.values import Value, record
from .passes.pruning import prune

NARROW_LIMIT = 1 << 30  # sums of two such numbers still fit in 32 bits


@dataclass(frozen=True)
class Parameters:
    """What a launch passes, as the kernel receives it."""

    begin: Value  # the range of its items or, if it has work-groups, of those
    end: Value
    batch: Value  # how many of them are worth running in a row
    arrays: Iterator[Value]
    scalars: Iterator[Value]


class Traceable(Protocol):
    may_alias: bool  # whether an array that it writes may overlap another

    def record(self, form: Form, given: Parameters) -> None:
        """Record all that one call of the compiled function does."""


@dataclass(frozen=True)
class Signature:
    """Everything that decides a kernel's code. Launches with equal signatures share it."""

    kernel: Traceable
    target: Target
    form: Form
    scalars: tuple[np.dtype, ...]
    arrays: int
    is_narrow: bool  # every length and offset is below `NARROW_LIMIT`
    few_items: bool  # every item's index is below 2**31

    def description(self) -> str:
        """Text that is the same in every process."""
        return re.sub(" at 0x[0-9a-f]+", "", repr((self.kernel, self.form, self.is_narrow)))


def index_type(target: Target, is_narrow: bool) -> np.dtype:
    return INT32 if is_narrow and target.prefers_int32 else INT64


@dataclass(frozen=True)
class Traced:
    module: ir.Module
    facts: Facts


@contextmanager
def receiving(signature: Signature) -> Iterator[Parameters]:
    """Record the start of a kernel."""
    target, is_narrow = signature.target, signature.is_narrow
    trace = Trace(index_type(target, is_narrow), INT32 if is_narrow else INT64, signature.few_items)
    with targeting(target), recording(trace):
        arrays = [record("array", dtype=GLOBAL, detail=n) for n in range(signature.arrays)]
        scalars = [record("scalar", dtype=t, detail=n) for n, t in enumerate(signature.scalars)]
        begin, end, batch, *others = scalars
        yield Parameters(begin, end, batch, iter(arrays), iter(others))


def trace_kernel(signature: Signature) -> Traced:
    """The function takes the launch's arrays, then its tables, and then a report if it has one."""
    with receiving(signature) as given:
        signature.kernel.record(signature.form, given)
        trace, target = current(), signature.target
    body = prune(trace.close())
    count = _number_own_arrays(body, signature.arrays, trace.facts)
    module = emit(body, target, count, signature.scalars, signature.kernel.may_alias)
    return Traced(module, trace.facts)


def _number_own_arrays(body: Body, given: int, facts: Facts) -> int:
    """Returns the number of all arrays."""
    own = [node for node in walk(body) if node.op in ("table", "report")]
    tables = {id(node.detail): node.detail for node in own if node.op == "table"}
    facts.tables = list(tables.values())
    facts.reports = any(node.op == "report" for node in own)
    for node in own:
        number = list(tables).index(id(node.detail)) if node.op == "table" else len(tables)
        node.op, node.detail = "array", given + number
    return given + len(tables) + facts.reports
