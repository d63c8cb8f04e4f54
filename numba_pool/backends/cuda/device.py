"""Launching on a CUDA device, in the order of the caller's stream."""

from __future__ import annotations

import ctypes
import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import numba_cuda
import numpy as np
from cuda.bindings import driver
from llvmlite import ir
from numba import cuda
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.driver import CudaAPIError

from ..base import Array, Device, Event, Hold, Launch, Order, Shape, dense_strides
from ..reports import REPORT_BYTES, Report
from . import compiler
from .keeper import Keeper, Marker
from .status import checked
from .target import ACCESS_BYTES, ENTRY

_DEFAULT_GROUP = 128
_MOST_GROUPS = 2**31 - 1
_PER_THREAD_STREAM = 2


def _is_capturing(stream: int) -> bool:
    """Whether a stream records its work in a graph. The default stream, 0 or 1, never does."""
    return stream > 1 and bool(checked(driver.cuStreamIsCapturing(stream)))


class _Context:
    """Makes a device's primary context, which all libraries share, current in a `with` block."""

    def __init__(self, ordinal: int) -> None:
        self.native = checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(ordinal))))

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self.native))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()


class _Bound:
    """A launch's parameter block. Only the arrays' addresses change from call to call."""

    def __init__(self, launch: Launch, report: Report | None) -> None:
        self.kernel = kernel = launch.kernel
        tables = [table.device_ctypes_pointer.value for table in kernel.tables]
        words = [
            *tables,
            *([report.handle] if report else []),
            *memoryview(launch.scalars).cast("Q"),
        ]
        count = len(launch.slots) + len(words)
        self.values = (ctypes.c_uint64 * count)(*launch.slots, *words)
        first = ctypes.addressof(self.values)
        self.parameters = (ctypes.c_uint64 * count)(*range(first, first + 8 * count, 8))
        self.launch, self.slots, self.lock = launch, launch.slots, threading.Lock()

    @functools.cached_property
    def geometry(self) -> tuple[object, ...]:
        """Not asked for before the launch, so that a result too large to allocate says so."""
        launch = self.launch
        function, largest_group = self.kernel.handle
        smallest_group = -(-launch.work_items // _MOST_GROUPS)
        group = min(max(launch.group or _DEFAULT_GROUP, smallest_group), largest_group)
        group = math.prod(launch.local_shape) if launch.local_shape else group
        if launch.work_items > group * _MOST_GROUPS:
            raise ValueError(
                f"the launch has {launch.work_items} work-items in groups of {group}, but the "
                f"limit is {_MOST_GROUPS} groups"
            )
        return function, -(-launch.work_items // group), 1, 1, group, 1, 1, 0

    def submit(self, addresses: list[int], stream: int) -> None:
        with self.lock:
            self.values[: len(self.slots)] = [addresses[slot] for slot in self.slots]
            parameters = ctypes.addressof(self.parameters)
            checked(driver.cuLaunchKernel(*self.geometry, stream, parameters, 0))


class CudaDevice(Device):
    backend = "cuda"
    compiler = "numba-cuda"
    is_gpu = True
    vector_bytes = ACCESS_BYTES
    group_sizes = (64, 256, 512)
    users_group = 256  # with 128, kernels that do little wait for their blocks to be started
    largest_group = 1024
    local_bytes = 48 << 10

    def __init__(self, ordinal: int) -> None:
        self.ordinal, gpu = ordinal, cuda.gpus[ordinal]
        self.name = gpu.name.decode() if isinstance(gpu.name, bytes) else gpu.name
        self.capability = tuple(gpu.compute_capability)
        self.target = compiler.target_for(self.capability)
        versions = numba_cuda.__version__, nvvm.NVVM().get_version(), driver.cuDriverGetVersion()[1]
        self.identity = f"{self.name} {self.capability} {versions}"
        self._keeper = Keeper()
        self._spare_events: list[driver.CUevent] = []

    @functools.cached_property
    def _current(self) -> _Context:
        return _Context(self.ordinal)

    def compile(self, module: ir.Module) -> bytes:
        return compiler.to_cubin(module, self.capability)

    def load(self, binary: bytes) -> tuple[driver.CUfunction, int]:
        """A kernel, and the largest group that the GPU has registers for."""
        largest_group = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        with self._current:
            module = checked(driver.cuModuleLoadData(binary))
            function = checked(driver.cuModuleGetFunction(module, ENTRY.encode()))
            return function, checked(driver.cuFuncGetAttribute(largest_group, function))

    def bind(self, launch: Launch) -> Any:
        reports = launch.kernel.facts.reports
        if reports and self.report is None:
            flags = driver.CU_MEMHOSTALLOC_DEVICEMAP | driver.CU_MEMHOSTALLOC_PORTABLE
            with self._current:
                address = int(checked(driver.cuMemHostAlloc(REPORT_BYTES, flags)))
            words = np.ctypeslib.as_array(
                (ctypes.c_int64 * (REPORT_BYTES // 8)).from_address(address)
            )
            words[:] = 0
            self.report = Report(words, address)
        return _Bound(launch, self.report if reports else None)

    def show(self, module: ir.Module, comment: str) -> str:
        return f"// {comment}\n{compiler.library(module).get_asm_str(cc=self.capability)}"

    def run(self, launches: Sequence[Any], arrays: Sequence[Array], eagerly: bool) -> None:
        stream, addresses = arrays[0].queue, [array.address for array in arrays]
        others = {array.queue for array in arrays if array.queue != stream}
        with self._current:
            for other in others:
                self._order(other, stream)
            for launch in launches:
                launch.submit(addresses, stream)
                if launch.kernel.facts.prints and self.report:
                    checked(driver.cuStreamSynchronize(stream))
                    self.report.print_log()
            for other in others:  # their libraries may reuse the memory in stream order
                self._order(stream, other)
            if hold := max([array.hold for array in arrays]):
                self._hold(hold, arrays, stream)

    def run_at(self, launches: Sequence[Any], addresses: list[int], queue: int) -> None:
        with self._current:
            for launch in launches:
                launch.submit(addresses, queue)

    def _hold(self, hold: Hold, arrays: Sequence[Array], stream: int) -> None:
        if _is_capturing(stream):
            self._keeper.keep_for_graph(stream, [array for array in arrays if array.hold])
        elif hold is Hold.UNTIL_DONE:
            self._keeper.keep_until(self._record(stream), arrays)
        elif hold is Hold.CALLER:
            checked(driver.cuStreamSynchronize(stream))

    def order(self, earlier: int | None, later: int | None) -> None:
        earlier, later = earlier or 0, later or 0
        if earlier != later:
            with self._current:
                # Captured work does not run now, so only its own graph can wait for it.
                if _is_capturing(earlier) == _is_capturing(later):
                    self._order(earlier, later)

    def _record(self, stream: int) -> Marker:
        return Marker(stream, self._spare_events)

    def _order(self, earlier: int, later: int) -> None:
        marker = self._record(earlier)
        checked(driver.cuStreamWaitEvent(later, marker.native, 0))

    def mark(self, queue: Any) -> Event:
        with self._current:
            if queue == _PER_THREAD_STREAM and not _is_capturing(queue):
                queue = 0  # it may be another thread's, and the default stream waits for them all
            marker = self._record(queue or 0)

        def wait() -> None:
            checked(driver.cuEventSynchronize(marker.native))
            self._release()

        return Event(wait, marker.native)

    def _release(self) -> None:
        with self._current:
            self._keeper.release()
        self.raise_failure()

    def finish(self, queue: Any) -> None:
        with self._current:
            checked(driver.cuStreamSynchronize(queue or 0))
            self._keeper.release()
        self.raise_failure()

    def follow(self, queue: Any, events: Sequence[Any]) -> None:
        for event in events:
            if isinstance(native := getattr(event, "native", None), driver.CUevent):
                with self._current:
                    checked(driver.cuStreamWaitEvent(queue or 0, native, 0))
            else:
                event.wait()

    def empty(self, shape: Shape, dtype: np.dtype, order: Order | None, stream: Any) -> Any:
        """A Numba array, on a Numba stream or a raw one."""
        strides = dense_strides(shape, dtype.itemsize, order)
        with cuda.gpus[self.ordinal]:
            stream = cuda.external_stream(stream) if stream and isinstance(stream, int) else stream
            try:
                return cuda.device_array(shape, dtype, strides, stream=stream or 0)
            except CudaAPIError as error:
                return checked((error.code,))

    def upload(self, array: np.ndarray, queue: Any = None) -> Any:
        result = self.empty(array.shape, array.dtype, None, queue)
        if array.size:
            address = result.device_ctypes_pointer.value
            self._copy(
                driver.cuMemcpyHtoDAsync, address, array.ctypes.data, array.nbytes, queue or 0
            )
        return result

    def download(self, array: Array) -> np.ndarray:
        result = np.empty(array.shape, array.dtype)
        if result.size:
            self._copy(
                driver.cuMemcpyDtoHAsync,
                result.ctypes.data,
                array.address,
                result.nbytes,
                array.queue,
            )
        return result

    def _copy(self, copy: Any, target: int, source: int, size: int, stream: int) -> None:
        with self._current:
            checked(copy(target, source, size, stream))
            checked(driver.cuStreamSynchronize(stream))
        self._release()

    @staticmethod
    def ordinal_of(address: int) -> int:
        """The device that holds some memory, or the current one for an empty array."""
        if not address:
            return int(cuda.get_current_device().id)
        attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(checked(driver.cuPointerGetAttribute(attribute, address)))
