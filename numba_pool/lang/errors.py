"""What goes wrong in a kernel, and where."""

from __future__ import annotations

import linecache
import traceback
from dataclasses import dataclass


class KernelError(TypeError):
    """A kernel, or a function linked into one, uses something that device code cannot do."""

    line: Line | None = None  # once the message shows it


class NotKnownError(KernelError):
    """Something is needed at compile time, but depends on the run. Unrolling a loop may help."""


class UnmergedError(NotKnownError):
    """The paths through a run-time branch or loop end in states that cannot be merged."""


class NotUnrolledError(NotKnownError):
    """A loop cannot be unrolled."""


@dataclass(frozen=True)
class Line:
    """A place in a user's source."""

    file: str
    number: int
    text: str = ""

    def __str__(self) -> str:
        text = self.text or linecache.getline(self.file, self.number)
        return f'  File "{self.file}", line {self.number}\n    {text.strip()}'


def users_lines() -> list[Line]:
    """The lines on the stack of a kernel that runs as plain Python, the innermost first."""
    lines: list[Line] = []
    for frame, number in traceback.walk_stack(None):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("numba_pool.runtime."):
            if lines:
                break
        elif not module.startswith("numba_pool."):
            lines.append(Line(frame.f_code.co_filename, number))
    return lines
