"""What neither compiler can express in SPIR-V, and the options that a driver builds it with."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from typing import Any

from .target import FENCE

_HEADER_WORDS = 5
_ENTRY_POINT, _EXECUTION_MODE = 15, 16
_FUNCTION, _INLINE, _UNTOUCHED = 54, 1, 2 | 1 << 16
_VEC_TYPE_HINT, _CONTRACTION_OFF, _FLOAT16_VECTOR = 30, 31, 16 << 16 | 5

Instruction = tuple[int, ...]
"""An opcode and its operands."""


def _instructions(words: array[int]) -> Iterator[Instruction]:
    at = _HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        yield opcode, *words[at + 1 : at + length]
        at += length


def mended(spirv: bytes, has_own_lanes: bool) -> bytes:
    words = array("I", spirv)
    result: list[Instruction] = []
    for instruction in _instructions(words):
        opcode, *operands = instruction
        if opcode == _FUNCTION and operands[2] & _UNTOUCHED and not has_own_lanes:
            # The body was kept from numba-dpex's optimizer. The driver's has to vectorize it.
            result.append((opcode, *operands[:2], _INLINE, operands[3]))
        elif opcode != _EXECUTION_MODE or operands[1] != _CONTRACTION_OFF:
            result.append(instruction)
        if opcode == _ENTRY_POINT:
            # A fused multiply-add rounds otherwise than Python does.
            result.append((_EXECUTION_MODE, operands[1], _CONTRACTION_OFF))
            if has_own_lanes:  # or Intel's CPU driver vectorizes it again, and takes minutes
                result.append((_EXECUTION_MODE, operands[1], _VEC_TYPE_HINT, _FLOAT16_VECTOR))
    words[_HEADER_WORDS:] = array(
        "I", [w for op, *rest in result for w in (len(rest) + 1 << 16 | op, *rest)]
    )
    return words.tobytes().replace(FENCE.encode(), FENCE.replace("_", ".").encode())


def build_options(device: Any) -> str:
    """For dpctl's device. OpenCL's float32 division may otherwise be 2.5 ulp off."""
    is_level_zero = device.backend.name == "level_zero"
    options = [
        "-ze-fp32-correctly-rounded-divide-sqrt"
        if is_level_zero
        else "-cl-fp32-correctly-rounded-divide-sqrt"
    ]
    if device.is_gpu and "Intel" in device.vendor:
        options.append(
            f"-{'ze-opt' if is_level_zero else 'cl-intel'}-greater-than-4GB-buffer-required"
        )
    return " ".join(options)
