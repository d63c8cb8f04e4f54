"""Launching users' own kernels, in SYCL's terms: queues, ranges and events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import checks
from ..backends import Device, Event, wrap
from ..backends.settings import settings
from ..lang import Kernel, KernelError, kernel
from ..lang.compiling import Traced
from ..lang.programs import Space
from .devices import options, place_of
from .interpreting import interpret
from .launching import UserLaunch
from .ranges import NdRange, Range, size_of

_LINEAR, _LINEAR_IN_GROUPS = (Space(1, (), True, True, is_padded) for is_padded in (False, True))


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

    def parallel_for(
        self,
        kernel: Kernel,
        range: Range | int,
        *arguments: Any,
        group_size: int | None = None,
        depends_on: Sequence[Event] = (),
    ) -> Event:
        """Run `kernel(i, *arguments)` for each linear index. One index counts all of an array."""
        launch = _linear(kernel, range, arguments, group_size)
        launch.check_place("the queue", self.device, self.native_queue)
        own = launch.arrays[0].queue
        for array in launch.arrays:  # CUDA arrays bring streams of their own
            self.device.order(self.native_queue, array.queue)
        _submit(launch, depends_on, group_size)
        self.device.order(own, self.native_queue)
        return self.device.mark(own)

    def wait(self) -> None:
        """Return once all work on the queue is done."""
        self.device.mark(self.native_queue).wait()


def _linear(
    kernel: Kernel, items: object, arguments: Sequence[object], group_size: int | None = None
) -> UserLaunch:
    if group_size is not None:
        checks.integer("group_size", group_size, 1, 1024)
    space = _LINEAR if group_size is None else _LINEAR_IN_GROUPS
    return UserLaunch(kernel, space, (size_of(items),), arguments)


def _by_items(kernel: Kernel, items: object, arguments: Sequence[object]) -> UserLaunch:
    if isinstance(items, NdRange):
        group = tuple(items.local_range)
        counts = [n // m for n, m in zip(items.global_range, group, strict=True)]
        return UserLaunch(kernel, Space(len(group), group), counts, arguments)
    if not isinstance(items, Range) or not 1 <= len(items) <= 3:
        raise TypeError(
            f"index_space must be a Range of 1 to 3 axes or an NdRange, not {checks.show(items)}"
        )
    return UserLaunch(kernel, Space(len(items)), items, arguments)


def _submit(
    launch: UserLaunch,
    events: Sequence[object] = (),
    group_size: int | None = None,
    eagerly: bool = False,
) -> None:
    first = launch.arrays[0]
    launch.check_place(f"argument {launch.places[0]}", first.device, first.queue)
    for event in (
        events if events == () else checks.sequence("the events", events, "events", 1 << 16)
    ):
        if not isinstance(event, Event) and type(event).__name__ != "SyclEvent":
            raise TypeError(f"a launch can depend on an Event or dpctl's, not {checks.show(event)}")
    if settings.interpret:
        for event in events:
            event.wait()  # type: ignore[attr-defined]
        interpret(launch)
        return
    launch.bind(group_size and int(group_size))
    if events:
        launch.device.follow(first.queue, events)
    launch.run(eagerly)


def parallel_for(
    kernel: Kernel,
    range: Range | int,
    *arguments: Any,
    group_size: int | None = None,
    depends_on: Sequence[Event] = (),
) -> Event:
    """`Queue.parallel_for` on the queue of the first array among the arguments."""
    launch = _linear(kernel, range, arguments, group_size)
    _submit(launch, depends_on, group_size)
    return launch.device.mark(launch.arrays[0].queue)


def call_kernel(kernel_fn: Kernel, index_space: Range | NdRange, *kernel_args: Any) -> None:
    """Run `kernel_fn(item, *kernel_args)` for each work-item, where the arrays are, and wait."""
    launch = _by_items(kernel_fn, index_space, kernel_args)
    _submit(launch, eagerly=True)
    launch.device.finish(launch.arrays[0].queue)


def call_kernel_async(
    kernel_fn: Kernel,
    index_space: Range | NdRange,
    dependent_events: Sequence[Any],
    *kernel_args: Any,
) -> tuple[Any, Any]:
    """`call_kernel` after some events, without waiting.

    Returns two events, as numba-dpex does: for the release of the arguments, and for the kernel.
    On SYCL they are dpctl's.
    """
    launch = _by_items(kernel_fn, index_space, kernel_args)
    _submit(launch, dependent_events)
    event = launch.device.mark(launch.arrays[0].queue)
    return (event.native,) * 2 if launch.device.backend == "sycl" else (event, event)


def call_as_python(
    kernel_fn: Kernel | Callable[..., None], index_range: Range | NdRange, *kernel_args: Any
) -> None:
    """`call_kernel` under `options(interpret=True)`, which also takes a bare function."""
    with options(interpret=True):
        marked = kernel_fn if isinstance(kernel_fn, Kernel) else kernel(kernel_fn)
        call_kernel(marked, index_range, *kernel_args)


def _inspect(kernel: Kernel, items: object, *arguments: object) -> str:
    """A `Range` serves both ways to launch, so the kernel's own text decides."""
    ways: list[Callable[..., UserLaunch]] = [_by_items if isinstance(items, NdRange) else _linear]
    if isinstance(items, Range) and len(items) <= 3:
        asks_item = any(name.startswith("get_") for name in kernel.function.__code__.co_names)
        ways.insert(not asks_item, _by_items)
    errors = []
    for launch in (way(kernel, items, arguments) for way in ways):
        try:
            return _shown(launch, launch.trace()[1])
        except KernelError as error:
            errors.append(error)
    raise errors[0]


def _shown(launch: UserLaunch, traced: Traced) -> str:
    facts, device = traced.facts, launch.device
    if device.target.runs_groups:
        summary = "the device runs neighbouring work-items together"
    elif facts.lanes > 1:
        summary = f"widened: {facts.lanes} work-items run as one vector"
    else:
        summary = f"not widened: {facts.why_not_wider or 'lanes=1 is set, or its rows are short'}"
    return device.show(
        traced.module, f"{launch.kernel.function.__name__} on {device.name}; {summary}"
    )


Kernel.inspector = staticmethod(_inspect)
