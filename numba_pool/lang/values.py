"""Run-time numbers, one or several lanes wide, and their arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from .trace import KernelError, current, shared

Number: TypeAlias = Any
"""A `Value`, or a Python number where it is known at compile time."""

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i4", "i8", "f4", "f8"))
I32 = ir.IntType(32)


def llvm_type(dtype: np.dtype, width: int = 1) -> ir.Type:
    if dtype.kind == "f":
        element = ir.FloatType() if dtype == FLOAT32 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if width == 1 else ir.VectorType(element, width)


def widths(lanes: int) -> list[int]:
    """Split lanes into the vectors that the target can hold: powers of two, widest first."""
    widest = current().target.widest_vector
    rest = lanes % widest
    return [widest] * (lanes // widest) + [
        1 << bit for bit in reversed(range(rest.bit_length())) if rest >> bit & 1
    ]


def width_of(part: ir.Value) -> int:
    return part.type.count if isinstance(part.type, ir.VectorType) else 1


def _operators(symbol: str) -> tuple[Callable[..., Value], Callable[..., Value]]:
    return lambda a, b: binary(symbol, a, b), lambda a, b: binary(symbol, b, a)


class Value:
    """A number that is known only when the kernel runs.

    Operators work lane by lane. A one-lane value, or a Python number, stands for the same
    number in every lane. Python numbers take the other operand's type, so float32 stays float32.
    """

    __slots__ = ("_parts", "_scope", "dtype", "lanes")

    def __init__(self, dtype: np.dtype, parts: Iterable[ir.Value]) -> None:
        self.dtype = dtype
        self._parts = tuple(parts)
        self._scope = current().scopes[-1]
        self.lanes = sum(map(width_of, self._parts))

    @property
    def parts(self) -> tuple[ir.Value, ...]:
        """The LLVM values that hold the lanes, split by `widths`."""
        if not self._scope.is_open:
            raise KernelError(
                "a value from inside a run-time loop or branch is used after it; "
                "assign it to a variable that is set before the `for` or `if` statement"
            )
        return self._parts

    @property
    def scalar(self) -> ir.Value:
        if self.lanes != 1:
            raise KernelError(f"one lane is needed here, but the value has {self.lanes}")
        return self.parts[0]

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __truediv__, __rtruediv__ = _operators("/")
    __floordiv__, __rfloordiv__ = _operators("//")
    __mod__, __rmod__ = _operators("%")
    __and__, __rand__ = _operators("&")
    __or__, __ror__ = _operators("|")
    __xor__, __rxor__ = _operators("^")
    __lshift__, __rlshift__ = _operators("<<")
    __rshift__, __rrshift__ = _operators(">>")
    __lt__, __gt__ = _operators("<")
    __le__, __ge__ = _operators("<=")
    __eq__ = _operators("==")[0]  # type: ignore[assignment]
    __ne__ = _operators("!=")[0]  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __pos__(self) -> Value:
        return self

    def __neg__(self) -> Value:
        return self * -1.0 if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return lanewise(lambda part: intrinsic("fabs", part), self.dtype, self)
        return where(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __pow__(self, exponent: Number) -> Value:
        return _library().power(self, exponent)

    def __rpow__(self, base: Number) -> Value:
        return _library().power(base, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        return _library().for_ufunc(ufunc)(*inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return _library().for_ufunc(function)(*arguments, **keywords)

    def __bool__(self) -> bool:
        return _library().decide(self)

    def __index__(self) -> int:
        raise KernelError("a run-time value is used where Python needs a number at compile time")

    def __repr__(self) -> str:
        return f"<run-time {self.dtype} x {self.lanes}>"


def _library() -> Any:
    from . import python  # written in terms of Value, so it loads after this module

    return python


def is_known(number: Number) -> bool:
    """Whether a number is fixed at compile time."""
    return not isinstance(number, Value)


def lanes_of(*numbers: Number) -> int:
    counts = {number.lanes for number in numbers if isinstance(number, Value)} - {1}
    if len(counts) > 1:
        raise KernelError(f"values of {sorted(counts)} lanes cannot be combined")
    return counts.pop() if counts else 1


def common_type(*numbers: Number) -> np.dtype:
    """Floats beat integers, wide beats narrow, and Python numbers give way."""
    for number in numbers:
        if not isinstance(number, (Value, int, float, np.number, np.bool_)):
            raise KernelError(f"a number is needed, not {number!r}")
    dtypes = [number.dtype for number in numbers if isinstance(number, Value)]
    if floats := [dtype for dtype in dtypes if dtype.kind == "f"]:
        return max(floats)
    if any(isinstance(number, (float, np.floating)) for number in numbers):
        return current().real
    if integers := [dtype for dtype in dtypes if dtype != BOOL]:
        dtype = np.result_type(*integers)
        return INT64 if dtype.kind == "f" else dtype
    truths = all(isinstance(number, (Value, bool, np.bool_)) for number in numbers)
    return BOOL if truths else current().index


def constant(numbers: Sequence[Any], dtype: np.dtype) -> Value:
    """A value with the given lanes."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            numbers = np.array(numbers, dtype).tolist()
    else:
        numbers = [int(bool(n) if dtype == BOOL else n) for n in numbers]
    parts, start = [], 0
    for width in widths(len(numbers)):
        lanes = numbers[start : start + width]
        parts.append(ir.Constant(llvm_type(dtype, width), lanes if width > 1 else lanes[0]))
        start += width
    return Value(dtype, parts)


