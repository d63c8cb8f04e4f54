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
from .repeating import Submission
from .untraced import untraced

_LINEAR, _LINEAR_IN_GROUPS = (Space(1, (), True, True, is_padded) for is_padded in (False, True))
_BY_ITEMS = [Space(ndim) for ndim in range(4)]


class Queue:
    """Where kernels run, one after the other: the CPU, a SYCL queue or a CUDA stream."""

    device: Device
    native_queue: Any
    _owner: object  # keeps the native queue alive

    @untraced
    def __init__(self, device: Any = "cpu") -> None:
        """From a device, its name, or dpctl's queue."""
        self.device, native = place_of(device)
        self.native_queue = getattr(self.device, "queue", None) if native is None else native
        self._owner = device

    @classmethod
    @untraced
    def of(cls, array: Any) -> Queue:
        """The queue that an array's pending work is on."""
        wrapped = wrap(array, "array")
        queue = cls(wrapped.device)
        queue.native_queue, queue._owner = wrapped.queue, wrapped.queue_owner
        return queue

    @untraced
    def parallel_for(
        self,
        kernel: Kernel,
        range: Range | int,
        *arguments: Any,
        group_size: int | None = None,
        depends_on: Sequence[Event] = (),
    ) -> Event:
        """Run `kernel(i, *arguments)` for each linear index. One index counts all of an array."""
        way, place = _linear(range, group_size), (self.device, self.native_queue)
        return self.device.mark(_submit(kernel, way, arguments, depends_on, place=place)[1])

    @untraced
    def wait(self) -> None:
        """Return once all work on the queue is done."""
        self.device.mark(self.native_queue).wait()


_Way = tuple[Space, Sequence[int], int | None]
"""A range's form, its lengths, and a size that is asked of groups which the kernel does not see."""


def _linear(items: object, group_size: int | None = None) -> _Way:
    if group_size is None:
        return _LINEAR, (size_of(items),), None
    return _LINEAR_IN_GROUPS, (size_of(items),), checks.integer("group_size", group_size, 1, 1024)


def _by_items(items: object) -> _Way:
    if isinstance(items, NdRange):
        group = tuple(items.local_range)
        counts = [n // m for n, m in zip(items.global_range, group, strict=True)]
        return Space(len(group), group), counts, None
    if not isinstance(items, Range) or not 1 <= len(items) <= 3:
        raise TypeError(
            f"index_space must be a Range of 1 to 3 axes or an NdRange, not {checks.show(items)}"
        )
    return _BY_ITEMS[len(items)], items, None


def _checked(events: Sequence[Any]) -> Sequence[Any]:
    for event in (events := checks.sequence("the events", events, "events", 1 << 16)):
        if not isinstance(event, Event) and type(event).__name__ != "SyclEvent":
            raise TypeError(f"a launch can depend on an Event or dpctl's, not {checks.show(event)}")
    return events


def _submit(
    kernel: Kernel,
    way: _Way,
    arguments: Sequence[object],
    events: Sequence[Any] = (),
    eagerly: bool = False,
    place: tuple[Device, object] | None = None,
) -> tuple[Device, object]:
    """Returns the device and the queue that the kernel is on."""
    space, lengths, group_size = way
    events = events if type(events) is tuple and not events else _checked(events)
    if settings.interpret:
        plain = UserLaunch(kernel, space, lengths, arguments)
        plain.check_place(place)
        for event in events:
            event.wait()
        interpret(plain)
        return plain.device, plain.arrays[0].queue
    launch = Submission(kernel, space, lengths, arguments, group_size, place)
    device, queue = launch.device, launch.arrays[0].queue
    if events:
        device.follow(queue, events)
    if place:  # CUDA arrays bring streams of their own
        device.order(place[1], queue)
    launch.run(eagerly)
    if place:
        device.order(queue, place[1])
    return device, queue


@untraced
def parallel_for(
    kernel: Kernel,
    range: Range | int,
    *arguments: Any,
    group_size: int | None = None,
    depends_on: Sequence[Event] = (),
) -> Event:
    """`Queue.parallel_for` on the queue of the first array among the arguments."""
    device, queue = _submit(kernel, _linear(range, group_size), arguments, depends_on)
    return device.mark(queue)


@untraced
def call_kernel(kernel_fn: Kernel, index_space: Range | NdRange, *kernel_args: Any) -> None:
    """Run `kernel_fn(item, *kernel_args)` for each work-item, where the arrays are, and wait."""
    device, queue = _submit(kernel_fn, _by_items(index_space), kernel_args, (), True)
    device.finish(queue)


@untraced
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
    device, queue = _submit(kernel_fn, _by_items(index_space), kernel_args, dependent_events)
    event = device.mark(queue)
    return (event.native,) * 2 if device.backend == "sycl" else (event, event)


def call_as_python(
    kernel_fn: Kernel | Callable[..., None], index_range: Range | NdRange, *kernel_args: Any
) -> None:
    """`call_kernel` under `options(interpret=True)`, which also takes a bare function."""
    with options(interpret=True):
        marked = kernel_fn if isinstance(kernel_fn, Kernel) else kernel(kernel_fn)
        call_kernel(marked, index_range, *kernel_args)


def _inspect(kernel: Kernel, items: object, *arguments: object) -> str:
    """A `Range` serves both ways to launch, so the kernel's own text decides."""
    ways: list[Callable[..., _Way]] = [_by_items if isinstance(items, NdRange) else _linear]
    if isinstance(items, Range) and len(items) <= 3:
        asks_item = any(name.startswith("get_") for name in kernel.function.__code__.co_names)
        ways.insert(not asks_item, _by_items)
    errors = []
    for launch in (UserLaunch(kernel, *way(items)[:2], arguments) for way in ways):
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
        summary = f"not widened: {facts.why_not_wider}"
    return device.show(
        traced.module, f"{launch.kernel.function.__name__} on {device.name}; {summary}"
    )


Kernel.inspector = staticmethod(_inspect)
