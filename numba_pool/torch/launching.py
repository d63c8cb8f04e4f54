"""The short way of a warm call: look up, allocate, launch. Layers and `enable()` both take it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import profiler

from ..backends.base import Array
from ..backends.cpu.openmp import team_of
from ..backends.settings import settings
from ..backends.tensors import TorchMemory
from ..runtime.calls import checked_call
from ..runtime.operation import Operator
from . import tally

_LISTS, _SCALARS = {list, torch.Size}, {int, bool, float, str, type(None)}
_TEAM = team_of(torch._C.__file__)


class Work(NamedTuple):
    """A core operator, and which of a call's arguments it takes."""

    name: str  # in reports and in the profiler
    operator: Operator
    inputs: dict[str, int]
    lacks_batch: bool = False


def outline(tensor: Tensor) -> Hashable:
    """All that a choice or a plan may depend on, for a tensor whose memory holds its values."""
    return type(tensor), tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device()


def key_of(owner: object, arguments: Sequence[Any]) -> Hashable:
    parts = [owner, settings.lanes, settings.specialize]
    for it in arguments:
        kind = type(it)
        if kind in _LISTS:
            parts.append(tuple(it))
        else:
            parts.append(it if kind in _SCALARS or not isinstance(it, Tensor) else outline(it))
    return tuple(parts)


class Launcher:
    """Runs some work on any arguments with the same key, into tensors laid out like `results`."""

    def __init__(self, work: Work, arguments: Sequence[Any], results: Sequence[Tensor]) -> None:
        self.work, self.place, self.counted = work, results[0].device, (work.name, None)
        self.results = [(y.shape, y.stride(), y.dtype) for y in results]
        given = self._arrays([arguments[n] for n in work.inputs.values()])
        self.prepared = checked_call(work.operator, dict(zip(work.inputs, given, strict=True)), ())
        self.written = len(self.prepared.operation.results)
        self.plan = self.prepared.plan_for(given, self._arrays(results[: self.written]), ())
        self.scratch = [spec.shape[0] * spec.dtype.itemsize for spec in self.plan.scratch]
        self.inputs = list(zip(work.inputs.values(), (it.nbytes for it in given), strict=True))
        self.ordinal = self.place.index if self.place.type == "cuda" else None

    def __call__(self, arguments: Sequence[Any]) -> Any:
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=self.place)
            for shape, strides, dtype in self.results
        ]
        tally.calls[self.counted] += 1
        fill = self._fill_on_torchs_threads if self.ordinal is None else self._fill
        if profiler._is_profiler_enabled:
            with profiler.record_function(f"numba_pool::{self.work.name}"):
                fill(results[: self.written], arguments)
        else:
            fill(results[: self.written], arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def _fill_on_torchs_threads(self, results: list[Tensor], arguments: Sequence[Any]) -> None:
        before = settings.threads  # `options(threads=...)` would add 4 microseconds to each call
        settings.threads, settings.team = torch.get_num_threads(), _TEAM
        try:
            self._fill(results, arguments)
        finally:
            settings.threads, settings.team = before, None

    def _fill(self, results: list[Tensor], arguments: Sequence[Any]) -> None:
        plan, addresses = self.plan, []
        for n, size in self.inputs:
            storage, address = arguments[n].untyped_storage(), arguments[n].data_ptr()
            is_whole = address + size <= storage.data_ptr() + storage.nbytes()
            if plan.needs_copies or not (address and is_whole) or address & 15:
                return self._fill_with_care(results, arguments)
            addresses.append(address)
        scratch = [torch.empty(n, dtype=torch.uint8, device=self.place) for n in self.scratch]
        addresses += map(Tensor.data_ptr, results + scratch)
        stream = None if self.ordinal is None else torch._C._cuda_getCurrentRawStream(self.ordinal)
        plan.device.run_at(plan.launches, addresses, stream)

    def _fill_with_care(self, results: list[Tensor], arguments: Sequence[Any]) -> None:
        """For tensors that need a copy, are not aligned, or have lost their storage."""
        given, outs = self._arrays([arguments[n] for n, _ in self.inputs]), self._arrays(results)
        self.prepared.plan_for(given, outs, ()).run(given, outs, True)

    def _arrays(self, tensors: Sequence[Tensor]) -> list[Array]:
        arrays: list[Array] = [TorchMemory(tensor) for tensor in tensors]
        for array in arrays if self.work.lacks_batch else ():
            array.shape, array.strides = (1, *array.shape), (0, *array.strides)
        return arrays
