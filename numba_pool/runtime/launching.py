"""One launch of a user's kernel: its arguments, their checks, and the code to run."""

from __future__ import annotations

import functools
import math
import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from .. import checks
from ..backends import cache, wrap
from ..backends.base import Array, Compiled, Device, Launch
from ..backends.cpu.float_mode import default_float_mode
from ..backends.settings import settings
from ..lang import Kernel
from ..lang.compiling import Signature, Traced, trace_kernel
from ..lang.form.nodes import FLOAT64
from ..lang.form.trace import Facts
from ..lang.meaning.snapshots import Recent, Snapshot
from ..lang.passes.specializing import Findings, Survey
from ..lang.programs import Passed, Passing, Program, Sizes, Space, row_scalars
from .copying import copy_into
from .planner import ArraySpec
from .prepared import check_same_place

_SIGNS_OF_AN_ARRAY = (
    "__dlpack__",
    "__cuda_array_interface__",
    "__array__",
    "__sycl_usm_array_interface__",
)
_MOST_BOUND = 64
_MOST_FINDINGS, _MOST_VERSIONS = 16, 6
_EFFORT_OF_A_PROOF = 1 << 21  # for each node: a launch of more takes ten times as long as its proof
_FEW_VECTORS = 8  # of work-items, which threads had better share in parts

_recent = Recent()


def is_array(thing: object) -> bool:
    if isinstance(thing, (np.generic, type, int, float, tuple, list)):
        return False
    return any(hasattr(thing, sign) for sign in _SIGNS_OF_AN_ARRAY)


@dataclass
class _Code:
    """A kernel, for arguments of one form."""

    signature: Signature
    snapshot: Snapshot
    survey: Survey
    versions: dict[Findings | None, Compiled]  # None serves any launch
    findings: dict[Sizes, tuple[Findings, int]] = field(default_factory=dict)
    bound: dict[object, object] = field(default_factory=dict)  # recent launches, by their scalars

    @functools.cached_property
    def facts(self) -> Facts:
        return next(iter(self.versions.values())).facts


