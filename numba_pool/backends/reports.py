"""The host's end of the messages that kernels send. `lang/form/sites.py` has their format."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..lang.form.sites import CLAIMED, FAILURE, LOG, LOG_LENGTH, LOG_WORDS, site_of

REPORT_BYTES = 8 * (LOG + LOG_WORDS)


@dataclass(frozen=True)
class Report:
    words: np.ndarray  # int64, all zero at first, in memory that the device can write
    handle: Any  # what a launch passes for it

    def print_log(self) -> None:
        """Call it once the kernel that prints is done."""
        length, at, texts = int(self.words[LOG_LENGTH]), 0, []
        log = self.words[LOG : LOG + length].tolist()
        while at < len(log) and log[at]:
            site = site_of(log[at])
            texts.append(site.text(log[at : at + site.words]))
            at += site.words
        self.words[LOG_LENGTH] = self.words[LOG : LOG + length] = 0
        sys.stdout.write("".join(texts) + "[the kernel printed more than fits]\n" * (at < length))

    def raise_failure(self) -> None:
        if not self.words[FAILURE]:
            return
        words = self.words[FAILURE:LOG].tolist()
        self.words[FAILURE] = self.words[CLAIMED] = 0
        site = site_of(words[0])
        assert site.error
        text = site.text(words) + (f"\n{site.line}" if site.line else "")
        raise site.error(_Verbatim(text) if issubclass(site.error, KeyError) else text)


class _Verbatim(str):
    """A KeyError shows the `repr` of its message."""

    __repr__ = str.__str__