@shared
def full(number: Number, dtype: np.dtype, lanes: int) -> Value:
    """Give a number a type and a lane count."""
    if is_known(number):
        return constant([number] * lanes, dtype)
    if number.dtype != dtype:
        return full(_converted(number, dtype), dtype, lanes)
    if number.lanes == lanes:
        return number
    builder, splats = current().builder, {1: number.scalar}
    for width in set(widths(lanes)) - {1}:
        empty = ir.Constant(llvm_type(dtype, width), ir.Undefined)
        first = builder.insert_element(empty, number.scalar, I32(0))
        splats[width] = builder.shuffle_vector(first, empty, ir.VectorType(I32, width)(None))
    return Value(dtype, [splats[width] for width in widths(lanes)])


def cast(number: Number, dtype: Any) -> Value:
    """Convert as C does: integers wrap, and floats are cut toward zero."""
    return full(number, np.dtype(dtype), lanes_of(number))


def _converted(value: Value, dtype: np.dtype) -> Value:
    source, builder = value.dtype, current().builder
    if dtype == BOOL:
        return binary("!=", value, 0)
    if source == BOOL:
        return where(value, constant([1], dtype), 0)
    grows = dtype.itemsize > source.itemsize
    if source.kind == "f" and dtype.kind == "f":
        emit = builder.fpext if grows else builder.fptrunc
    elif source.kind == "f":
        emit = builder.fptosi if dtype.kind == "i" else builder.fptoui
    elif dtype.kind == "f":
        emit = builder.sitofp if source.kind == "i" else builder.uitofp
    elif grows:
        emit = builder.sext if source.kind == "i" else builder.zext
    else:
        emit = builder.trunc
    return Value(dtype, [emit(part, llvm_type(dtype, width_of(part))) for part in value.parts])


def view(value: Value, dtype: Any) -> Value:
    """The same bits as another type of the same size."""
    dtype, builder = np.dtype(dtype), current().builder
    return Value(dtype, [builder.bitcast(p, llvm_type(dtype, width_of(p))) for p in value.parts])


def lanewise(emit: Callable[..., ir.Value], result: np.dtype, *numbers: Number) -> Value:
    """Bring numbers to one type and width, and emit an instruction for each of their parts."""
    dtype, lanes = common_type(*numbers), lanes_of(*numbers)
    operands = [full(number, dtype, lanes).parts for number in numbers]
    return Value(result, [emit(*parts) for parts in zip(*operands, strict=True)])


def type_suffix(llvm: ir.Type) -> str:
    if isinstance(llvm, ir.VectorType):
        return f"v{llvm.count}{llvm.element.intrinsic_name}"
    return str(llvm.intrinsic_name)


def intrinsic(name: str, *parts: ir.Value) -> ir.Value:
    trace, kind = current(), parts[0].type
    return trace.call(trace.target.intrinsic_name(name, kind), kind, *parts)


