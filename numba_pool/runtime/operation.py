"""What the runtime knows of an operator: options that check themselves, and what they describe."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..backends.base import Array, Order
from ..checks import ArrayLike, Shape
from ..geometry.axes import Axis
from ..lang.machine import Buffer
from .fused import Operand
from .planner import ArraySpec, Planner


class Operator:
    """An operator with its options, as the caller gave them. Subclasses are dataclasses."""

    describe: Callable[..., Operation]
    """Check the options against an `ArraySpec` for each input."""

    @property
    def lacks_layout(self) -> bool:
        """Whether it takes a layout, and was given none."""
        return getattr(self, "layout", "") is None

    def key(self) -> tuple[object, ...]:
        """Equal for equal options. Pickling tells 2 from 2.0 and True."""
        return type(self), pickle.dumps(vars(self))


class Packed:
    """A tensor whose elements are stored in an array of another shape."""

    data: ArrayLike


def stored(thing: ArrayLike) -> ArrayLike:
    """The array behind a packed tensor, or else the thing itself."""
    return thing.data if isinstance(thing, Packed) else thing


class Packing(Protocol):
    """How the steps of `then=` find their way in a packed result."""

    @property
    def shape(self) -> Shape: ...

    def bias(self, per_channel: Buffer) -> Operand: ...

    def used_lanes(self) -> Operand: ...


@dataclass(frozen=True)
class Operation:
    """An operator's call once its arguments are checked, before any data or device is known."""

    results: tuple[ArraySpec, ...]
    schedule: Callable[[Planner], None]  # adds the launches, once the device is known
    orders: Sequence[Order] | None = None  # the memory orders that it can run in; None for all
    channel_axis: int = -1  # of the result
    windows: dict[int, Axis] = field(default_factory=dict)  # by array axis, for chunked arrays
    linked_results: int = 1  # how many of the results `then=` applies to
    works_in_place: bool = False  # `out` may overlap an input, which is then copied
    out_name: str = "out"  # for messages
    packing: Packing | None = None  # if the result is the storage of a packed tensor
    check: Callable[[Sequence[Array]], None] | None = None  # of the inputs' values
    finish: Callable[[list[ArrayLike]], object] | None = None  # the return value, from the results

    @property
    def shape(self) -> Shape:
        """The first result's, as the caller sees it."""
        return self.packing.shape if self.packing else self.results[0].shape
