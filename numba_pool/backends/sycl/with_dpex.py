"""A traced kernel as the body of a numba-dpex kernel. Runs only in the compiler's process."""

from __future__ import annotations

from typing import Any

import numba_dpex
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba_dpex.core.types import USMNdArray
from numba_dpex.core.types.kernel_api.index_space_ids import ItemType
from numba_dpex.kernel_api_impl.spirv.codegen import SPIR_DATA_LAYOUT, SPIR_TRIPLE

from .target import BODY, GLOBAL_MEMORY

_POINTER = types.CPointer(types.uint8, GLOBAL_MEMORY)
_SCALARS = {"float": types.float32, "double": types.float64}


def _numba_type(name: str) -> Any:
    return (
        _POINTER if "addrspace" in name else _SCALARS.get(name) or types.Integer(f"int{name[1:]}")
    )


def to_spirv(text: str) -> tuple[str, bytes]:
    # The driver optimizes the body, as it does llvmlite's.
    body = binding.parse_assembly(text.replace("nounwind", "nounwind noinline optnone"))
    body.triple, body.data_layout = SPIR_TRIPLE[64], SPIR_DATA_LAYOUT[64]
    body.verify()
    parameters = [_numba_type(str(a.type)) for a in body.get_function(BODY).arguments]

    @intrinsic(target="spirv")
    def run_body(typing_context: Any, arguments: Any) -> Any:
        def call(context: Any, builder: Any, signature: Any, values: Any) -> None:
            given = cgutils.unpack_tuple(builder, values[0])
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
            function = ir.Function(builder.module, kind, BODY)
            function.calling_convention = "spir_func"
            builder.call(function, given)
            # Numba's unused environment would stay in the module, in a form that SPIR-V forbids.
            for variable in builder.module.global_values:
                if isinstance(variable, ir.GlobalVariable):
                    variable.linkage = "internal"
            library = context.codegen().create_library(BODY)
            library.add_llvm_module(body)
            context.active_code_library.add_linking_library(library)

        return types.void(arguments), call

    # numba-dpex takes the queue from an array argument, so the launcher passes one in front.
    @numba_dpex.kernel
    def entry(item: Any, anchor: Any, arguments: Any) -> None:
        run_body(arguments)  # type: ignore[call-arg]

    signature = ItemType(1), USMNdArray(1, dtype=types.uint8), types.Tuple(parameters)
    entry.compile(signature)
    module = entry.overloads[signature].kernel_device_ir_module
    return module.kernel_name, module.kernel_bitcode
