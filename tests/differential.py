"""A random kernel on a device, against CPython with NumPy running the same text.

`python tests/differential.py BACKEND FIRST_SEED COUNT` runs many, and prints those that differ.
"""

import ast
import contextlib
import linecache
import math
import operator
import sys
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from grammar import FLOATS, INTEGERS, ITEMS, Writer

import numba_pool as npl

IS_NUMPY_2 = np.lib.NumpyVersion(np.__version__) >= "2.0.0"
HAS_WEAK_BFLOAT16 = type(ml_dtypes.bfloat16(1) + 0.1) is ml_dtypes.bfloat16 and IS_NUMPY_2
FAIR_REFUSALS = "truth values cannot be subtracted", "np.bool has no", "this one is larger"
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or_",
    ast.BitXor: "xor", ast.BitAnd: "and_", ast.USub: "neg", ast.Invert: "invert",
}  # fmt: skip


class Unspecified(Exception):
    """Where a uint32 or uint64 takes part, only the low bits of an overflow are fixed."""


def is_literal(node):
    kinds = ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop
    return all(isinstance(part, kinds) for part in ast.walk(node))


class _ThroughOperate(ast.NodeTransformer):
    def _call(self, op, *operands):
        name = ast.Constant(_OPERATORS[type(op)])
        return ast.Call(ast.Name("operate", ast.Load()), [name, *map(self.visit, operands)], [])

    def visit_BinOp(self, node):
        if is_literal(node):  # exact at any size, unless it divides by zero
            with contextlib.suppress(ZeroDivisionError):
                return ast.Constant(eval(ast.unparse(node)))
        return self._call(node.op, node.left, node.right)

    def visit_UnaryOp(self, node):
        is_not = isinstance(node.op, ast.Not)
        return self.generic_visit(node) if is_not else self._call(node.op, node.operand)

    def visit_AugAssign(self, node):
        old = ast.parse(ast.unparse(node.target), mode="eval").body
        return ast.Assign([self.visit(node.target)], self._call(node.op, old, node.value))


def _wrapped(number, dtype):
    return np.uint64(int(number) % 2**64).astype(dtype)


def _the_rule(has_unsigned):
    """The few places where a kernel is not plain CPython."""

    def operate(name, *operands):
        try:
            result = getattr(operator, name)(*operands)
        except ZeroDivisionError:
            if name != "truediv" and not any(isinstance(n, float) for n in operands):
                return 0
            return float(getattr(operator, name)(*map(np.float64, operands)))
        if type(result) is not int or -(2**63) <= result < 2**63:
            return result
        if not has_unsigned:
            return int(_wrapped(result, "i8"))
        if 0 <= result < 2**64 and max(operands) >= 2**63:
            return result
        raise Unspecified

    def total(terms):
        result = 0
        for term in terms:
            result = operate("add", result, term)
        return result

    casts = {name: lambda number, name=name: _wrapped(number, name) for name in INTEGERS}
    numpy = SimpleNamespace(**vars(np) | casts)
    return {"operate": operate, "sum": total, "abs": lambda n: operate("abs", n), "np": numpy}


class _Elements:
    def __init__(self, array):
        self.array, self.dtype = array, array.dtype

    def __getitem__(self, key):
        return int(self.array[key]) if self.dtype.kind in "iu" else self.array[key]

    def __setitem__(self, key, number):
        is_integer = self.dtype.kind in "iu"
        self.array[key] = _wrapped(number, self.dtype) if is_integer else float(number)


@contextlib.contextmanager
def _as_numpy_2():
    with warnings.catch_warnings(), np.errstate(all="ignore"), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore")
        if not IS_NUMPY_2:
            stack.callback(np._set_promotion_state, np._get_promotion_state())
            np._set_promotion_state("weak")
        yield


