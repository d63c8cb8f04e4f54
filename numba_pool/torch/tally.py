"""Counting who ran each call."""

from __future__ import annotations

from collections import defaultdict
from typing import TypedDict

calls: defaultdict[tuple[str, str | None], int] = defaultdict(int)
"""By the operator's name, and why torch kept the call. None is for our own."""


class Tally(TypedDict):
    ours: int
    torch: int
    why: dict[str, int]


def report(reset: bool = False) -> dict[str, Tally]:
    """For each operator: the calls that we ran, those that torch kept, and torch's by reason.

    It counts the layers' calls and those under `enable()`, since the last `reset`.
    """
    tallies: dict[str, Tally] = {}
    for (name, why), count in sorted(calls.copy().items(), key=str):
        tally = tallies.setdefault(name, {"ours": 0, "torch": 0, "why": {}})
        if why is None:
            tally["ours"] = count
        else:
            tally["torch"] += count
            tally["why"][why] = count
    if reset:
        calls.clear()
    return tallies
