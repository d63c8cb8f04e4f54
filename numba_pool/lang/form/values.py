"""Run-time numbers of the machine's own types, one or several lanes wide."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..errors import KernelError, NotKnownError
from .nodes import BOOL, COMPARISONS, FLOAT32, INT32, INT64, NOTHING, Node
from .trace import current, shared

Number: TypeAlias = Any
"""A `Value`, or a Python number where it is known at compile time.

The same geometry holds integers on the host and values in a kernel, which no union can express.
"""


def _operators(symbol: str) -> tuple[Callable[[Value, Number], Value], ...]:
    return lambda a, b: binary(symbol, a, b), lambda a, b: binary(symbol, b, a)


class Value:
    """A number that is known only when the kernel runs.

    Operators work lane by lane, as C's do: integers wrap at their own width. A one-lane value, or a
    Python number, stands for the same number in every lane, and takes the other operand's type.
    """

    __slots__ = ("_node", "dtype", "lanes", "scope")

    def __init__(self, node: Node) -> None:
        self._node, self.dtype, self.lanes = node, node.dtype, node.lanes
        self.scope = current().scopes[-1]

    @property
    def node(self) -> Node:
        if not self.scope.is_open:
            raise KernelError(
                "a value from inside a run-time loop or branch is used after it: "
                "pass it out in a variable, a list or a tuple"
            )
        return self._node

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
    __array_ufunc__ = None  # so that NumPy's scalars leave the work to the operators above

    def __neg__(self) -> Value:
        return self * -1.0 if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype == BOOL else -1)

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return intrinsic("fabs", self)
        return where(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __bool__(self) -> NoReturn:
        raise NotKnownError("a run-time value is tested in a function that is not marked @device")

    def __index__(self) -> NoReturn:
        raise NotKnownError("a run-time value is used where Python needs a number at compile time")

    def __repr__(self) -> str:
        return f"<run-time {self.dtype} x {self.lanes}>"


def record(
    op: str, *operands: Value, dtype: np.dtype = NOTHING, lanes: int = 1, detail: object = None
) -> Value:
    nodes = tuple([operand.node for operand in operands])
    return Value(current().record(Node(op, nodes, dtype, lanes, detail)))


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
        return FLOAT32
    if integers := [dtype for dtype in dtypes if dtype != BOOL]:
        dtype = np.result_type(*integers)
        return INT64 if dtype.kind == "f" else dtype
    truths = all(isinstance(number, (Value, bool, np.bool_)) for number in numbers)
    return BOOL if truths else current().index


def constant(numbers: Sequence[Number], dtype: np.dtype) -> Value:
    """A value with the given lanes."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            lanes = np.array(numbers, dtype).tolist()
    else:
        lanes = [int(bool(n) if dtype == BOOL else n) for n in numbers]
    return record("constant", dtype=dtype, lanes=len(lanes), detail=lanes)


@shared
def full(number: Number, dtype: np.dtype, lanes: int) -> Value:
    """Give a number a type and a lane count."""
    if is_known(number):
        return constant([number] * lanes, dtype)
    if number.dtype != dtype:
        return full(_converted(number, dtype), dtype, lanes)
    if number.lanes == lanes:
        return number
    if number.lanes != 1:
        raise KernelError(f"a value of {number.lanes} lanes is used where {lanes} are needed")
    return record("splat", number, dtype=dtype, lanes=lanes)


def cast(number: Number, dtype: DTypeLike) -> Value:
    """Convert as C does: integers wrap, and floats are cut toward zero."""
    return full(number, np.dtype(dtype), lanes_of(number))


def _converted(value: Value, dtype: np.dtype) -> Value:
    if dtype == BOOL:
        return value != 0
    if value.dtype == BOOL:
        return where(value, constant([1], dtype), 0)
    return record("convert", value, dtype=dtype, lanes=value.lanes)


