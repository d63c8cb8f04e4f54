"""Launching SPIR-V on a dpctl queue, and the USM arrays that live there."""

from __future__ import annotations

import collections
import ctypes
import functools
import importlib.util
import marshal
import math
import os
import sys
from collections.abc import Sequence
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program
import dpctl.utils
import numpy as np
from llvmlite import ir

from .. import profiles
from ..base import (
    Array,
    CompilerError,
    Device,
    DeviceUnavailableError,
    Event,
    Launch,
    Order,
    Shape,
    dense_strides,
)
from ..host_memory import advise
from ..reports import REPORT_BYTES, Report
from . import HOW_TO_INSTALL, compiler
from .memory import allocate
from .spirv import build_options
from .target import SpirvTarget, has_scalars_in_memory

_BYTES_PER_WORK_ITEM = 1 << 19  # on a CPU, where a work-item is a turn of a thread's loop
_LARGE_BYTES = 4 << 20
_ONE = ctypes.c_int64(1)
_NO_OFFSET = ctypes.c_int64(0)
# Current dpctl orders its own asynchronous work through this. Under 0.17, calls wait instead.
_ORDER = getattr(dpctl.utils, "SequentialOrderManager", None)
_PROCESS = os.getpid()

_in_flight: collections.deque[tuple[Any, Sequence[Any]]] = collections.deque()


@functools.cache
def tensor_module() -> Any:
    """Current oneAPI has moved it from dpctl to dpnp."""
    return importlib.import_module(
        "dpctl.tensor" if importlib.util.find_spec("dpctl.tensor") else "dpnp.tensor"
    )


