"""Kernels, and their way from Python to an LLVM module."""

from __future__ import annotations

import functools
import linecache
import re
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from .arguments import Slot, flatten, grid_among, rebuild
from .fingerprint import fingerprint
from .memory import Buffer
from .python import is_ours
from .rewrite import device
from .target import Target
from .trace import KernelError, Learned, Retrace, Trace
from .values import FLOAT32, FLOAT64, INT32, INT64, Value, intrinsic, llvm_type

_NARROW_LIMIT = 1 << 30  # sums of two such numbers still fit in 32 bits


class Kernel:
    """A function of a linear work-item index, and of arguments that all work-items share."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.body = device(function)
        functools.update_wrapper(self, function)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<kernel {self.function.__qualname__}>"


def kernel(function: Callable[..., None]) -> Kernel:
    """Make a kernel of `function(item, *arguments)`."""
    if not isinstance(function, types.FunctionType):
        raise TypeError(f"function must be a Python function, not a {type(function).__name__}")
    return Kernel(function)


@dataclass(frozen=True)
class Signature:
    """Everything that decides a kernel's code. Launches with equal signatures share it."""

    kernel: Kernel
    target: Target
    form: Any
    scalars: tuple[np.dtype, ...]
    arrays: int
    real: np.dtype
    is_narrow: bool
    few_items: bool
    surroundings: Any  # what a user's kernel reads besides its arguments

    def description(self) -> str:
        """Text that is the same in every process."""
        return re.sub(" at 0x[0-9a-f]+", "", repr((self.kernel, self.form, self.is_narrow)))

    @property
    def index(self) -> np.dtype:
        return INT32 if self.is_narrow and self.target.prefers_int32 else INT64


def signature_of(
    kernel: Kernel, target: Target, items: range, batch: int, arguments: Sequence[Any]
) -> tuple[Signature, list[int], list[Any]]:
    """Split a launch into its signature, the slots of its arrays and its scalars."""
    leaves: list[Any] = [items.start, items.stop, batch]
    form = flatten(tuple(arguments), leaves)
    slots = [leaf.number for leaf in leaves if type(leaf) is Slot]
    scalars = [leaf for leaf in leaves if type(leaf) is not Slot]
    is_narrow = all(abs(scalar) < _NARROW_LIMIT for scalar in scalars if type(scalar) is int)
    has_doubles = any(isinstance(a, Buffer) and a.format.name == "float64" for a in arguments)
    real = FLOAT64 if has_doubles else FLOAT32
    passed_as: dict[type, Any] = {
        int: INT32 if is_narrow and target.prefers_int32 else INT64,
        float: real,
    }
    dtypes = tuple(np.dtype(passed_as.get(type(s), type(s))) for s in scalars)
    few_items = items.stop <= 1 << 31
    read = None if is_ours(kernel.function.__globals__) else fingerprint(kernel.function, form)
    signature = Signature(
        kernel, target, form, dtypes, len(slots), real, is_narrow, few_items, read
    )
    return signature, slots, scalars


@dataclass(frozen=True)
class Traced:
    module: ir.Module
    written: frozenset[int]  # the positions, among the arrays, of those that the kernel writes


def trace_kernel(signature: Signature) -> Traced:
    """Trace a kernel into a module for its target."""
    learned = Learned()
    while True:
        with suppress(Retrace), blaming(signature.kernel.function):
            return _trace_once(signature, learned)


def _trace_once(signature: Signature, learned: Learned) -> Traced:
    target, module = signature.target, ir.Module("kernel")
    kinds = [llvm_type(dtype) for dtype in signature.scalars]
    function = target.define(module, signature.arrays, kinds)
    builder = ir.IRBuilder(function.append_basic_block())
    first = function.append_basic_block()  # the entry block is kept for private memory
    builder.branch(first)
    builder.position_at_end(first)
    coordinate = INT32 if signature.is_narrow else INT64
    trace = Trace(
        target, builder, signature.index, coordinate, signature.real, signature.few_items,
        learned,
    )  # fmt: skip
    with trace.running():
        addresses, values = target.receive(signature.arrays, kinds)
        pointers, given = iter(addresses), zip(signature.scalars, values, strict=True)
        scalars = (Value(dtype, [value]) for dtype, value in given)
        begin, end, batch = next(scalars), next(scalars), next(scalars)
        arguments = rebuild(
            signature.form, lambda kind: next(pointers if kind is Slot else scalars)
        )
        for item in target.work_items(begin, end, batch, grid_among(arguments)):
            if signature.kernel.body(item, *arguments) is not None:
                raise KernelError("a kernel returns nothing: it writes to its arrays")
    builder.ret_void()
    if (rewritten := trace.read & trace.written) - learned.rewritten:
        learned.rewritten |= rewritten  # their loads cannot be reused
        raise Retrace
    return Traced(module, frozenset(n for n, a in enumerate(addresses) if a.name in trace.written))


class _AnyTarget(Target):
    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        return Value(arguments[0].dtype, [intrinsic(name, *(a.scalar for a in arguments))])


def trace_function(function: Callable[[Value], Value], real: np.dtype) -> str:
    """The code of a function of one float, as text that changes whenever its meaning does."""
    signature = ir.FunctionType(llvm_type(real), [llvm_type(real)])
    builder = ir.IRBuilder(ir.Function(ir.Module(), signature, "step").append_basic_block())
    with Trace(_AnyTarget(), builder, INT32, INT32, real, True, Learned()).running():
        builder.ret(function(Value(real, builder.function.args)).scalar)
    return str(builder.function)


@contextmanager
def blaming(function: Any) -> Iterator[None]:
    """Report any failure to trace as a KernelError that shows the user's own line."""
    try:
        yield
    except (Retrace, MemoryError):
        raise
    except Exception as error:
        if hasattr(error, "place"):
            raise
        file, line = _users_line(function, error)
        reason = error if isinstance(error, KernelError) else f"{type(error).__name__}: {error}"
        name = getattr(function, "__name__", repr(function))
        blamed = KernelError(
            f"cannot compile the function {name}: {reason}\n"
            f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'
        )
        blamed.place = file, line  # type: ignore[attr-defined]
        raise blamed from error


def _users_line(function: Any, error: Exception) -> tuple[str, int]:
    """The innermost line of a traceback that lies outside this package and its tools."""
    code = getattr(function, "__code__", None)
    place = (code.co_filename, code.co_firstlineno) if code else ("?", 0)
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).split(".")[0]
        if package not in ("numba_pool", "llvmlite", "numpy", "contextlib"):
            place = frame.f_code.co_filename, line
    return place
