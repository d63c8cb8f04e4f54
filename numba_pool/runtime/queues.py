"""Users' own kernels, in SYCL's terms: a queue, `parallel_for` over a range, and an event."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import checks
from ..backends import Device, Event, cache, wrap
from ..backends.base import Array
from ..backends.cpu.float_mode import default_float_mode
from ..lang import Kernel
from .copying import copy_into, usable
from .devices import place_of
from .planner import ArraySpec, Planner, Tuning
from .prepared import check_same_place


class Range:
    """An index space. Kernels see it as one linear index, which `decode` takes apart."""

    def __init__(self, *lengths: int) -> None:
        self.lengths = checks.shape("range", lengths)
        self.size = checks.integer(
            "the size of range", math.prod(self.lengths), 0, checks.LARGEST_COUNT
        )


def _is_array(thing: Any) -> bool:
    signs = "shape", "__dlpack__", "__cuda_array_interface__"
    return any(hasattr(thing, s) for s in signs) and not isinstance(thing, (np.generic, np.dtype))


class Queue:
    """Where kernels run, one after the other: the CPU, a SYCL queue or a CUDA stream."""

    device: Device
    native_queue: Any
    _owner: object  # keeps the native queue alive

    def __init__(self, device: Any = "cpu") -> None:
        """From a device, its name, or dpctl's queue."""
        self.device, native = place_of(device)
        self.native_queue = getattr(self.device, "queue", None) if native is None else native
        self._owner = device

    @classmethod
    def of(cls, array: Any) -> Queue:
        """The queue that an array's pending work is on."""
        wrapped = wrap(array, "array")
        queue = cls(wrapped.device)
        queue.native_queue, queue._owner = wrapped.queue, wrapped.queue_owner
        return queue

    @default_float_mode()
    def parallel_for(
        self,
        kernel: Kernel,
        range: Range | int,
        *arguments: Any,
        group_size: int | None = None,
        depends_on: Sequence[Event] = (),
    ) -> Event:
        """Run `kernel(item, *arguments)` for each item. Arrays arrive flat, in C order."""
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel must be a function marked @kernel, not {checks.show(kernel)}")
        items = (range if isinstance(range, Range) else Range(range)).size
        group = None if group_size is None else checks.integer("group_size", group_size, 1, 1024)
        arrays = {n: wrap(a, f"argument {n + 1}") for n, a in enumerate(arguments) if _is_array(a)}
        self._check(arrays)
        planner = Planner(
            self.device,
            [ArraySpec(a.shape, a.dtype) for a in arrays.values()],
            tuning=Tuning(group=group),
        )
        buffers = {n: planner.buffer(slot) for slot, n in enumerate(arrays)}
        planner.launch(kernel, items, *(buffers.get(n, a) for n, a in enumerate(arguments)))
        written = self._written(planner, arrays)
        for event in depends_on:
            event.wait()
        for array in arrays.values():  # CUDA arrays bring streams of their own
            self.device.order(self.native_queue, array.queue)
        dense = [usable(array, _c_order(array)) for array in arrays.values()]
        self.device.run(planner.bind(), dense, False)
        for (n, array), copy in zip(arrays.items(), dense, strict=True):
            if n in written:
                if copy is not array:
                    copy_into(array, copy)
                array.mark_written()
                self.device.order(array.queue, dense[0].queue)
        self.device.order(dense[0].queue, self.native_queue)
        return self.device.mark(dense[0].queue)

    def wait(self) -> None:
        """Return once all work on the queue is done."""
        self.device.mark(self.native_queue).wait()

    def _check(self, arrays: dict[int, Array]) -> None:
        if not arrays:
            raise TypeError("the arguments of a kernel must include an array")
        for n, array in arrays.items():
            name = f"argument {n + 1}"
            checks.dtype(name, ArraySpec((), array.dtype).dtype, checks.ORDERED, "a kernel")
            check_same_place(name, array, "the queue", self.device, self.native_queue)

    def _written(self, planner: Planner, arrays: dict[int, Array]) -> set[int]:
        """The arguments that the kernel writes, which must be writable and stand alone."""
        places = list(arrays)
        written = {
            places[request.slots[n]]
            for request in planner.requests
            for n in cache.program(self.device, request.signature).written
        }
        for n in written:
            if not arrays[n].is_writable or arrays[n].overlaps_itself():
                raise ValueError(
                    f"the kernel writes argument {n + 1}, which is read-only or broadcast"
                )
            for m, other in arrays.items():
                if m != n and arrays[n].overlaps(other):
                    raise ValueError(
                        f"the kernel writes argument {n + 1}, which overlaps argument {m + 1}"
                    )
        return written


def _c_order(array: Array) -> tuple[int, ...]:
    return tuple(range(len(array.shape)))


def parallel_for(kernel: Kernel, range: Range | int, *arguments: Any, **keywords: Any) -> Event:
    """`Queue.parallel_for` on the queue of the first array among the arguments."""
    first = next(filter(_is_array, arguments), None)
    queue = Queue() if first is None else Queue.of(first)
    return queue.parallel_for(kernel, range, *arguments, **keywords)
