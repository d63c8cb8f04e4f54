"""Storing numbers in another format than they came in. Each can be a buffer's `then`."""

from __future__ import annotations

import numpy as np

from ...lang.machine import Format, Span, Value, clamp, floor, round_away, where


def rounded(number: Value, span: Span, form: Format) -> Value:
    """The bits of a number in another format. Integers saturate."""
    if form.is_float:
        return form.encode(number)
    if number.dtype.kind == "f":
        return form.encode(round_away(number) if form.name == "bool" else number)
    own, other = np.iinfo(number.dtype), np.iinfo(form.storage)
    low = own.min if form.name == "bool" else max(own.min, other.min)
    return form.encode(clamp(number, int(low), int(min(own.max, other.max))))


def truncated(number: Value, span: Span, form: Format) -> Value:
    """The same, but toward zero, as SciPy stores an extreme."""
    if number.dtype.kind == "f" and not form.is_float:
        number = where(number < 0, -floor(-number), floor(number))
    return rounded(number, span, form)
