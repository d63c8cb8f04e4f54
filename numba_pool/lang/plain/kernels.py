"""The decorators that mark kernels and their helpers."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ..errors import KernelError

Function = TypeVar("Function", bound=Callable[..., object])
_OPTIONS_OF_DPEX = "debug", "inline_threshold", "enable_cache", "cache"  # they change no result


class Kernel:
    """A function of one work-item, and of arguments that all work-items share."""

    def __init__(self, function: types.FunctionType, boundscheck: bool = True) -> None:
        self.function, self.boundscheck = function, boundscheck
        functools.update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<kernel {self.function.__qualname__}>"

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError(f"{self!r} cannot be called: launch it with parallel_for or call_kernel")

    __getitem__ = __call__

    def inspect(self, range: object, *arguments: object) -> str:
        """The code that a launch would run, as text: assembly, LLVM IR for SYCL, or PTX."""
        return self.inspector(self, range, *arguments)

    inspector: Callable[..., str]  # the runtime, which knows the devices, fills this in


def _decorator(name: str, given: object, options: dict[str, object], make: Any) -> Any:
    """For use bare or with arguments. A numba-dpex signature is accepted, and not needed."""
    for option in options.keys() - set(_OPTIONS_OF_DPEX):
        raise TypeError(f"{name} has no option {option!r}")

    def decorate(function: object) -> Any:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"function must be a Python function, not a {type(function).__name__}")
        return make(function)

    is_signature = isinstance(given, (tuple, list)) or type(given).__name__ == "Signature"
    return decorate if given is None or is_signature else decorate(given)


def kernel(function: object = None, *, boundscheck: bool = True, **options: object) -> Any:
    """Make a kernel of `function(item, *arguments)`. `boundscheck=False` drops index checks."""
    if not isinstance(boundscheck, bool):
        raise TypeError(f"boundscheck must be True or False, not {boundscheck!r}")
    return _decorator("kernel", function, options, lambda f: Kernel(f, boundscheck))


def device_func(function: object = None, **options: object) -> Any:
    """Mark a helper of kernels. Any Python function can be one, so this only informs the reader."""
    return _decorator("device_func", function, options, lambda f: f)


def dpjit(*arguments: object, **keywords: object) -> NoReturn:
    """Left out: numba-dpex's compiler for host functions."""
    raise KernelError(
        "dpjit is not supported: write its prange loop as a kernel, and launch that from Python"
    )