class SyclDevice(Device):
    backend = "sycl"

    def __init__(self, queue: Any) -> None:
        self.queue, native = queue, queue.sycl_device
        self.name, self.compiler = native.name.strip(), compiler.installed()
        self.is_gpu = not native.is_cpu
        self.vector_bytes = 16 if self.is_gpu else 64
        self.group_sizes = (64, 256, 512) if self.is_gpu else (2, 8)
        self.largest_group, self.local_bytes = native.max_work_group_size, native.local_mem_size
        self.target = SpirvTarget(
            has_float64=native.has_aspect_fp64,
            prefers_int32=self.is_gpu,
            is_cpu=not self.is_gpu,
            reorders_sums=not self.is_gpu and self.compiler == "llvmlite",
        )
        self.identity = f"{self.name} {native.driver_version} {compiler.version()}"

    @property
    def profile(self) -> profiles.Profile:
        return profiles.SYCL_GPU if self.is_gpu else profiles.CPU

    def compile(self, module: ir.Module) -> bytes:
        if self.compiler is None:
            raise CompilerError(f"no SYCL compiler is installed: {HOW_TO_INSTALL}")
        root = self.queue.sycl_device
        while root.parent_device:
            root = root.parent_device
        return marshal.dumps(compiler.compiler.to_spirv(str(module), root.filter_string))

    def load(self, binary: bytes) -> Any:
        name, spirv = marshal.loads(binary)
        options = build_options(self.queue.sycl_device)
        try:
            program = dpctl.program.create_program_from_spirv(self.queue, spirv, options)
        except dpctl.program.SyclProgramCompilationError as error:
            raise CompilerError(f"the driver of {self.name} could not build a kernel") from error
        return program.get_sycl_kernel(name)

    def batch(self, items: int, traffic: int) -> int:
        return 1 if self.is_gpu else max(1, items * _BYTES_PER_WORK_ITEM // max(traffic, 1))

    def bind(self, launch: Launch) -> Any:
        kernel = launch.kernel
        own = [table.usm_data for table in kernel.tables]
        if kernel.facts.reports:
            own.append(self._report().handle)
        if has_scalars_in_memory(len(launch.slots) + len(own), len(kernel.scalars)):
            scalars = [self.upload(np.frombuffer(launch.scalars, np.uint8)).usm_data]
        else:
            kinds = enumerate(map(np.ctypeslib.as_ctypes_type, kernel.scalars))
            scalars = [kind.from_buffer_copy(launch.scalars, 8 * n) for n, kind in kinds]
        return kernel, launch.slots, own, [_NO_OFFSET] * len(own) + scalars, *self._sizes(launch)

    def _sizes(self, launch: Launch) -> tuple[list[int], list[int] | None]:
        """The global size and the local one, which a launch of exact size leaves to the driver."""
        largest = launch.kernel.handle.work_group_size
        if math.prod(launch.local_shape) > largest:
            raise ValueError(
                f"the launch needs {math.prod(launch.local_shape)} work-items in a group, but the "
                f"limit for this kernel on {self.name} is {largest}"
            )
        if launch.shape and not launch.group:
            return list(launch.shape), list(launch.local_shape) or None
        usual = 128 if self.is_gpu else 256 if launch.work_items > 1 << 16 else 1
        group = min(launch.group or usual, largest)
        return [-(-launch.work_items // group) * group], [group]

    def _report(self) -> Report:
        if self.report is None:
            memory = allocate(REPORT_BYTES, "shared", self.queue)
            self.report = Report(np.frombuffer(memory, np.int64), memory)
            self.report.words[:] = 0
        return self.report

    def run(self, launches: Sequence[Any], arrays: Sequence[Any], eagerly: bool) -> None:
        queue = arrays[0].queue
        order = _ORDER[queue] if _ORDER else None
        event = queue.submit_barrier()  # waits for all that is on the queue, in order or not
        try:
            for kernel, slots, own, rest, global_size, local_size in launches:
                memories = [arrays[slot].memory for slot in slots]
                offsets = [arrays[slot].offset for slot in slots]
                anchor = [_ONE, _ONE, memories[0], _ONE, _ONE] * (self.compiler == "numba-dpex")
                arguments = anchor + memories + own + offsets + rest
                event = queue.submit_async(
                    kernel.handle, arguments, global_size, local_size, [event]
                )
                if kernel.facts.prints:
                    event.wait()
                    self._report().print_log()
        except BaseException:
            event.wait()
            raise
        # On a CPU, the waiting thread is one of the device's own, and works on the kernel.
        if eagerly and (order is None or not self.is_gpu):
            event.wait()
            return self.raise_failure()
        if order is not None:
            order.add_event_pair(event, event)
        queue.submit_barrier([event])
        _hold(event, [*arrays, launches])

    def mark(self, queue: Any) -> Event:
        queue = queue or self.queue
        ours = [event for event, arrays in list(_in_flight) if arrays[0].queue == queue]
        events = [*ours, queue.submit_barrier()]

        def wait() -> None:
            # A thread that waits for a barrier alone does not help with the kernels before it.
            for event in events:
                event.wait()
            _release()
            self.raise_failure()

        return Event(wait, events[-1])

    def finish(self, queue: Any) -> None:
        if _in_flight or self.is_gpu:  # otherwise `run` has waited
            self.mark(queue).wait()

    def follow(self, queue: Any, events: Sequence[Any]) -> None:
        natives = [getattr(event, "native", event) for event in events]
        super().follow(
            queue,
            [
                e
                for e, it in zip(events, natives, strict=True)
                if not isinstance(it, dpctl.SyclEvent)
            ],
        )
        queue.submit_barrier([it for it in natives if isinstance(it, dpctl.SyclEvent)])

    def upload(self, array: np.ndarray, queue: Any = None) -> Any:
        if array.dtype.name == "bfloat16":
            raise TypeError("x has dtype bfloat16, which USM arrays lack")
        if array.dtype.name in ("float64", "complex128") and not self.target.has_float64:
            raise TypeError(f"x has dtype {array.dtype}, but {self.name} has no float64")
        usm = self.empty(array.shape, array.dtype, None, "device", queue or self.queue)
        if array.size:
            usm.usm_data.copy_from_host(array.reshape(-1).view(np.uint8))
        return usm

    def empty(
        self, shape: Shape, dtype: np.dtype, order: Order | None, usm_type: str, queue: Any
    ) -> Any:
        size, strides = math.prod(shape) * dtype.itemsize, order and dense_strides(shape, 1, order)
        try:
            memory = allocate(max(size, dtype.itemsize), usm_type, queue)
        except dpctl.memory.USMAllocationError as error:
            raise MemoryError(f"{self.name} has no room for {size} bytes") from error
        usm = tensor_module().usm_ndarray(shape, dtype, strides, memory)
        if size >= _LARGE_BYTES and not self.is_gpu:
            # As NumPy does. Faults on small pages would take several times as long as a kernel.
            advise(usm._pointer, size, "MADV_HUGEPAGE")
        return usm


def _hold(event: Any, arrays: Sequence[Any]) -> None:
    """Keep arrays alive until the work on them is done."""
    _in_flight.append((event, arrays))
    _release()


def _release() -> None:
    while _in_flight:
        try:
            oldest = _in_flight.popleft()
        except IndexError:  # another thread took it
            return
        if oldest[0].execution_status != dpctl.event_status_type.complete:
            _in_flight.appendleft(oldest)
            return


_devices: dict[tuple[Any, Any], SyclDevice] = {}


def device_of(queue: Any) -> SyclDevice:
    if os.getpid() != _PROCESS:
        raise DeviceUnavailableError("SYCL does not survive fork: use the spawn start method")
    key = queue.sycl_context, queue.sycl_device
    return _devices.get(key) or _devices.setdefault(key, SyclDevice(queue))


class UsmArray(Array):
    """A `usm_ndarray`, or a dpnp array."""

    __slots__ = ("memory", "offset", "usm")
    device: SyclDevice

    def __init__(self, array: Any) -> None:
        usm = self.usm = array.get_array() if hasattr(array, "get_array") else array
        self.native, self.shape, self.dtype = array, usm.shape, usm.dtype
        self.strides = tuple([stride * usm.itemsize for stride in usm.strides])
        self.address, self.memory = usm._pointer, usm.usm_data
        offset = self.address - self.memory._pointer
        self.offset = ctypes.c_int64(offset) if offset else _NO_OFFSET
        self.queue = usm.sycl_queue
        self.device = device_of(self.queue)

    @property
    def is_writable(self) -> bool:
        return bool(self.usm.flags.writable)

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        usm = self.device.empty(shape, dtype, order, self.usm.usm_type, self.queue)
        return UsmArray(usm if self.native is self.usm else sys.modules["dpnp"].asarray(usm))

    def download(self) -> np.ndarray:
        self.device.mark(self.queue).wait()
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        host = np.empty(self.memory.nbytes, np.uint8)  # `asnumpy` would allocate USM of its own
        self.memory.copy_to_host(host)
        return np.ndarray(self.shape, self.dtype, host, self.offset.value, self.strides)

    def assign(self, values: np.ndarray) -> None:
        self.usm[...] = self.device.upload(values, self.queue)


@functools.cache
def default_devices() -> list[SyclDevice]:
    """One for each device, the default first, on the queue that dpctl itself uses for it."""
    natives = sorted(dpctl.get_devices(), key=lambda native: -native.default_selector_score)
    return [device_of(dpctl.get_device_cached_queue(native)) for native in natives]


def place_of_native(thing: Any) -> tuple[SyclDevice, Any]:
    """From dpctl's queue, its device, or an array's `.device`."""
    queue = getattr(thing, "sycl_queue", thing)
    if not isinstance(queue, dpctl.SyclQueue):
        queue = dpctl.get_device_cached_queue(queue)
    return device_of(queue), queue
