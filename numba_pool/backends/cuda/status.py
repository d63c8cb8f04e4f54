"""The driver's status codes, as exceptions."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver


def checked(outcome: tuple[Any, ...]) -> Any:
    """The first result of a driver call, or its failure as an exception."""
    if outcome[0]:
        is_full = outcome[0] == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (MemoryError if is_full else RuntimeError)(f"CUDA failed with {outcome[0]!r}")
    return outcome[1] if len(outcome) > 1 else None