class UserLaunch(Passing):
    def __init__(
        self, kernel: Kernel, space: Space, lengths: Sequence[int], arguments: Sequence[object]
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel must be a function marked @kernel, not {checks.show(kernel)}")
        self.kernel, self.space, self.lengths, self.arguments = kernel, space, lengths, arguments
        self.arrays: list[Array] = []
        self.copies: dict[int, tuple[Array, Array]] = {}  # of those that no kernel can address
        super().__init__(space, lengths, arguments)
        if not self.arrays:
            raise TypeError("the arguments of a kernel must include an array")
        self.device = self.arrays[0].device

    def array(self, thing: object) -> Passed | None:
        if isinstance(thing, Array):
            array = thing
        elif type(thing) is np.ndarray or is_array(thing):
            array = wrap(thing, f"argument {self.position + 1}")
        else:
            return None
        if not _is_addressable(array):
            dtype = ArraySpec((), array.dtype).dtype
            hint = ": complex numbers are not supported" * (dtype.kind == "c")
            if dtype.name not in checks.ORDERED:
                raise TypeError(
                    f"argument {self.position + 1} has dtype {dtype}, but a kernel takes "
                    f"{', '.join(checks.ORDERED)}{hint}"
                )
            copy_into(copy := array.new(array.shape, dtype, None), array)
            array = self.copies.setdefault(id(array.native), (array, copy))[1]
        self.arrays.append(array)
        self.places.append(self.position + 1)
        return self.describe(array.shape, array.strides, array.dtype)

    def check_place(self, queue: tuple[Device, object] | None = None) -> None:
        """All arrays must be where the given queue is, or else the first of them."""
        owner = "the queue" if queue else f"argument {self.places[0]}"
        for place, array in zip(self.places, self.arrays, strict=True):
            wanted = queue or (self.device, self.arrays[0].queue)
            check_same_place(f"argument {place}", array, owner, *wanted)

    # Code.

    @default_float_mode()
    def trace(self, specializes: bool = True) -> tuple[Signature, Traced]:
        device = self.device
        if not device.target.has_float64 and any(array.dtype == FLOAT64 for array in self.arrays):
            raise TypeError(f"an array has dtype float64, which {device.name} lacks")
        _check_limit(
            "work-items in a group", math.prod(self.space.group), device.largest_group, device
        )
        snapshot = Snapshot([self.kernel.function, *self.functions])
        sizes = self.sizes() if specializes else None
        program = Program(snapshot, self.kernel.boundscheck, settings.lanes, sizes)
        signature = program.signature(device.target, self)
        traced = trace_kernel(signature)
        _check_limit("bytes of local memory", traced.facts.local_bytes, device.local_bytes, device)
        _check_limit(
            "bytes of private arrays", traced.facts.private_bytes, device.private_bytes, device
        )
        return signature, traced

    def key(self) -> tuple[object, ...]:
        """With the snapshot of its functions, it decides the code."""
        codes = [getattr(function, "__code__", None) for function in self.functions]
        options = self.kernel.boundscheck, settings.lanes, self.is_narrow, id(self.device.target)
        return self.kernel.function.__code__, self.form, options, *codes

    def _code(self) -> _Code:
        key = self.key()
        code = _recent.find(key, [self.kernel.function, *self.functions])
        if code is None:
            signature, traced = self.trace()
            survey, compiled = (
                cast(Survey, traced.facts.survey),
                cache.load(self.device, signature, traced),
            )
            found = self.sizes().findings(survey)
            snapshot = cast(Program, signature.kernel).snapshot
            code = _Code(signature, snapshot, survey, {found[0]: compiled}, {self.sizes(): found})
            _recent.keep(key, snapshot, code)
        return code

    # Running.

    def bind(self, group_size: int | None = None) -> Snapshot:
        """Compile if need be, and check the rest. The result holds as long as the code does."""
        code = self._code()
        self.written = code.facts.written
        self.check_written()
        scalars = self.packed(code.signature)
        self.bound = code.bound.get((scalars, group_size))
        if self.bound is None and self.units:
            if len(code.bound) >= _MOST_BOUND:
                code.bound.clear()
            self.bound = code.bound[scalars, group_size] = self._bound(code, scalars, group_size)
        return code.snapshot

    def _version(self, code: _Code) -> tuple[Compiled, int]:
        """The code for these sizes, and the length of its rows.

        A kernel whose sizes keep changing gets code that fits any, unless it is worth the wait.
        """
        sizes, effort = self.sizes(), self.units * math.prod(self.space.group) * code.facts.effort
        is_large = effort > _EFFORT_OF_A_PROOF * len(code.survey.nodes)
        found: tuple[Findings | None, int] | None = code.findings.get(sizes)
        if found is None and (len(code.findings) < _MOST_FINDINGS or is_large):
            found = sizes.findings(code.survey)
            code.findings |= {sizes: found} if len(code.findings) < _MOST_BOUND else {}
        if found is None or (
            found[0] not in code.versions and len(code.versions) >= _MOST_VERSIONS
        ):
            found = None, 1
        if found[0] not in code.versions:
            code.versions[found[0]] = cache.load(self.device, *self.trace(found[0] is not None))
        return code.versions[found[0]], found[1]

    def _bound(self, code: _Code, scalars: bytes, group_size: int | None) -> object:
        (compiled, row), group = self._version(code), self.space.group
        traffic = self.units * math.prod(group) * compiled.facts.effort
        batch = self.device.batch(self.units, traffic)
        if not group and self.units > _FEW_VECTORS * compiled.facts.lanes:
            batch += -batch % compiled.facts.lanes
        shape = tuple(map(operator.mul, self.lengths, group or [1] * len(self.lengths)))
        shape = (self.units // row, row) if row > 1 else shape
        units = struct.pack("<3q", 0, self.units, min(batch, self.units))
        work_items = math.prod(shape) if self.device.target.runs_groups else -(-self.units // batch)
        launch = Launch(
            compiled, range(len(self.arrays)), units + scalars + row_scalars(row), work_items,
            group_size or self.device.users_group, traffic, shape, group,
        )  # fmt: skip
        return self.device.bind(launch)

    def check_written(self) -> None:
        for n in self.written:
            array = self.given(n)
            if not array.is_writable or (0 in array.strides and array.overlaps_itself()):
                raise ValueError(
                    f"the kernel writes argument {self.places[n]}, which is read-only or broadcast"
                )
            for m, other in enumerate(self.arrays) if self.copies else ():
                is_copied = array is not self.arrays[n] or other is not self.given(m)
                if is_copied and other is not self.arrays[n] and array.overlaps(self.given(m)):
                    raise ValueError(
                        f"the kernel writes argument {self.places[n]}, which overlaps argument "
                        f"{self.places[m]}, and one of them is unaligned or byte-swapped"
                    )

    def given(self, n: int) -> Array:
        """The caller's own array, if the kernel gets a copy."""
        pairs = self.copies.values()
        return (
            next((own for own, copy in pairs if copy is self.arrays[n]), self.arrays[n])
            if pairs
            else self.arrays[n]
        )

    def run(self, eagerly: bool = False) -> None:
        try:
            if self.bound is not None:
                self.device.run([self.bound], self.arrays, eagerly)
        finally:  # the work-items that have not failed have written
            for n in self.written:
                if (own := self.given(n)) is not self.arrays[n]:
                    copy_into(own, self.arrays[n])
                    self.device.order(own.queue, self.arrays[0].queue)
                own.mark_written()


_ADDRESSABLE = {np.dtype(name) for name in checks.ORDERED if name != "bfloat16"}


def _is_addressable(array: Array) -> bool:
    dtype = array.dtype
    is_number = dtype in _ADDRESSABLE or (dtype.name == "bfloat16" and dtype.isnative)
    return is_number and not math.gcd(array.address, *array.strides) % dtype.itemsize


def _check_limit(what: str, needed: int, limit: int, device: Device) -> None:
    if needed > limit:
        raise ValueError(
            f"the launch needs {needed} {what}, but the limit on {device.name} is {limit}"
        )
