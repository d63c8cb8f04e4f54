"""The compiler's process: it reads traced kernels and answers with SPIR-V, until its input ends."""

from __future__ import annotations

import importlib
import marshal
import os
import sys
import traceback


def serve(compiler: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the tools print must stay out of the answers
    to_spirv = importlib.import_module(f"{__package__}.{compiler}").to_spirv
    while sys.stdin.buffer.peek(1):
        text = marshal.load(sys.stdin.buffer)
        try:
            answer = to_spirv(text)
        except Exception:
            answer = traceback.format_exc()
        marshal.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
