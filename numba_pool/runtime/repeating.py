"""A launch that is like an earlier one skips straight to the device."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence

from ..backends import WRAPPERS, Array, Device, wrap
from ..backends.settings import settings
from ..lang import Const, Kernel
from ..lang.meaning.snapshots import Snapshot
from ..lang.plain.memory import LocalAccessor
from ..lang.programs import Space
from .launching import UserLaunch

_PLAIN = {int, bool, Const, LocalAccessor, type(None)}
_MOST_KEPT = 64  # for each kernel

_earlier: weakref.WeakKeyDictionary[Kernel, dict[Hashable, tuple[Snapshot, set[int], object]]]
_earlier = weakref.WeakKeyDictionary()


class Submission:
    """A launch, checked and bound."""

    __slots__ = ("arrays", "bound", "device", "first_time", "written")

    def __init__(
        self,
        kernel: Kernel,
        space: Space,
        lengths: Sequence[int],
        arguments: Sequence[object],
        group_size: int | None = None,
        place: tuple[Device, object] | None = None,
    ) -> None:
        key: list[object] = [space, *lengths, group_size, settings.lanes, place]
        arrays: list[Array] = []
        given: list[object] = []
        for thing in arguments:
            kind = type(thing)
            if kind in WRAPPERS:
                thing = array = wrap(thing, f"argument {len(given) + 1}")
                key += array.shape, array.strides, array.dtype, array.address & 7
                key += array.device, array.queue
                arrays.append(array)
            elif kind is float or kind in _PLAIN:
                key += kind, thing.hex() if isinstance(thing, float) else thing
            else:
                key.append(_UNUSUAL)
            given.append(thing)
        kept = _earlier.get(kernel) if type(kernel) is Kernel else None
        found = kept.get(tuple(key)) if kept else None
        if found and found[0].holds_for([kernel.function]):
            _, written, self.bound = found
            self.arrays, self.device = arrays, arrays[0].device
            self.written, self.first_time = [arrays[n] for n in written], None
            for array in self.written:
                if not array.is_writable:
                    break
            else:
                return
        launch = self.first_time = UserLaunch(kernel, space, lengths, given)
        launch.check_place(place)
        snapshot = launch.bind(group_size)
        self.arrays, self.device = launch.arrays, launch.device
        if not (launch.copies or launch.bound is None or any(part is _UNUSUAL for part in key)):
            kept = kept if kept and len(kept) < _MOST_KEPT else {}
            kept[tuple(key)] = snapshot, launch.written, launch.bound
            _earlier[kernel] = kept

    def run(self, eagerly: bool) -> None:
        if self.first_time:
            return self.first_time.run(eagerly)
        try:
            self.device.run([self.bound], self.arrays, eagerly)
        finally:
            for array in self.written:
                array.mark_written()


_UNUSUAL = object()  # in the key of a launch that is not kept
