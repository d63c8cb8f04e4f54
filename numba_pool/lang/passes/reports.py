"""The code that sends a message to the host. `form/sites.py` has the format."""

from __future__ import annotations

from collections.abc import Sequence

from ..form.control import outlined, when
from ..form.nodes import GLOBAL, INT32, INT64
from ..form.ordering import Atomic, MemoryOrder, MemoryScope, Ordering
from ..form.sites import CLAIMED, FAILURE, LOG, LOG_LENGTH, LOG_WORDS, Site
from ..form.spans import Memory
from ..form.target import target
from ..form.trace import current
from ..form.values import Number, Value, cast, record


def _counted(report: Memory, word: int, operation: str, number: Number) -> Value:
    """Counters take 32 bits of their words, since not every device has wider atomics."""
    counters = Memory(report.pointer, INT32)
    return target().atomic(Atomic(operation), counters, cast(2 * word, INT64), cast(number, INT32))


def _write(report: Memory, start: Number, site: Value, words: Sequence[Value]) -> None:
    """The site's number comes last, so that the host never sees half a message."""
    for n, word in enumerate(words, 1):
        report.write(start + n, word)
    target().fence(Ordering(MemoryOrder.RELEASE, MemoryScope.DEVICE))
    report.write(start, site)


def _fail(pointer: Value, site: Value, *words: Value) -> None:
    report = Memory(pointer, INT64)
    for _ in when(report.read(CLAIMED) == 0):  # spares a million failing items the atomic
        for _ in when(_counted(report, CLAIMED, "exchange", 1) == 0):
            _write(report, FAILURE, site, words)


def report_failure(site: Site, words: Sequence[Value]) -> None:
    operands = record("report", dtype=GLOBAL), cast(site.number, INT64), *words
    if target().runs_groups:  # a call would cost a GPU's kernel its stack and registers
        _fail(*operands)
    else:
        outlined(f"fail_with_{len(words)}", _fail, *operands)


def report_text(site: Site, words: Sequence[Value]) -> None:
    current().facts.prints = True
    report = Memory(record("report", dtype=GLOBAL), INT64)
    for _ in when(report.read(LOG_LENGTH) <= LOG_WORDS):  # or the counter could wrap
        start = _counted(report, LOG_LENGTH, "add", site.words)
        for _ in when(start + site.words <= LOG_WORDS):
            _write(report, start + LOG, cast(site.number, INT64), words)
