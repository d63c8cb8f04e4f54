"""Small native functions, written in LLVM IR."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import binding, ir
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock

_libraries: list[object] = []  # which own the code


def routine(name: str, kind: ir.FunctionType, body: Callable[..., None]) -> int:
    """The address of a function whose code `body(builder, *arguments)` writes."""
    module = ir.Module()
    module.triple = binding.get_process_triple()
    function = ir.Function(module, kind, name)
    body(ir.IRBuilder(function.append_basic_block()), *function.args)
    with global_compiler_lock:
        _libraries.append(library := JITCPUCodegen("numba_pool").create_library(name))
        library.add_ir_module(module)
        return int(library.get_pointer_to_function(name))
