"""A user's kernel as something to compile: its arguments, its range and its surroundings."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .arguments import Form, flatten, rebuild
from .compiling import NARROW_LIMIT, Parameters, Signature, index_type, receiving
from .errors import KernelError
from .form.details import Allocation
from .form.indices import Extent, IndexSpace
from .form.nodes import FLOAT32, FLOAT64, INT64, LOCAL, UINT64, Body
from .form.target import Target
from .form.trace import current
from .form.values import Value, cast, record
from .meaning import floats
from .meaning.arrays import View, as_number
from .meaning.integers import LEAST, MOST, MOST_WIDE, Int, type_for
from .meaning.kinds import FLOAT, INT, Kind, element_kind, known_kind
from .meaning.numbers import Numeric, Scalar, cases, int_of, integer, kind_of
from .meaning.snapshots import Snapshot, is_kept
from .meaning.tracing import call, seal, trace_users
from .passes.items import run_items
from .passes.pruning import prune
from .passes.specializing import Findings, Survey
from .plain.items import item_at
from .plain.memory import LocalAccessor
from .syntax.patterns import Names

_WORD = np.dtype("u4")
_PACKED = {"int64": "q", "int32": "q", "uint32": "Q", "float64": "d", "float32": "8s"}


class Passed(NamedTuple):
    """A part of an argument that is not compiled in, or not as it is."""

    role: str
    detail: Any = None


class ArrayForm(NamedTuple):
    dtype: np.dtype
    ndim: int
    strides: int  # how many are passed: none if it is dense, and all but the last if that is 1
    kind: Kind | None = None  # of its elements, if they are read otherwise than by the rule


_SMALL, _LONG, _WIDE = (
    Passed("integer", bounds) for bounds in ((0, NARROW_LIMIT - 1), (LEAST, MOST), (0, MOST_WIDE))
)
_FLOAT, _FUNCTION = Passed("float", FLOAT), Passed("function")


@functools.lru_cache(maxsize=4096)
def described(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype, kind: Kind | None = None
) -> tuple[Passed, tuple[int, ...], bool]:
    """An array's form, the numbers to pass with it, and whether those are narrow."""
    steps = [stride // dtype.itemsize for stride in strides]
    dense = [math.prod(shape[n + 1 :]) for n in range(len(shape))]
    differ = [n > 1 and a != b for n, a, b in zip(shape, steps, dense, strict=True)]
    count = 0 if 0 in shape or not any(differ) else len(shape) - (not differ[-1])
    extent = sum(abs(n * step) for n, step in zip(shape, steps, strict=True))
    is_narrow = max(extent, math.prod(n or 1 for n in shape)) < NARROW_LIMIT
    return (
        Passed("array", ArrayForm(dtype, len(shape), count, kind)),
        (*shape, *steps[:count]),
        is_narrow,
    )


class Space(NamedTuple):
    """What is compiled in of a range."""

    ndim: int
    group: tuple[int, ...] = ()
    is_linear: bool = False  # the kernel gets an index, not an item
    is_flat: bool = False  # one index counts all of an array's elements
    is_padded: bool = False


class Passing:
    """Takes a launch apart. A subclass knows what an array is."""

    def __init__(self, space: Space, lengths: Sequence[int], arguments: Sequence[object]) -> None:
        """`lengths` count work-groups, if there are any."""
        self.units = math.prod(lengths)
        self.is_narrow = math.prod(n or 1 for n in (*lengths, *space.group)) < NARROW_LIMIT
        self.scalars: list[Any] = list(lengths)
        self.functions: list[object] = []
        for extent in map(Extent.of, lengths[1:]):
            self.scalars += int(extent.multiplier), int(extent.shift)
        self.places: list[int] = []  # of each array: which argument holds it, counted from 1
        forms = []
        for self.position, argument in enumerate(arguments):
            forms.append(flatten(argument, self._passed))
        self.form: Form = space, *forms

    def sizes(self) -> Sizes:
        integers = [int(n) if isinstance(n, (int, np.integer)) else 0 for n in self.scalars]
        return Sizes(
            (0, 0, 0, *integers), (*self.scalars[: self.form[0].ndim], *self.form[0].group)
        )

    def packed(self, signature: Signature) -> bytes:
        dtypes = signature.scalars[3:-3]
        if FLOAT32 not in dtypes:
            return packer(dtypes).pack(*self.scalars)
        with np.errstate(over="ignore"):
            pairs = zip(dtypes, self.scalars, strict=True)
            return packer(dtypes).pack(
                *[t.type(n).tobytes() if t == FLOAT32 else n for t, n in pairs]
            )

    def array(self, thing: object) -> Passed | None:
        """None if it is not an array. Otherwise, it has given `describe` the array."""
        raise NotImplementedError

    def describe(self, *array: Any) -> Passed:
        passed, numbers, is_narrow = described(*array)
        self.scalars += numbers
        self.is_narrow &= is_narrow
        return passed

    def _passed(self, part: Any) -> Hashable:
        if type(part) is float:
            self.scalars.append(part)
            return _FLOAT
        if type(part) is int or isinstance(part, np.integer):
            return self._integer(int(part))
        if (passed := self.array(part)) is not None:
            return passed
        if isinstance(part, LocalAccessor):
            return Passed("local", part)
        if (kind := known_kind(part)) and kind.is_float:
            self.scalars.append(part)
            return Passed("float", kind)
        if isinstance(part, (complex, np.complexfloating)):
            raise KernelError(f"complex numbers are not supported: pass the parts of {part} apart")
        if callable(part) and not is_kept(part) and not hasattr(part, "__dataclass_fields__"):
            self.functions.append(part)
            return _FUNCTION
        return None

    def _integer(self, number: int) -> Passed:
        if not LEAST <= number <= MOST_WIDE:
            raise OverflowError(f"a kernel's integers have 64 bits, which cannot hold {number}")
        self.scalars.append(number - 2**64 if number > MOST else number)
        return _SMALL if 0 <= number < NARROW_LIMIT else _LONG if number <= MOST else _WIDE


def _leaves(form: Form) -> Iterator[Passed]:
    found: list[Passed] = []
    for argument in form[1:]:
        _collect(argument, found)
    return iter(found)


def _collect(form: Form, found: list[Passed]) -> None:
    role, kind, *parts = form
    if role == "passed":
        found.append(kind)
    for part in () if role == "fixed" else parts:
        _collect(part[1] if role == "record" else part, found)


@functools.lru_cache(maxsize=1024)
def packer(dtypes: tuple[np.dtype, ...]) -> struct.Struct:
    """For a launch's scalars, in eight bytes each."""
    return struct.Struct("<" + "".join(_PACKED[dtype.name] for dtype in dtypes))


@dataclass(frozen=True)
class Sizes:
    """The numbers of a launch that decide its `Findings`."""

    scalars: tuple[int, ...]  # all of the signature's, but with 0 for each float
    lengths: tuple[int, ...]  # of the range, and then of a work-group

    def findings(self, survey: Survey) -> tuple[Findings, int]:
        return survey.findings(self.scalars, self.lengths)


def row_scalars(row: int) -> bytes:
    """The last of a launch's: how long the rows of a linear range are."""
    extent = Extent.of(row)
    return struct.pack("<3q", row, extent.multiplier, extent.shift)


@dataclass(frozen=True)
class Program:
    snapshot: Snapshot  # of the kernel's function, and then of the functions among its arguments
    checks_indices: bool
    lanes: int | None  # None leaves them to the compiler
    launch: Sizes | None = None  # to specialize it for
    may_alias = True

    def signature(self, target: Target, passing: Passing) -> Signature:
        """The scalars are the launch's begin, end and batch, those of `passing`, and a row's."""
        space, index, arrays = passing.form[0], index_type(target, passing.is_narrow), 0
        dtypes = [index] * (3 + space.ndim) + [_WORD] * 2 * (space.ndim - 1)
        for role, detail in _leaves(passing.form):
            if role == "array":
                dtypes += [index] * (detail.ndim + detail.strides)
                arrays += 1
            elif role == "float":
                dtypes.append(
                    FLOAT64 if detail.dtype == FLOAT64 and target.has_float64 else FLOAT32
                )
            elif role == "integer":
                dtypes.append(INT64)
        dtypes += index, _WORD, _WORD
        few_items = passing.is_narrow
        return Signature(
            self, target, passing.form, tuple(dtypes), arrays, passing.is_narrow, few_items
        )

    def record(self, form: Form, given: Parameters) -> None:
        def finish(result: object) -> None:
            if result is not None:
                raise KernelError(
                    "a kernel returns nothing: write to an array, or launch it with parallel_reduce"
                )

        *scalars, length, multiplier, shift = given.scalars
        body, space = self._traced(form, replace(given, scalars=iter(scalars)), finish)
        findings = Findings()
        if self.launch:
            may_split = form[0].is_linear and not space.is_padded
            survey = current().facts.survey = Survey(prune(body), may_split)
            findings, _ = self.launch.findings(survey)
            body = survey.specialized(findings, length)
            if findings.by_rows:
                space = IndexSpace((*space.extents, Extent(length, multiplier, shift)))
        run_items(body, space, (given.begin, given.end, given.batch), self.lanes, findings.vectors)

    def result_type(self, target: Target, passing: Passing) -> np.dtype:
        """Of what the kernel returns."""
        found = []

        def finish(result: Numeric) -> None:
            if (kind := kind_of(result)) is None:
                raise KernelError("a kernel of parallel_reduce must return a number, on every path")
            data = int_of(cases(result)[-1][1]) if kind is INT else None
            is_unsigned = data is not None and data.is_wide and data.low >= 0
            found.append(
                UINT64 if is_unsigned else floats.held_as(kind) if kind is FLOAT else kind.dtype
            )

        with receiving(self.signature(target, passing)) as given:
            self._traced(passing.form, given, finish)
        return found[-1] if found else INT64

    def _traced(
        self, form: Form, given: Parameters, finish: Callable[[object], None]
    ) -> tuple[Body, IndexSpace]:
        space: Space = form[0]
        lengths = [next(given.scalars) for _ in range(space.ndim)]
        extents = [Extent(n, next(given.scalars), next(given.scalars)) for n in lengths[1:]]
        scalars, arrays = list(given.scalars), list(given.arrays)
        kernel, *functions = self.snapshot.roots

        def run() -> None:
            receiver = _Receiver(space, iter(scalars), enumerate(arrays), iter(functions))
            arguments = [rebuild(argument, receiver.receive) for argument in form[1:]]
            finish(call(kernel, _item(space, lengths), *arguments))

        body = trace_users(self.snapshot, run, self.checks_indices, math.prod(space.group))
        seal(self.snapshot)
        return body, IndexSpace(
            (Extent(lengths[0], None, None), *extents), space.group, space.is_padded
        )


def _most_items() -> int:
    return NARROW_LIMIT if current().few_items else 2**60


def _item(space: Space, lengths: Sequence[Value]) -> object:
    def coordinate(n: int, length: int) -> Numeric:
        dtype = type_for(length)
        return integer(Int.within(record("position", dtype=dtype, detail=n), 0, length - 1))

    counts = [_most_items() // n for n in space.group or [1] * space.ndim]
    position = tuple(coordinate(n, length) for n, length in enumerate((*counts, *space.group)))
    if space.is_linear:
        return position[0]
    sizes = tuple(integer(Int.within(n, 1, most)) for n, most in zip(lengths, counts, strict=True))
    return call(item_at, position, sizes, space.group)


@dataclass
class _Receiver:
    space: Space
    scalars: Iterator[Value]
    arrays: Iterator[tuple[int, Value]]
    functions: Iterator[object]

    def receive(self, passed: Passed) -> object:
        role, detail = passed
        if role == "integer":
            low, high = detail
            return integer(Int.within(next(self.scalars), low, high, high > MOST))
        if role == "float":
            return Scalar(detail, cast(next(self.scalars), floats.held_as(detail)))
        if role == "local":
            allocation = Allocation(detail.dtype, math.prod(detail.shape))
            return View.allocated(LOCAL, allocation, detail.shape)
        return next(self.functions) if role == "function" else self._array(detail)

    def _array(self, form: ArrayForm) -> View:
        (number, pointer), kind = next(self.arrays), form.kind or element_kind(form.dtype)
        shape = tuple(as_number(next(self.scalars), 0) for _ in range(form.ndim))
        more: Any = {"kind": kind, "is_flat": self.space.is_flat, "arguments": Names([number])}
        if not form.strides:
            return View.dense(pointer, form.dtype, shape, **more)
        strides = (*(as_number(next(self.scalars)) for _ in range(form.strides)), 1)[: form.ndim]
        return View(pointer, form.dtype, shape=shape, strides=strides, is_dense=False, **more)
