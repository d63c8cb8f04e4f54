"""IEEE 754's default arithmetic, whatever mode a thread is in.

Each thread has a control register that can flush subnormal numbers to zero, change the rounding or
trap. `torch.set_flush_denormal` sets it, as do some libraries, and new threads inherit it.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from llvmlite import binding, ir

from .routines import routine

_VOID, _I32, _I64 = ir.VoidType(), ir.IntType(32), ir.IntType(64)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


def _swap_mxcsr(builder: ir.IRBuilder, mode: ir.Value) -> ir.Value:
    slot = builder.alloca(_I32)
    place = builder.bitcast(slot, ir.IntType(8).as_pointer())
    _call(builder, "llvm.x86.sse.stmxcsr", _VOID, place)
    before = builder.load(slot)
    builder.store(builder.trunc(mode, _I32), slot)
    _call(builder, "llvm.x86.sse.ldmxcsr", _VOID, place)
    return builder.zext(before, _I64)


def _swap_fpcr(builder: ir.IRBuilder, mode: ir.Value) -> ir.Value:
    before = _call(builder, "llvm.aarch64.get.fpcr", _I64)
    _call(builder, "llvm.aarch64.set.fpcr", _VOID, mode)
    return before


class Register(NamedTuple):
    swap: Callable[[ir.IRBuilder, ir.Value], ir.Value]  # sets a mode, and returns the one before
    default: int


_FPCR = Register(_swap_fpcr, 0)
REGISTERS = {"x86_64": Register(_swap_mxcsr, 0x1F80), "aarch64": _FPCR, "arm64": _FPCR}
_HOST = REGISTERS.get(binding.get_process_triple().partition("-")[0]) or Register(
    lambda builder, mode: mode, 0
)


def entry_point(name: str, body: str, kind: ir.FunctionType, register: Register = _HOST) -> str:
    """A module in which `name` calls `body` in the default mode, and restores the old one."""
    module = ir.Module()
    entry = ir.Function(module, kind, name)
    builder = ir.IRBuilder(entry.append_basic_block())
    before = register.swap(builder, _I64(register.default))
    # LLVM does not know that arithmetic depends on the mode, and would move it past a swap.
    builder.call(ir.Function(module, kind, body), entry.args, attrs=["noinline"])
    register.swap(builder, before)
    builder.ret_void()
    return str(module)


@functools.cache
def _compiled_swap() -> Callable[[int], int]:
    def body(builder: ir.IRBuilder, mode: ir.Value) -> None:
        builder.ret(_HOST.swap(builder, mode))

    address = routine("swap_float_mode", ir.FunctionType(_I64, [_I64]), body)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)


def swap(mode: int) -> int:
    """Set this thread's mode, and return the one before."""
    return _compiled_swap()(mode)


def is_default() -> bool:
    """Whether this thread keeps subnormal numbers, and rounds to the nearest."""
    step = math.ulp(1.0)
    return math.ldexp(1, -1022) * step > 0 and 1 + step / 4 == 1 < 1 + step * 0.75


@contextlib.contextmanager
def default_float_mode() -> Iterator[None]:
    """For Python that works out a kernel's numbers, which later calls in any mode then reuse."""
    with contextlib.ExitStack() as stack:
        if not is_default():
            stack.callback(swap, swap(_HOST.default))
        yield
