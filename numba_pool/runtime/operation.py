"""An operator's call once its arguments are checked, before any data or device is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..backends.base import Array, Order, Shape
from ..geometry.axes import Axis

if TYPE_CHECKING:
    from .planner import Planner


@dataclass(frozen=True)
class ArraySpec:
    """An array's shape and dtype, without its data."""

    shape: Shape
    dtype: Any = np.float32

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", checks.shape("shape", self.shape))
        try:
            dtype = np.dtype(self.dtype)
        except (TypeError, ValueError, SyntaxError):
            raise TypeError(f"dtype must be a NumPy dtype, not {checks.show(self.dtype)}") from None
        object.__setattr__(self, "dtype", dtype if dtype.isnative else dtype.newbyteorder("="))


@dataclass(frozen=True)
class Operation:
    results: tuple[ArraySpec, ...]
    plan: Callable[[Planner], None]  # adds the launches, once the device is known
    orders: Sequence[Order] | None = None  # the memory orders that it can run in; None for all
    channel_axis: int = -1  # of the result
    windows: dict[int, Axis] = field(default_factory=dict)  # by array axis, for chunked arrays
    linked_results: int = 1  # how many of the results `then=` applies to
    sliced_shape: Shape | None = None  # if the result is the storage of a sliced tensor
    check: Callable[[Sequence[Array]], None] | None = None  # of the inputs' values
    finish: Callable[[list[Any]], Any] | None = None  # makes the return value from the results
