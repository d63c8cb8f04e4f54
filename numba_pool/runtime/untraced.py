"""Keeping `torch.compile` out of calls that work on addresses."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def untraced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function a graph break, without importing torch."""
    shielded: list[Callable[Arguments, Result]] = []

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if "torch._dynamo.decorators" not in sys.modules:
            return function(*arguments, **keywords)
        if not shielded:
            shielded.append(sys.modules["torch"]._disable_dynamo(function))
        return shielded[0](*arguments, **keywords)

    return call
