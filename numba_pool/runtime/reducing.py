"""`parallel_reduce`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import checks
from ..backends.base import Array
from ..backends.settings import settings
from ..kernels.reduction import GROUP, ROWS, TERMS_OF_A_ROW, element, reduce_terms
from ..lang import Kernel, KernelError, cast
from ..lang.meaning.numbers import main_kind
from ..lang.meaning.snapshots import Recent, Snapshot
from ..lang.plain.groups import OPERATIONS
from ..lang.programs import Program, Space
from .interpreting import interpret
from .launching import UserLaunch
from .ranges import Range, size_of
from .untraced import untraced

_SUMMED_AS: dict[str, np.dtype] = {
    "float16": np.dtype("f4"),
    "bfloat16": np.dtype("f4"),
    "bool": np.dtype("u1"),
}
_recent = Recent()


@untraced
def parallel_reduce(kernel: Kernel, range: Range | int, *arguments: Any, op: str = "sum") -> Any:
    """The "sum", "prod", "min" or "max" of what `kernel(i, *arguments)` returns for each index.

    The result is an array without axes, on the arguments' device, with the same bits on every run.
    """
    op, count = checks.choice("op", op, OPERATIONS), size_of(range)
    if not count and op in ("min", "max"):
        raise ValueError(f"range is empty, and so has no {op}")
    launch = UserLaunch(kernel, Space(1, (), True, True), (count,), arguments)
    first = launch.arrays[0]
    launch.check_place()
    term: Callable[..., object] = kernel.function
    checks_indices = kernel.boundscheck
    if settings.interpret and count:
        terms = _interpreted(launch)
        term, arguments, dtype = element, (first.device.upload(terms, first.queue),), terms.dtype
    else:
        dtype = _dtype_of_terms(launch)
    if op in ("sum", "prod") and dtype.kind in "biu":
        dtype = np.dtype("u8" if dtype.kind == "u" else "i8")
    summed = _SUMMED_AS.get(dtype.name, dtype)
    while True:
        groups = max(-(-count // (ROWS * TERMS_OF_A_ROW)), 1)
        totals: Array = first.new((groups,) * (groups > 1), summed if groups > 1 else dtype, None)
        given = totals, count, op, summed, term, *arguments
        stage = UserLaunch(
            Kernel(reduce_terms.function, checks_indices),
            Space(2, GROUP, is_flat=True),
            (groups, 1),
            given,
        )
        stage.bind()
        stage.run(eagerly=True)
        if groups == 1:
            return totals.result()
        term, arguments, count = element, (totals,), groups


def _dtype_of_terms(launch: UserLaunch) -> np.dtype:
    key, functions = launch.key(), [launch.kernel.function, *launch.functions]
    if (dtype := _recent.find(key, functions)) is None:
        snapshot = Snapshot(functions)
        dtype = Program(snapshot, True, 1).result_type(launch.device.target, launch)
        _recent.keep(key, snapshot, dtype)
    return dtype


def _interpreted(launch: UserLaunch) -> np.ndarray:
    terms: list[Any] = []
    interpret(launch, terms)
    if None in terms:
        raise KernelError("a kernel of parallel_reduce must return a number, on every path")
    dtype = max(map(main_kind, terms)).dtype
    if dtype == np.int64 and max(terms) > np.iinfo(dtype).max:
        dtype = np.dtype("u8")
    return np.array([cast(term, dtype) for term in terms], dtype)
