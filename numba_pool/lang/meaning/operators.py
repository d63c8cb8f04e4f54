"""Python's operators on numbers, by their names in the `operator` module."""

from __future__ import annotations

import functools
import itertools
import operator

import numpy as np

from ..errors import KernelError
from ..form.target import target
from ..form.values import Number, negate
from . import floats, integers
from .context import guarded, real
from .integers import LEAST, MOST_WIDE, Int
from .kinds import BOOL, FLOAT, INT, NP_BOOL, NP_FLOAT64, NP_INT8, Kind, promoted
from .numbers import (
    Mixed,
    Numeric,
    Scalar,
    Unknown,
    are_identical,
    cases,
    convert,
    each_case,
    fail_if,
    float_of,
    int_of,
    integer,
    main_kind,
    select,
    truth_of,
    truth_value,
)

COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"
_BITWISE = "and", "or", "xor"
_ON_FLOATS = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", *COMPARISONS
_SYMBOLS = {"floordiv": "//", "mod": "%"}


def _python(name: str, *operands: object) -> Numeric:
    return getattr(operator, f"__{name}__")(*operands)


def _are_known(*numbers: Numeric) -> bool:
    return not any(isinstance(number, Unknown) for number in numbers)


def _float_kind(name: str, a: Numeric, b: Numeric) -> Kind | None:
    """The kind that an operator first converts both numbers to, if that is a float."""
    kinds = main_kind(a), main_kind(b)
    kind, has_float = promoted(*kinds), any(kind.is_float for kind in kinds)
    if name in COMPARISONS:
        is_exact = not has_float or (kind is FLOAT and INT in kinds)
        return None if is_exact else kind
    if name == "truediv" and not kind.is_float:
        return None if kind.is_weak else NP_FLOAT64
    return kind if kind.is_float else None


def binary(name: str, a: Numeric, b: Numeric) -> Numeric:
    if not isinstance(a, Mixed) and not isinstance(b, Mixed):
        return _binary(name, a, b)
    kind = _float_kind(name, a, b)
    if kind is None:
        return each_case(functools.partial(_binary, name), [a, b])
    result = _on_floats(name, kind, a, b)
    for (in_a, x), (in_b, y) in itertools.product(cases(a), cases(b)):
        if _float_kind(name, x, y) is not kind:
            with guarded(in_a & in_b):
                own = _binary(name, x, y)
            is_covered = _are_known(x, y, own) and are_identical(
                convert(own, main_kind(result)), _on_floats(name, kind, x, y)
            )
            result = select(in_a & in_b, own, result, is_covered)
    return result


def _binary(name: str, a: Numeric, b: Numeric) -> Numeric:
    if kind := _float_kind(name, a, b):
        return _on_floats(name, kind, a, b)
    kind = promoted(main_kind(a), main_kind(b))
    if name in COMPARISONS:
        return truth_value(_compare_exactly(name, a, b), BOOL if kind.is_weak else NP_BOOL)
    if kind.is_bool and (name in _BITWISE or (kind is NP_BOOL and name in ("add", "mul", "sub"))):
        if name == "sub":
            raise TypeError("NumPy's truth values cannot be subtracted: use ^, or int() first")
        logic = {"add": "or", "mul": "and"}.get(name, name)
        return truth_value(_python(logic, truth_of(a), truth_of(b)), kind)
    if kind.is_weak:
        return _on_integers(name, convert(a, INT), convert(b, INT))
    return _on_numpy_integers(name, NP_INT8 if kind.is_bool else kind, a, b)


def _on_floats(name: str, kind: Kind, a: Numeric, b: Numeric) -> Numeric:
    if name not in _ON_FLOATS:
        raise TypeError(f"`{name}` takes integers, not a {kind}: convert with int() first")
    a, b = convert(a, kind), convert(b, kind)
    result = kind if name not in COMPARISONS else BOOL if kind.is_weak else NP_BOOL
    if _are_known(a, b):
        held = floats.held_as(kind).type
        with np.errstate(all="ignore"):
            return result.type(_python(name, held(a), held(b)))
    x, y = float_of(a, kind), float_of(b, kind)
    if name in COMPARISONS:
        return Scalar(result, _python(name, target().for_comparing(x), y))
    if name in _SYMBOLS:
        value = floats.divide(x, y)[name == "mod"]
    elif name == "pow":
        value = floats.power(x, y, float(b) if _are_known(b) else None)
    else:
        value = target().combined(_python(name, x, y))
    return Scalar(kind, floats.rounded(value, kind))


def _is_huge(number: Numeric) -> bool:
    """A literal may lie beyond what a kernel's integers hold."""
    return isinstance(number, int) and not LEAST <= number <= MOST_WIDE


