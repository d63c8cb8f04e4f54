"""What the definitions need from whatever runs a kernel as plain Python."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Protocol

from ..errors import KernelError


class WorkItem(Protocol):
    group_id: tuple[int, ...] | None
    barriers: int  # that it has passed
    is_ordered: bool  # it has used a fence or an ordering atomic, and so may wait for others

    def barrier(self) -> None: ...

    def scratch(self) -> list[object]:
        """A place for each work-item of the group."""


running: ContextVar[WorkItem] = ContextVar("running")


def work_item() -> WorkItem:
    try:
        return running.get()
    except LookupError:
        raise KernelError("this works only inside a kernel: launch one with call_kernel") from None
