"""Turns an operation into launches for one device and one memory order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from ..backends import cache
from ..backends.base import Device, Launch, Order
from ..checks import Shape
from ..lang.arguments import Slot
from ..lang.compiling import Signature
from ..lang.form.nodes import FLOAT32, FLOAT64
from ..lang.machine import Buffer, Const, Format, TunedKernel

_SMALL = 1 << 14  # elements. Below this, one generic kernel serves every window.


@dataclass(frozen=True, init=False)
class ArraySpec:
    """An array's shape and dtype, without its data."""

    shape: Shape
    dtype: np.dtype

    def __init__(self, shape: Sequence[int], dtype: DTypeLike = np.float32) -> None:
        object.__setattr__(self, "shape", checks.shape("shape", shape))
        try:
            dtype = np.dtype(dtype)
        except (TypeError, ValueError, SyntaxError):
            raise TypeError(f"dtype must be a NumPy dtype, not {checks.show(dtype)}") from None
        object.__setattr__(self, "dtype", dtype if dtype.isnative else dtype.newbyteorder("="))


@dataclass(frozen=True)
class Tuning:
    """The choices that change a kernel's speed but never its bits. None is the default."""

    lanes: int | None = None
    group: int | None = None


@dataclass(frozen=True)
class Request:
    """A launch whose kernel may not be compiled yet."""

    signature: Signature
    slots: Sequence[int]
    scalars: bytes
    work_items: int
    traffic: int
    shape: Shape = ()
    local_shape: Shape = ()


class Planner:
    """Holds the call's arrays as buffers: its inputs, linked operands, results and scratch."""

    inputs: list[Buffer]
    results: list[Buffer]

    def __init__(
        self,
        device: Device,
        specs: Sequence[ArraySpec],
        order: Order = (),
        is_aligned: bool = True,
        tuning: Tuning = Tuning(),
        specialize: bool | None = None,
    ) -> None:
        self.device, self.order, self.is_aligned, self.tuning = device, order, is_aligned, tuning
        self.specs, self.profile = list(specs), device.profile
        self.is_plain = tuning.lanes == 1
        is_large = max((math.prod(spec.shape) for spec in specs), default=0) >= _SMALL
        self.specializes = not self.is_plain and (is_large if specialize is None else specialize)
        self.most_unrolled_taps = 64  # an operator with much code for each tap lowers this
        self.requests: list[Request] = []
        self.choices: list[str] = []  # the names of the variants that were chosen

    def buffer(self, slot: int) -> Buffer:
        """Elements that are not numbers are seen as one or more unsigned words each."""
        size, dtype = math.prod(self.specs[slot].shape), self.specs[slot].dtype
        if dtype.name not in checks.ORDERED:
            word = np.dtype(f"u{math.gcd(dtype.itemsize, 8)}")
            size, dtype = size * dtype.itemsize // word.itemsize, word
        return Buffer(Slot(slot), self.format(dtype), size)

    def format(self, dtype: np.dtype) -> Format:
        has_float64 = self.device.target.has_float64
        if dtype == FLOAT64 and not has_float64:
            raise TypeError(f"an array has dtype float64, which {self.device.name} lacks")
        is_wide = dtype == FLOAT64 or (dtype.name not in checks.FLOATS and has_float64)
        return Format(dtype.name, FLOAT64 if is_wide else FLOAT32)

    def scratch(self, size: int, dtype: DTypeLike) -> Buffer:
        self.specs.append(ArraySpec((size,), dtype))
        return self.buffer(len(self.specs) - 1)

    def dtype_of(self, buffer: Buffer) -> np.dtype:
        return self.specs[buffer.pointer.number].dtype

    def native_lanes(self, buffer: Buffer) -> int:
        """How many of a buffer's elements fill one vector."""
        lanes = self.device.vector_bytes // buffer.format.storage.itemsize
        return min(lanes, self.profile.most_native_lanes)

    def granule(self, lanes: int, *lengths: int) -> Const:
        """The widest aligned access that divides the lanes and all the lengths. CPUs need none."""
        is_useful = self.profile.has_warps and self.is_aligned
        return Const(math.gcd(16, lanes, *lengths) if is_useful else 1)

    def launch(
        self,
        kernel: TunedKernel,
        items: range | int,
        *arguments: object,
        reads: int = 0,
        group: int = 1,
    ) -> None:
        """`reads` is how many elements it reads in all, where that is more than its arrays hold.

        Items that share local memory come in a `group` of that many.
        """
        items = range(items) if isinstance(items, int) else items
        if not items:
            return
        buffers = [argument for argument in arguments if isinstance(argument, Buffer)]
        traffic = max(reads, sum(b.size * b.format.storage.itemsize for b in buffers))
        is_exact = self.is_plain or group > 1
        batch = 1 if is_exact else min(self.device.batch(len(items), traffic), len(items))
        signature, slots, numbers = kernel.signature(self.device.target, items, batch, arguments)
        typed = zip(signature.scalars, numbers, strict=True)
        scalars = b"".join(dtype.type(number).tobytes().ljust(8, b"\0") for dtype, number in typed)
        shapes = (len(items),) * is_exact, (int(group),) * (group > 1)
        self.requests.append(
            Request(signature, slots, scalars, -(-len(items) // batch), traffic, *shapes)
        )

    def bind(self) -> list[Any]:
        """Compile what is not cached, and make the launches ready for `Device.run`."""
        launches = []
        for it in self.requests:
            kernel = cache.compiled(self.device, it.signature)
            group = None if it.local_shape else self.tuning.group
            sizes = it.work_items, group, it.traffic, it.shape, it.local_shape
            launch = Launch(kernel, it.slots, it.scalars, *sizes)
            launches.append(self.device.bind(launch))
        return launches


def scalar(number: float, buffer: Buffer) -> Any:
    """A run-time float of the type in which a buffer's numbers are worked on."""
    with np.errstate(over="ignore", under="ignore"):
        return buffer.format.real.type(number)
