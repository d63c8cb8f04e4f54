"""The CPU back end: Numba's code generator, on all cores."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import marshal
import threading
from collections.abc import Sequence
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding, ir
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock

from .. import latches
from ..base import Array, Device, Launch, Order, Shape, once
from ..host_memory import SCRATCH, empty
from ..reports import REPORT_BYTES, Report
from ..settings import settings
from .float_mode import entry_point
from .target import ADDRESSES, ENTRY, HostTarget
from .threads import helpers, thread_count

_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)
_BYTES_PER_THREAD = 1 << 19  # less is done before a helper wakes
_BYTES_PER_CLAIM = 1 << 16


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        """These take a third of the time, and the passes over the whole module repeat them."""
        module.data_layout = str(self.codegen.target_data)


class CpuDevice(Device):
    backend = "cpu"
    compiler = "numba"
    is_gpu = False
    largest_group = 8192
    local_bytes = 1 << 20
    target: HostTarget

    def __init__(self) -> None:
        for name in latches.GIVE, latches.TAKE:
            binding.add_symbol(name, latches.address_of(name))
        self._codegen = JITCPUCodegen("numba_pool")
        triple, self.name, features = self._codegen.magic_tuple()
        has = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
        self.vector_bytes = 64 if "avx512bw" in has else 32 if "avx2" in has else 16
        self.target = HostTarget(
            item_lanes=max(self.vector_bytes // 4, 8),
            vector_bytes=self.vector_bytes,
            masked_bytes=1 if "avx512bw" in has else 16,
            has_fma=bool(has & {"fma", "neon"}),
            has_float16=bool(has & {"f16c", "neon"}),
        )
        config: Any = numba.config
        tools = numba.__version__, llvmlite.__version__, f"{config.OPT} {config.USING_SVML}"
        wrapper = entry_point(ENTRY, "body", ir.FunctionType(ir.VoidType(), []))
        self.identity = " ".join((triple, self.name, features, *tools, wrapper))

    def library(self, module: ir.Module) -> Any:
        """Optimize a module. One engine holds all kernels, so each gets a name of its own."""
        text = str(module)
        name = f"{ENTRY}_{hashlib.sha256(text.encode()).hexdigest()}"
        body, kind = f"{name}_body", module.get_global(ENTRY).function_type
        parsed = binding.parse_assembly(text.replace(f'@"{ENTRY}"', f'@"{body}"'))
        parsed.link_in(binding.parse_assembly(entry_point(name, body, kind)))
        parsed.triple = binding.get_process_triple()
        parsed.verify()
        with global_compiler_lock:
            library = _Library(JITCPUCodegen("numba_pool"), name)
            library.enable_object_caching()
            library.add_llvm_module(parsed)
            library.finalize()
        return library

    def compile(self, module: ir.Module) -> bytes:
        return marshal.dumps(self.library(module).serialize_using_object_code())

    def load(self, binary: bytes) -> Any:
        with global_compiler_lock:
            library = self._codegen.unserialize_library(marshal.loads(binary))
            address = library.get_pointer_to_function(library.name)
        function: Any = _FUNCTION(address)
        function.library, function.address = library, address
        return function

    def has_masks(self, dtype: np.dtype) -> bool:
        return dtype.itemsize >= self.target.masked_bytes

    def batch(self, items: int, traffic: int) -> int:
        return max(1, items * _BYTES_PER_CLAIM // max(traffic, _BYTES_PER_CLAIM))

    def show(self, module: ir.Module, comment: str) -> str:
        return f"# {comment}\n{self.library(module).get_asm_str()}"

    def bind(self, launch: Launch) -> Any:
        kernel = launch.kernel
        tables = [table.ctypes.data for table in kernel.tables]
        job = ctypes.c_int64 * (ADDRESSES + len(launch.slots) + len(tables) + kernel.facts.reports)
        useful_threads = min(launch.traffic // _BYTES_PER_THREAD, launch.work_items)
        return kernel, job, launch.slots, tables, launch.scalars, useful_threads

    def run(self, launches: Sequence[Any], arrays: Sequence[Array], eagerly: bool) -> None:
        self.run_at(launches, [array.address for array in arrays], None)

    def run_at(self, launches: Sequence[Any], addresses: list[int], queue: None) -> None:
        for kernel, job, slots, tables, scalars, useful_threads in launches:
            words = [addresses[slot] for slot in slots] + tables
            if report := kernel.facts.reports and _own.report:
                words.append(report.handle)
            threads = min(thread_count(), useful_threads) if useful_threads > 1 else 1
            if threads == 1:
                kernel.handle(job(0, 0, 1, 0, *words), scalars, False)
            else:
                shared = job(0, 0, 2 * threads, 0, *words)
                (settings.team or helpers).share(kernel.handle, shared, scalars, threads - 1)
            if report:
                if kernel.facts.prints:
                    report.print_log()
                report.raise_failure()

    def upload(self, array: np.ndarray, queue: Any = None) -> np.ndarray:
        return array


class _OfThread(threading.local):
    @functools.cached_property
    def report(self) -> Report:
        words = np.zeros(REPORT_BYTES // 8, np.int64)
        return Report(words, words.ctypes.data)


_own = _OfThread()


@once
def cpu() -> CpuDevice:
    return CpuDevice()


class NumpyArray(Array):
    __slots__ = ()

    def __init__(self, array: np.ndarray) -> None:
        self.native, self.dtype, self.address = array, array.dtype, array.ctypes.data
        self.shape, self.strides = array.shape, array.strides
        self.device, self.queue = cpu(), None

    @property
    def is_writable(self) -> bool:
        return bool(self.native.flags.writeable)

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        return NumpyArray(empty(shape, dtype, order))

    def scratch(self, shape: Shape, dtype: np.dtype) -> Array:
        return NumpyArray(empty(shape, dtype, None, SCRATCH))

    def download(self) -> np.ndarray:
        return self.native