def _compare_exactly(name: str, a: Numeric, b: Numeric) -> Number:
    if _are_known(a, b):
        return _python(name, *(n.item() if isinstance(n, np.generic) else n for n in (a, b)))
    if main_kind(a) is FLOAT or main_kind(b) is FLOAT:
        x, n = (a, b) if main_kind(a) is FLOAT else (b, a)
        value = target().for_comparing(float_of(x, FLOAT))
        if _are_known(n) and (_is_huge(n) or float(real().type(n)) == n):
            pair: tuple[Number, Number] = float(n), value
        else:
            pair = floats.order(int_of(n), value)
        return _python(name, *(pair if n is a else pair[::-1]))
    if _is_huge(a) or _is_huge(b):
        return _python(name, *(n if _is_huge(n) else 0 for n in (a, b)))
    x, y = int_of(a), int_of(b)
    if name in ("eq", "ne"):
        holds = integers.equal(x, y)
    else:
        holds = integers.less(x, y) if name in ("lt", "ge") else integers.less(y, x)
    return holds if name in ("eq", "lt", "gt") else negate(holds)


def _on_integers(name: str, a: Numeric, b: Numeric) -> Numeric:
    is_signed_count = name in ("lshift", "rshift", "pow")
    if _are_known(a, b) and not (is_signed_count and b < 0):
        return _on_known_integers(name, a, b)
    if _is_huge(a) or _is_huge(b):
        if name == "mod" and are_identical(b, 2**64):
            return integer(int_of(a).wrapped(np.dtype("u8")))
        if name == "truediv":
            return _on_floats(name, FLOAT, a, b)
        if name not in ("add", "sub", "mul", *_BITWISE):
            raise KernelError("a kernel holds integers in 64 bits, and this one is larger")
    x, y = int_of(a), int_of(b)
    if name == "truediv":
        return Scalar(FLOAT, floats.ratio(x, y, FLOAT))
    if name == "pow":
        whole = integer(integers.power(x, y))
        if y.low >= 0:
            return whole
        return select(y.is_negative, Scalar(FLOAT, floats.negative_power(x, y, FLOAT)), whole)
    if is_signed_count:
        fail_if(y.is_negative, ValueError, "negative shift count")
    return integer(_wrapping(name, x, y))


def _wrapping(name: str, x: Int, y: Int) -> Int:
    if name in _BITWISE:
        return integers.bitwise(name, x, y)
    if name in _SYMBOLS:
        return integers.divide(_SYMBOLS[name], x, y)
    if name == "matmul":
        raise TypeError("`@` takes arrays, which a kernel multiplies in a loop")
    return getattr(integers, "power" if name == "pow" else name)(x, y)


def _on_known_integers(name: str, a: int, b: int) -> Numeric:
    """The same results as at run time, so that unrolling changes none."""
    is_wide = integers.is_wide(a) or (integers.is_wide(b) and "shift" not in name and name != "pow")
    if name == "truediv":
        return a / b if b and real() == np.float64 else _on_floats(name, FLOAT, a, b)
    if name in _SYMBOLS and b == 0:
        return integers.held(0, is_wide)
    if name == "pow":
        return integers.held(pow(a, b, 2**64) - 2**64 * (a < 0 and b % 2), is_wide)
    result = _python(name, a, min(b, 64) if name == "lshift" else b)
    return integers.held(result, is_wide)


def _on_numpy_integers(name: str, kind: Kind, a: Numeric, b: Numeric) -> Numeric:
    """NumPy refuses a Python integer that its type cannot hold. Here both count as Python's."""
    limits, fits = np.iinfo(kind.dtype), True
    for number in (n for n in (a, b) if main_kind(n) is INT):
        is_above = _compare_exactly("ge", number, limits.min)
        fits = fits & is_above & _compare_exactly("le", number, limits.max)
    with guarded(negate(fits)):
        plain = None if fits is True else _on_integers(name, convert(a, INT), convert(b, INT))
    if fits is False:
        return plain
    a, b = (convert(convert(number, kind), INT) for number in (a, b))
    if name in ("lshift", "rshift"):  # a negative count is taken for a large one
        b = select(_compare_exactly("lt", b, 0), 64, b)
    if name == "pow":
        with guarded(fits):
            is_negative = _compare_exactly("lt", b, 0)
            fail_if(is_negative, ValueError, "NumPy's integers have no negative powers")
    is_folded = _are_known(a, b) and not (name == "pow" and b < 0)
    whole = (
        _on_integers(name, a, b) if is_folded else integer(_wrapping(name, int_of(a), int_of(b)))
    )
    return select(fits, convert(whole, kind), plain)


def unary(name: str, number: Numeric) -> Numeric:
    """`neg`, `pos`, `invert` or `abs`."""
    return each_case(functools.partial(_unary, name), [number])


def _unary(name: str, number: Numeric) -> Numeric:
    kind = main_kind(number)
    if (kind.is_float and name == "invert") or (kind is NP_BOOL and name in ("neg", "pos")):
        raise TypeError(f"a {kind} has no `{name}`: convert it with int() first")
    if kind is NP_BOOL:
        return truth_value(negate(truth_of(number)), kind) if name == "invert" else number
    if kind.is_float and isinstance(number, Scalar):
        x = number.data
        return Scalar(kind, floats.negative(x) if name == "neg" else abs(x) if name == "abs" else x)
    if kind.is_float:
        return _python(name, number)
    number, kind = convert(number, INT), INT if kind is BOOL else kind
    if name == "abs" and isinstance(number, Scalar):
        number = integer(integers.absolute(number.data))
    elif name != "pos" and (name != "abs" or number < 0):
        number = _on_integers("sub", -1 if name == "invert" else 0, number)
    return convert(number, kind)