_FLOAT_OPERATIONS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INTEGER_OPERATIONS = {
    "+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_", "^": "xor", "<<": "shl",
}  # fmt: skip
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1, "<<": 0, ">>": 0}


@shared
def binary(symbol: str, a: Number, b: Number) -> Number:
    trace, dtype = current(), common_type(a, b)
    builder = trace.builder
    if symbol in ("<", "<=", "==", "!="):
        return _compare(symbol, dtype, a, b)
    if symbol == "/" and dtype.kind != "f":
        return cast(a, trace.real) / b
    if dtype.kind == "f":
        if symbol in ("//", "%"):
            whole = lanewise(lambda part: intrinsic("floor", part), dtype, a / b)
            return whole if symbol == "//" else a - whole * b
        if symbol not in _FLOAT_OPERATIONS:
            raise KernelError(f"`{symbol}` needs integers or truth values, not {dtype}")
        return lanewise(getattr(builder, _FLOAT_OPERATIONS[symbol]), dtype, a, b)
    if is_known(a) and symbol in "+*&|^":
        a, b = b, a
    if dtype == BOOL:
        if symbol not in "&|^":
            return binary(symbol, cast(a, trace.index), b)
        if is_known(b) and symbol != "^":
            return a if bool(b) == (symbol == "&") else bool(b)
    elif is_known(b) and b == _NEUTRAL.get(symbol):
        return a
    if symbol in ("//", "%"):
        whole = _floor_divide(dtype, a, b)
        return whole if symbol == "//" else a - whole * b
    if symbol == ">>":
        return lanewise(builder.ashr if dtype.kind == "i" else builder.lshr, dtype, a, b)
    return lanewise(getattr(builder, _INTEGER_OPERATIONS[symbol]), dtype, a, b)


def _compare(symbol: str, dtype: np.dtype, a: Number, b: Number) -> Value:
    builder = current().builder
    if dtype == BOOL:
        return binary(symbol, cast(a, INT32), cast(b, INT32))
    if dtype.kind == "f":
        emit = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        emit = builder.icmp_signed if dtype.kind == "i" else builder.icmp_unsigned
    return lanewise(lambda x, y: emit(symbol, x, y), BOOL, a, b)


def _floor_divide(dtype: np.dtype, a: Number, b: Number) -> Number:
    if is_known(b) and b > 0 and b & (b - 1) == 0:
        return a >> (int(b).bit_length() - 1)
    b = where(b == 0, 1, b)  # a CPU would trap
    if dtype.kind == "u":
        return quotient(a, b)
    whole = lanewise(current().builder.sdiv, dtype, a, b)
    return where((whole * b != a) & ((a < 0) != (b < 0)), whole - 1, whole)


@shared
def quotient(a: Number, b: Number) -> Number:
    """`a // b` for `a >= 0` and `b > 0`, which spares the correction for signs."""
    if is_known(b) and (is_known(a) or b == 1):
        return a // b
    return lanewise(current().builder.udiv, common_type(a, b), a, b)


@shared
def where(condition: Number, a: Number, b: Number) -> Number:
    """`a` in the lanes where the condition holds, and `b` in the others."""
    if is_known(condition):
        return a if condition else b
    dtype, lanes = common_type(a, b), lanes_of(condition, a, b)
    operands = full(condition, BOOL, lanes), full(a, dtype, lanes), full(b, dtype, lanes)
    parts = zip(*(operand.parts for operand in operands), strict=True)
    return Value(dtype, [current().builder.select(*part) for part in parts])


def _extreme(beats: Callable[[Any, Any], Any], a: Number, b: Number) -> Number:
    chosen = where(beats(a, b), a, b)
    is_float = isinstance(a, Value) and a.dtype.kind == "f"
    return where(a != a, a, chosen) if is_float else chosen


def maximum(a: Number, b: Number) -> Number:
    """The larger number, or NaN if either is."""
    return _extreme(operator.gt, a, b)


def minimum(a: Number, b: Number) -> Number:
    """The smaller number, or NaN if either is."""
    return _extreme(operator.lt, a, b)


def clamp(number: Number, low: Number, high: Number) -> Number:
    return minimum(maximum(number, low), high)
