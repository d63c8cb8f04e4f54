"""The kernel behind `parallel_reduce`. Its order of combining is the same on every device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..lang import cast, kernel, loop
from ..lang.plain.groups import OPERATIONS, identity, reduce_over_group
from ..lang.plain.items import NdItem

GROUP = ROWS, COLUMNS = 8, 32
_TERMS_OF_AN_ITEM = 64
TERMS_OF_A_ROW = COLUMNS * _TERMS_OF_AN_ITEM  # which lie side by side


@kernel
def reduce_terms(
    item: NdItem,
    totals: Any,
    count: int,
    op: str,
    dtype: np.dtype,
    term: Callable[..., Any],
    *arguments: Any,
) -> None:
    """Each work-group combines its share of the terms into one total."""
    first = item.get_global_id(0) * TERMS_OF_A_ROW
    total = identity(op, cast(0, dtype))
    for i in loop(first + item.get_local_id(1), min(first + TERMS_OF_A_ROW, count), COLUMNS):
        total = OPERATIONS[op](total, cast(term(i, *arguments), dtype))
    group = item.get_group()
    total = reduce_over_group(group, total, op)
    if group.leader:
        totals[group.get_group_id(0)] = total


def element(i: int, x: Any) -> Any:
    return x[i]
