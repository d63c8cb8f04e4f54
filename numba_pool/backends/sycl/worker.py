"""The compiler's process: it reads traced kernels and answers with SPIR-V, until its input ends."""

from __future__ import annotations

import importlib
import marshal
import os
import traceback
from array import array

import dpctl.program

_HEADER_WORDS, _OP_ENTRY_POINT, _OP_EXECUTION_MODE = 5, 15, 16
_VEC_TYPE_HINT, _FLOAT16_VECTOR = 30, 16 << 16 | 5


def marked_as_vectorized(spirv: bytes) -> bytes:
    """Give the entry point OpenCL's `vec_type_hint`, which neither compiler can express.

    Without it, Intel's CPU driver vectorizes across work-items too, and takes minutes over it.
    """
    words, at = array("I", spirv), _HEADER_WORDS
    while words[at] & 0xFFFF != _OP_ENTRY_POINT:
        at += words[at] >> 16
    after = at + (words[at] >> 16)
    hint = 4 << 16 | _OP_EXECUTION_MODE, words[at + 2], _VEC_TYPE_HINT, _FLOAT16_VECTOR
    words[after:after] = array("I", hint)
    return words.tobytes()


def serve(compiler: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the tools print must stay out of the answers
    to_spirv = importlib.import_module(f"{__package__}.{compiler}").to_spirv
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        text, device = marshal.load(requests)
        try:
            name, spirv = to_spirv(text)
            spirv = marked_as_vectorized(spirv)
            # A driver aborts on what it cannot build, so it has its first try here.
            dpctl.program.create_program_from_spirv(dpctl.get_device_cached_queue(device), spirv)
            answer: tuple[str, bytes] | str = name, spirv
        except Exception:
            answer = traceback.format_exc()
        marshal.dump(answer, answers)
        answers.flush()
