"""What every back end provides: a device that runs kernels, and arrays that live on it."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir

from ..lang.forking import unforkable_lock
from ..lang.form.target import Target
from ..lang.form.trace import Facts
from . import profiles
from .reports import Report

Shape = tuple[int, ...]
Order = tuple[int, ...]
"""An array's axes, from the slowest in memory to the fastest."""

Found = TypeVar("Found")
_finding = unforkable_lock()


def once(find: Callable[..., Found]) -> Callable[..., Found]:
    """Like `functools.cache`, but threads that come at once take turns, and get the same device."""
    cached = functools.cache(find)

    @functools.cache
    def in_turn(*arguments: int) -> Found:
        with _finding:
            return cached(*arguments)

    return in_turn


class CompilerError(RuntimeError):
    """A device's compiler failed on a kernel."""


class DeviceUnavailableError(RuntimeError):
    """A back end cannot run here. The message says why, and what to install."""


@dataclass(frozen=True)
class Compiled:
    """A kernel, ready to run on a device."""

    handle: Any  # from Device.load
    facts: Facts
    scalars: tuple[np.dtype, ...]
    tables: Sequence[Any]  # from Device.upload


@dataclass(frozen=True)
class Launch:
    """A compiled kernel with all that it needs but its arrays."""

    kernel: Compiled
    slots: Sequence[int]  # which of the call's arrays it takes
    scalars: bytes  # eight for each
    work_items: int  # each handles one batch of items
    group: int | None  # work-items in a work-group; None leaves it to the back end
    traffic: int  # roughly, the bytes that it touches
    shape: Shape = ()  # of its work-items, if the kernel asks SYCL for its place along each axis
    local_shape: Shape = ()  # of the work-groups that such a kernel relies on


class Event:
    """A point in a queue. `wait()` returns once all work before it is done."""

    __slots__ = ("native", "wait")

    def __init__(self, wait: Callable[[], Any] = lambda: None, native: Any = None) -> None:
        self.wait, self.native = wait, native


class Hold(enum.IntEnum):
    """What a CUDA device does so that an array's memory outlasts a kernel, from least to most."""

    NOTHING = 0  # its library reuses memory in stream order, and sets aside what its graphs use
    FOR_GRAPHS = 1  # its library reuses memory in stream order, even if a graph still uses it
    UNTIL_DONE = 2  # its memory may be reused as soon as it is dropped
    CALLER = 3  # its library cannot be told of our kernel, so the call must wait for it


class Device:
    """Something that runs kernels. `devices()` lists them."""

    backend: str  # "cpu", "sycl" or "cuda"
    name: str
    compiler: str | None  # what turns kernels into its code
    is_gpu: bool
    vector_bytes: int  # what one instruction loads
    group_sizes: tuple[int, ...] = ()  # work-group sizes that are worth timing
    users_group: int | None = None  # for a user's kernel that asks for no size
    largest_group: int
    local_bytes: int  # the most for one work-group
    private_bytes = 64 << 10  # the most in the arrays of one work-item
    report: Report | None = None  # made for the first kernel that may fail or print
    target: Target
    identity: str  # all that compiled code depends on, besides the kernel

    def __repr__(self) -> str:
        return f"<{self.backend} device {self.name}, compiler: {self.compiler}>"

    @property
    def profile(self) -> profiles.Profile:
        return profiles.GPU if self.is_gpu else profiles.CPU

    def compile(self, module: ir.Module) -> bytes:
        raise NotImplementedError

    def load(self, binary: bytes) -> Any:
        raise NotImplementedError

    def show(self, module: ir.Module, comment: str) -> str:
        """A kernel's code, to be read."""
        return f"; {comment}\n{module}"

    def bind(self, launch: Launch) -> Any:
        """Do once whatever `run` would otherwise do for this launch on every call."""
        raise NotImplementedError

    def has_masks(self, dtype: np.dtype) -> bool:
        """Whether it stores a part of a vector as quickly as a whole one."""
        return False

    def batch(self, items: int, traffic: int) -> int:
        """How many consecutive items one of the device's own work-items should handle."""
        return 1

    def run(self, launches: Sequence[Any], arrays: Sequence[Array], eagerly: bool) -> None:
        """Run bound launches in turn, after the arrays' pending work, on the first array's queue.

        With `eagerly`, the arrays' own library must find the results ready without further ado.
        """
        raise NotImplementedError

    def run_at(self, launches: Sequence[Any], addresses: list[int], queue: Any) -> None:
        """The same for memory that is ready on one queue, and is freed in that queue's order."""
        raise NotImplementedError

    def mark(self, queue: Any) -> Event:
        """An event for the work on a queue so far."""
        return Event()

    def finish(self, queue: Any) -> None:
        """Wait for a queue."""

    def raise_failure(self) -> None:
        """Raise the error of a kernel that has failed since this was last called, if any has."""
        if self.report:
            self.report.raise_failure()

    def follow(self, queue: Any, events: Sequence[Any]) -> None:
        """Make a queue's next work wait for some events, ours or dpctl's."""
        for event in events:
            event.wait()

    def order(self, earlier: Any, later: Any) -> None:
        """Make a queue's next work wait for another's so far, where a call can span queues."""

    def download(self, array: Array) -> np.ndarray:
        """A dense array's elements, on the host, where its own library has no way to fetch them."""
        raise NotImplementedError

    def upload(self, array: np.ndarray, queue: Any = None) -> Any:
        """A dense, native host array as an array on this device."""
        raise NotImplementedError


