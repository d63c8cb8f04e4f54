"""Forward operators on Dask arrays. Dask is imported only once one of its arrays arrives."""

from __future__ import annotations

from typing import Any

from ..runtime.prepared import lazy_runners


def _run_lazily(*call: Any) -> Any:
    from .graphs import lazily

    return lazily(*call)


lazy_runners["dask"] = _run_lazily
