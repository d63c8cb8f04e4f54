"""Atomic operations on any 32-bit or 64-bit number, from the few that devices have."""

from __future__ import annotations

import numpy as np

from ..form.control import Variable, branch, forever, leave
from ..form.maths import isnan
from ..form.nodes import LOCAL
from ..form.ordering import Atomic, MemoryOrder
from ..form.spans import Memory
from ..form.target import target
from ..form.values import Value, binary, cast, view, where


def _updated(operation: str, old: Value, numbers: tuple[Value, ...]) -> Value:
    if operation in ("load", "exchange"):
        return numbers[0] if numbers else old
    if operation == "compare_exchange":
        word = f"i{old.dtype.itemsize}"
        return where(view(old, word) == view(numbers[0], word), numbers[1], old)
    (x,) = numbers
    if operation in ("min", "max"):  # as in SYCL, a NaN gives way
        return where((x < old if operation == "min" else x > old) | isnan(old), x, old)
    return binary({"add": "+", "and": "&", "or": "|", "xor": "^"}[operation], old, x)


def atomically(atomic: Atomic, memory: Memory, offset: Value, *numbers: Value) -> Value:
    """What the device lacks is a loop that tries until no other work-item has come between."""
    if memory.pointer.dtype == LOCAL and not target().runs_groups:  # one thread has the group
        old = memory.read(offset)
        memory.write(offset, _updated(atomic.operation, old, numbers))
        return old
    words = Memory(memory.pointer, np.dtype(f"i{memory.dtype.itemsize}"))

    def on_words(operation: str, *given: Value) -> Value:
        bits = [view(number, words.dtype) for number in given]
        return view(
            target().atomic(Atomic(operation, atomic.ordering), words, offset, *bits), memory.dtype
        )

    if atomic.operation == "load":
        return on_words("or", cast(0, memory.dtype))
    if memory.dtype.kind != "f":
        return target().atomic(atomic, memory, offset, *numbers)
    if "exchange" in atomic.operation:
        return on_words(atomic.operation, *numbers)
    found = Variable(memory.dtype)

    def by_trying() -> None:
        found.set(memory.read(offset))
        with forever() as done:
            old = found.get()
            new = _updated(atomic.operation, old, numbers)
            if atomic.ordering.order == MemoryOrder.RELAXED:
                leave(done, view(new, words.dtype) == view(old, words.dtype))
            found.set(on_words("compare_exchange", old, new))
            leave(done, view(found.get(), words.dtype) == view(old, words.dtype))

    is_native = atomic.operation == "add" and target().adds_atomically(*numbers)
    branch(
        is_native, lambda: found.set(target().atomic(atomic, memory, offset, *numbers)), by_trying
    )
    return found.get()