class Array:
    """A user's array, seen in the same way whichever library it comes from."""

    __slots__ = ("address", "device", "dtype", "native", "queue", "shape", "strides")

    native: Any
    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype
    address: int  # of the first element
    device: Device
    queue: Any  # the stream or queue that its pending work is on
    needs_layout = False  # its library's habit is not this package's default
    hold = Hold.NOTHING

    @property
    def queue_owner(self) -> object:
        """What must stay alive for `queue` to stay valid."""
        return None

    @property
    def is_writable(self) -> bool:
        return True

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        """An uninitialized array of the same kind, on the same queue. None is C order."""
        raise NotImplementedError

    def scratch(self, shape: Shape, dtype: np.dtype) -> Array:
        """Like `new`, for an array that the call itself drops again."""
        return self.new(shape, dtype, None)

    def download(self) -> np.ndarray:
        """A dense array's elements, on the host."""
        raise NotImplementedError

    def result(self) -> Any:
        """What the caller gets, once the kernels that fill the array are launched."""
        return self.native

    def mark_written(self) -> None:
        """Tell the array's library that a kernel has changed it."""

    def is_dense(self, order: Order) -> bool:
        wanted = dense_strides(self.shape, self.dtype.itemsize, order)
        pairs = zip(self.shape, self.strides, wanted, strict=True)
        return 0 in self.shape or all(n == 1 or given == dense for n, given, dense in pairs)

    def extent(self) -> tuple[int, int]:
        """The address of its lowest byte, and of the one after its highest."""
        low = high = self.address
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high + self.dtype.itemsize

    def overlaps(self, other: Array) -> bool:
        (low, high), (other_low, other_high) = self.extent(), other.extent()
        if high <= other_low or other_high <= low or 0 in self.shape or 0 in other.shape:
            return False
        try:
            return bool(np.shares_memory(self._outline(), other._outline(), max_work=10_000))  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def overlaps_itself(self) -> bool:
        """Whether two elements may share memory, as they do after broadcasting."""
        covered = self.dtype.itemsize
        for stride, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and stride < covered:
                return 0 not in self.shape
            covered += stride * (length - 1)
        return False

    def _outline(self) -> np.ndarray:
        """A NumPy array of raw bytes over the same addresses. It does not keep them alive."""
        interface = {
            "version": 3, "shape": self.shape, "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}", "data": (self.address, True),
        }  # fmt: skip
        return np.asarray(type("Outline", (), {"__array_interface__": interface})())

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def dense_strides(shape: Shape, itemsize: int, order: Order | None) -> Shape:
    strides, pitch = [0] * len(shape), itemsize
    for axis in reversed(order or range(len(shape))):
        strides[axis] = pitch
        pitch *= shape[axis] or 1
    return tuple(strides)
