"""The explicit lanes of users' kernels: `Span`, and the helpers that go with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..errors import KernelError
from ..form import lanes as machine
from ..form.control import Variable, branch, counting
from ..form.spans import Memory
from ..form.spans import Span as MachineSpan
from ..form.target import any_lane as any_machine_lane
from ..form.target import staged, target
from ..form.trace import current
from ..form.values import Number, Value, cast, full, record, where
from ..plain.helpers import Span
from .arrays import View, as_number, bits_of, element, offset_of
from .context import guarded
from .functions import extreme, index_of
from .integers import Int
from .numbers import Numeric, Unknown, integer, lanes_in, on_values, truth_of, truth_value
from .operators import binary

_MOST_LANES = 1024


def _access(
    array: View,
    span: Span,
    name: str,
    at_once: Callable[[Memory, MachineSpan], None],
    singly: Callable[[Value, Value], None],
) -> None:
    """`singly` gets a lane and its offset. It serves strided arrays, and the ends of any."""
    lanes = span.lanes.__index__()
    if not 1 <= lanes <= _MOST_LANES or lanes_in(span.start, span.low, span.high) > 1:
        raise KernelError(f"a Span has 1 to {_MOST_LANES} lanes, and its other numbers have one")
    start = index_of(span.start)
    low, high = (
        default if bound is None else extreme("lt", extreme("gt", index_of(bound), 0), lanes)
        for bound, default in ((span.low, 0), (span.high, lanes))
    )
    is_inside = truth_of(binary("ge", start, binary("sub", 0, low))) & truth_of(
        binary("le", start, binary("sub", array.size, high))
    )

    def whole() -> None:
        first, size = offset_of(array.start), offset_of(array.size)
        lower, upper = (
            None if it is None else offset_of(n) for it, n in ((span.low, low), (span.high, high))
        )
        place = MachineSpan(cast(first + offset_of(start), current().index), lanes, lower, upper)
        at_once(Memory(array.pointer, array.storage, first + size), place)

    def by_lanes() -> None:
        for lane in counting(offset_of(low), offset_of(high)):
            offset = array.flat_offset(binary("add", start, as_number(lane, 0)), name)
            singly(lane, cast(offset, current().index))

    branch(is_inside & array.is_dense, whole, by_lanes)


def load_span(array: View, span: Span, name: str) -> Numeric:
    found = Variable(array.storage, span.lanes.__index__())

    def at_once(memory: Memory, place: MachineSpan) -> None:
        found.set(where(place.is_whole or place.mask(), target().load(memory, place), 0))

    def singly(lane: Value, offset: Value) -> None:
        numbers = machine.lane_numbers(found.lanes, 1)
        bits = record("load", array.pointer, offset, dtype=array.storage)
        found.set(where(numbers == cast(lane, numbers.dtype), bits, found.get()))

    _access(array, span, name, at_once, singly)
    return element(found.get(), array.dtype, array.kind)


def store_span(array: View, span: Span, number: Numeric, name: str) -> None:
    array.note_write(name)
    if lanes_in(number) not in (1, span.lanes):
        raise KernelError(f"{lanes_in(number)} lanes cannot be stored in {span.lanes}")
    is_touched: Number = True
    for beats, bound in ("ge", span.low), ("lt", span.high):
        if bound is not None:
            is_touched = is_touched & truth_of(binary(beats, lane_numbers(span.lanes), bound))
    with guarded(is_touched):
        bits = full(bits_of(number, array.dtype), array.storage, span.lanes)

    def singly(lane: Value, offset: Value) -> None:
        record("store", array.pointer, offset, staged(bits).read(lane))

    _access(array, span, name, lambda memory, place: target().store(memory, place, bits), singly)


def gather(array: View, key: Numeric, name: str) -> Numeric:
    """With an index that differs from lane to lane."""
    places = [array.part(pick(key, [lane]), name) for lane in range(lanes_in(key))]
    if places[0].ndim:
        raise KernelError("an index with lanes must name single elements")
    loads = [record("load", array.pointer, place.offset, dtype=array.storage) for place in places]
    return element(machine.interleave(loads, 1, 1), array.dtype, array.kind)


def lane_numbers(lanes: int, repeat: int = 1) -> Numeric:
    numbers = machine.lane_numbers(lanes.__index__(), repeat.__index__())
    return integer(Int.within(numbers, 0, (lanes - 1) // repeat))


def pick(number: Numeric, indices: Sequence[int]) -> Numeric:
    indices = [range(lanes_in(number))[index] for index in indices]
    is_known = not isinstance(number, Unknown)
    return number if is_known else on_values(lambda value: machine.pick(value, indices), number)


def any_lane(condition: Numeric) -> Numeric:
    return truth_value(any_machine_lane(truth_of(condition)))