def _elements(rng, dtype):
    """Mostly small numbers, with some large ones and some at the ends of the type."""
    if dtype.kind == "b":
        return rng.random(ITEMS) < 0.5
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        ends = [info.min, info.max, info.max - 1, info.max // 2 + 1, 0, 1, -(info.min < 0)]
        small, large = rng.integers(0, 9, ITEMS), rng.integers(info.min, info.max, ITEMS, dtype)
    else:
        info = ml_dtypes.finfo(dtype)
        ends = [np.nan, np.inf, -np.inf, -0.0, 0, info.max, info.smallest_subnormal, 1]
        small, large = (rng.standard_normal(ITEMS) * size for size in (3, 1e4))
    rows = (
        small.astype(dtype),
        large.astype(dtype),
        np.array(ends, dtype)[rng.choice(len(ends), ITEMS)],
    )
    return np.stack(rows)[rng.choice(3, ITEMS, p=[0.55, 0.25, 0.2]), np.arange(ITEMS)]


@dataclass
class Case:
    seed: int
    text: str
    arrays: list  # the three results, and then the inputs
    scalars: tuple

    @classmethod
    def of(cls, seed, backend):
        rng = np.random.default_rng(seed)
        floats = FLOATS + [ml_dtypes.bfloat16] * (HAS_WEAK_BFLOAT16 and backend != "sycl")
        pools = [INTEGERS, floats, INTEGERS, INTEGERS, floats, [*floats, "f4", "f4", bool]]
        y, w, *inputs = (np.dtype(pool[rng.integers(len(pool))]) for pool in pools)
        results = np.zeros(ITEMS, y), np.zeros(ITEMS, w), np.zeros((ITEMS, 4))
        scalars = (
            int(rng.choice([3, 8, 12, 37, 100_000, -5])),
            float(rng.choice([0.25, -7.1, 1e-50])),
        )
        with np.errstate(over="ignore"):
            arrays = [*results, *(_elements(rng, dtype) for dtype in inputs)]
        return cls(seed, Writer(seed).program(), arrays, scalars)

    def _kernel(self, code, **names):
        file = f"<program {self.seed}>"
        linecache.cache[file] = len(self.text), None, self.text.splitlines(True), file
        space = {"np": np, "math": math, "SimpleNamespace": SimpleNamespace, "ROW": (5, -2, 9)}
        space |= {"TABLE": np.array([200, 7, 255], "u1"), **names}
        exec(compile(code, file, "exec"), space)
        return space["kernel"]

    def expected(self):
        """The results, and the items for which CPython gives any."""
        tree = ast.fix_missing_locations(_ThroughOperate().visit(ast.parse(self.text)))
        names = self.text + "".join(array.dtype.name for array in self.arrays)
        rule = _the_rule("uint32" in names or "uint64" in names)
        kernel, arrays = (
            self._kernel(tree, **rule, TABLE=(200, 7, 255)),
            [a.copy() for a in self.arrays],
        )
        items = []
        for i in range(ITEMS):
            # NumPy refuses to subtract truth values, and to mix its integers with larger ones.
            with _as_numpy_2(), contextlib.suppress(Unspecified, OverflowError, TypeError):
                kernel(i, *map(_Elements, arrays), *self.scalars)
                items.append(i)
        return arrays[:3], items

    def actual(self, device):
        arrays = [npl.to_device(array.copy(), device) for array in self.arrays]
        npl.parallel_for(npl.kernel(self._kernel(self.text)), ITEMS, *arrays, *self.scalars).wait()
        return [npl.to_numpy(array) for array in arrays[:3]]

    def compare(self, device):
        """Returns how many items were compared."""
        expected, items = self.expected()
        try:
            actual = self.actual(device)
        except npl.KernelError as error:
            if any(reason in str(error) for reason in FAIR_REFUSALS):
                return 0
            raise AssertionError(f"seed {self.seed} is refused: {error}\n{self.text}") from error
        for name, ours, theirs in zip(("y", "w", "last"), actual, expected, strict=True):
            for i in items:
                assert repr(ours[i].tolist()) == repr(theirs[i].tolist()), (
                    f"seed {self.seed}: {name}[{i}] is {ours[i]!r}, not {theirs[i]!r}, "
                    f"for {[array[i] for array in self.arrays[3:]]} of "
                    f"{[array.dtype.name for array in self.arrays]}, {self.scalars}\n{self.text}"
                )
        return len(items)


if __name__ == "__main__":
    backend, first, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    compared, differing = [], 0
    for seed in range(first, first + count):
        try:
            compared.append(Case.of(seed, backend).compare(backend))
        except Exception as error:
            differing += 1
            print(seed, type(error).__name__, error, flush=True)
    print(
        f"{count} programs, {differing} differ, {compared.count(0)} are refused, "
        f"{sum(compared)} items agree"
    )