@shared
def resized(bits: Value, dtype: np.dtype) -> Value:
    """An integer as another type, which is known to hold it."""
    if bits.dtype == dtype:
        return bits
    if bits.node.op == "constant":
        return record("constant", dtype=dtype, lanes=bits.lanes, detail=bits.node.detail)
    return record("resize", bits, dtype=dtype, lanes=bits.lanes)


def view(value: Value, dtype: DTypeLike) -> Value:
    """The same bits as another type of the same size."""
    return record("view", value, dtype=np.dtype(dtype), lanes=value.lanes)


def lanewise(
    op: str, *numbers: Number, result: np.dtype | None = None, detail: object = None
) -> Value:
    """Bring numbers to one type and width, and record an operation on them."""
    dtype, lanes = common_type(*numbers), lanes_of(*numbers)
    operands = [full(number, dtype, lanes) for number in numbers]
    return record(
        op, *operands, dtype=dtype if result is None else result, lanes=lanes, detail=detail
    )


def intrinsic(name: str, *numbers: Number) -> Value:
    """A function of floats that LLVM knows, such as `fabs`."""
    return lanewise("lanewise", *numbers, detail=lambda out, *parts: out.intrinsic(name, *parts))


_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1, "<<": 0, ">>": 0}


@shared
def binary(symbol: str, a: Number, b: Number) -> Number:
    dtype = common_type(a, b)
    if symbol in COMPARISONS:
        a, b = (cast(a, INT32), cast(b, INT32)) if dtype == BOOL else (a, b)
        return lanewise(symbol, a, b, result=BOOL)
    if dtype.kind == "f" or symbol == "/":
        if symbol not in ("+", "-", "*", "/"):
            raise KernelError(f"`{symbol}` needs integers or truth values, not {dtype}")
        return lanewise(symbol, a if dtype.kind == "f" else cast(a, FLOAT32), b)
    if is_known(a) and symbol in "+*&|^":
        a, b = b, a
    if dtype == BOOL:
        if symbol not in "&|^":
            return binary(symbol, cast(a, current().index), b)
        if is_known(b) and symbol != "^":
            return a if bool(b) == (symbol == "&") else bool(b)
    elif is_known(b) and b == _NEUTRAL.get(symbol):
        return a
    if symbol in ("//", "%"):
        whole = floor_divide(dtype, a, b)
        return whole if symbol == "//" else a - whole * b
    return lanewise(symbol, a, b)


def floor_divide(dtype: np.dtype, a: Number, b: Number) -> Number:
    """Division by zero gives zero. A CPU would trap on that, and on the least integer by -1."""
    if is_known(b) and b > 0 and b & (b - 1) == 0:
        return a >> (int(b).bit_length() - 1)
    if dtype.kind == "u":
        return where(b == 0, 0, quotient(a, where(b == 0, 1, b)))
    is_special = (b == 0) | (b == -1)
    whole = where(is_special, a * b, lanewise("divide", a, where(is_special, 1, b)))
    return where((whole * b != a) & ((a < 0) != (b < 0)) & (b != 0), whole - 1, whole)


@shared
def quotient(a: Number, b: Number) -> Number:
    """`a // b` for `a >= 0` and `b > 0`, which spares the correction for signs."""
    if is_known(b) and (is_known(a) or b == 1):
        return a // b
    return lanewise("quotient", a, b)


@shared
def where(condition: Number, a: Number, b: Number) -> Number:
    """`a` in the lanes where the condition holds, and `b` in the others."""
    if is_known(condition):
        return a if condition else b
    dtype, lanes = common_type(a, b), lanes_of(condition, a, b)
    operands = full(condition, BOOL, lanes), full(a, dtype, lanes), full(b, dtype, lanes)
    return record("select", *operands, dtype=dtype, lanes=lanes)


def rarely(condition: Number) -> Number:
    """The condition itself, with a hint for the branch that tests it."""
    return condition if is_known(condition) else record("rarely", condition, dtype=BOOL)


def negate(condition: Number) -> Number:
    return not condition if is_known(condition) else ~cast(condition, BOOL)


def _extreme(beats: Callable[[Number, Number], Number], a: Number, b: Number) -> Number:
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
