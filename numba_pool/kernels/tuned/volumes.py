"""The block reductions that only volumes have: the mean without NaNs, and the commonest label."""

from __future__ import annotations

import itertools

import numpy as np

from ...lang.machine import Buffer, Value, any_lane, cast, full, isfinite, isnan, kernel, where
from .avg_pool import mended
from .windows.pool import Pool
from .windows.reductions import sum_of
from .windows.tiling import Tap


@kernel
def nanmean(item: Value, x: Buffer, y: Buffer, pool: Pool) -> None:
    def known(tap: Tap) -> Value:
        return where(isnan(x[tap]), 0, x[tap])

    window, real = pool.window(item), x.format.real
    total = window.reduce(sum_of(known, real))
    count = window.reduce(sum_of(lambda tap: cast(~isnan(x[tap]), real), real))
    mean = total / count
    if any_lane(~isfinite(total)):
        mean = mended(mean, ~isfinite(total), window, known, count)
    y[window] = mean


@kernel
def mode_of_few(item: Value, x: Buffer, y: Buffer, pool: Pool) -> None:
    """For small unrolled blocks: count each label's later twins, so its first copy has them all."""
    window, count_type = pool.window(item), np.dtype(f"i{x.format.storage.itemsize}")
    taps = list(window.taps())
    counts = [cast(tap.inside, count_type) for tap in taps]
    for (n, tap), (_, later) in itertools.combinations(enumerate(taps), 2):
        counts[n] = where(
            (x.bits(tap) == x.bits(later)) & tap.inside & later.inside, counts[n] + 1, counts[n]
        )
    best, most = x.bits(taps[0]), counts[0]
    for tap, count in zip(taps[1:], counts[1:], strict=True):
        wins = (count > most) | ((count == most) & (x.bits(tap) < best))
        best, most = where(wins, x.bits(tap), best), where(wins, count, most)
    y.copy_bits(window, best, x.format)


@kernel
def mode(item: Value, x: Buffer, y: Buffer, pool: Pool, count_type: np.dtype) -> None:
    """One pass for each distinct label, in rising order, until no later one can win."""
    window, dtype = pool.window(item), x.format.storage
    top = full(int(np.iinfo(dtype).max), dtype, pool.width)
    most = left = full(0, count_type, pool.width)
    label = top
    for tap in window.taps():
        label = where(tap.inside & (x.bits(tap) < label), x.bits(tap), label)
        left = where(tap.inside, left + 1, left)
    best = label
    while any_lane(left > most):
        count, following = full(0, count_type, pool.width), top
        for tap in window.taps():
            count = where(tap.inside & (x.bits(tap) == label), count + 1, count)
            is_next = tap.inside & (x.bits(tap) > label) & (x.bits(tap) < following)
            following = where(is_next, x.bits(tap), following)
        best, most = where(count > most, label, best), where(count > most, count, most)
        label, left = following, where(left > count, left - count, 0)
    y.copy_bits(window, best, x.format)
