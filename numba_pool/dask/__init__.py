"""Forward operators on Dask arrays. Dask is imported only once one of its arrays arrives."""

from __future__ import annotations

from ..checks import ArrayLike
from ..runtime.calls import Inputs, lazy_runners
from ..runtime.operation import Operator
from ..runtime.steps import Step


def _run_lazily(
    operator: Operator, inputs: Inputs, out: ArrayLike, steps: tuple[Step, ...]
) -> ArrayLike:
    from .graphs import lazily

    return lazily(operator, inputs, out, steps)


lazy_runners["dask"] = _run_lazily
