"""The compiler's process: it reads traced kernels and answers with SPIR-V, until its input ends."""

from __future__ import annotations

import importlib
import marshal
import os
import re
import traceback

import dpctl.program

from .spirv import build_options, mended
from .target import ONE_ITEM_EACH


def serve(compiler: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the tools print must stay out of the answers
    to_spirv = importlib.import_module(f"{__package__}.{compiler}").to_spirv
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        text, device = marshal.load(requests)
        try:
            name, spirv = to_spirv(text)
            spirv = mended(
                spirv, has_own_lanes=ONE_ITEM_EACH not in text or bool(re.search(r"<\d+ x ", text))
            )
            # A driver aborts on what it cannot build, so it has its first try here.
            queue = dpctl.get_device_cached_queue(device)
            dpctl.program.create_program_from_spirv(queue, spirv, build_options(queue.sycl_device))
            answer: tuple[str, bytes] | str = name, spirv
        except Exception:
            answer = traceback.format_exc()
        marshal.dump(answer, answers)
        answers.flush()
