"""Code for SYCL devices, within what any SPIR-V consumer accepts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from ...lang.arguments import Extent, walk
from ...lang.control import when
from ...lang.memory import Buffer, Span
from ...lang.target import Target, lines_ahead
from ...lang.trace import current
from ...lang.values import FLOAT32, I32, INT64, Value, cast, llvm_type, minimum

BODY = "body"
GLOBAL_MEMORY = 1


@dataclass(frozen=True)
class SpirvTarget(Target):
    """The function is `void(*allocations, *byte offsets, *scalars)`.

    dpctl passes whole allocations, so a view needs an offset. Each compiler makes it a kernel.
    """

    is_cpu: bool = False  # a work-item then handles a batch of items

    def define(self, module: ir.Module, arrays: int, scalars: Sequence[ir.Type]) -> ir.Function:
        word, pointer = llvm_type(INT64), ir.IntType(8).as_pointer(GLOBAL_MEMORY)
        parameters = [*[pointer] * arrays, *[word] * arrays, *scalars]
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), BODY)
        function.calling_convention = "spir_func"
        function.attributes.add("nounwind")
        return function

    def receive(self, arrays: int, scalars: Sequence[ir.Type]) -> tuple[Any, Any]:
        builder = current().builder
        given = builder.function.args
        pairs = zip(given[:arrays], given[arrays:], strict=False)
        return [builder.gep(base, [offset]) for base, offset in pairs], given[2 * arrays :]

    def work_items(
        self, begin: Value, end: Value, batch: Value, grid: Sequence[Extent]
    ) -> Iterator[Value]:
        found = current().call(
            "_Z13get_global_idj", llvm_type(INT64), I32(0), convention="spir_func"
        )
        work_item = Value(INT64, [found])
        first = begin + cast(work_item, begin.dtype) * batch
        for _ in when(first < end):
            yield from walk(first, minimum(first + batch, end), grid) if self.is_cpu else [first]

    def load(self, buffer: Buffer, span: Span) -> Value:
        # OpenCL's prefetch gains a fifth where data passes by once, and costs as much elsewhere.
        for place in lines_ahead(buffer, span) if self.is_cpu and span.is_streamed else ():
            one = llvm_type(INT64)(1)
            current().call(
                "_Z8prefetchPU3AS1Kcm", ir.VoidType(), place, one, convention="spir_func"
            )
        return super().load(buffer, span)

    def library_call(self, name: str, arguments: Sequence[Value]) -> Value:
        dtype, scalars = arguments[0].dtype, [argument.scalar for argument in arguments]
        symbol = f"_Z{len(name)}{name}" + ("f" if dtype == FLOAT32 else "d") * len(scalars)
        call = current().call(symbol, llvm_type(dtype), *scalars, convention="spir_func")
        return Value(dtype, [call])
