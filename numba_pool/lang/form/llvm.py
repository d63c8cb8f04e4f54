"""What a node that emits its own LLVM has to work with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from .nodes import BOOL, FLOAT32, NOTHING
from .values import Value, record

PURE = "readnone", "nounwind"  # the attributes of a function that only computes its result
I32, I64 = ir.IntType(32), ir.IntType(64)
Parts = Sequence[ir.Value]
"""A value's lanes, in the vectors that the target can hold."""


def llvm_type(dtype: np.dtype, width: int = 1) -> ir.Type:
    if dtype.kind == "f":
        element = ir.FloatType() if dtype == FLOAT32 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if width == 1 else ir.VectorType(element, width)


def width_of(part: ir.Value) -> int:
    return int(part.type.count) if isinstance(part.type, ir.VectorType) else 1


def type_suffix(llvm: ir.Type) -> str:
    if isinstance(llvm, ir.VectorType):
        return f"v{llvm.count}{llvm.element.intrinsic_name}"
    return str(llvm.intrinsic_name)


@dataclass
class Output:
    """The function being emitted."""

    builder: ir.IRBuilder
    widest_vector: int
    intrinsic_name: Callable[[str, ir.Type], str]

    def widths(self, lanes: int) -> list[int]:
        """Split lanes into the vectors that the target can hold: powers of two, widest first."""
        whole, rest = divmod(lanes, self.widest_vector)
        smaller = [1 << bit for bit in reversed(range(rest.bit_length())) if rest >> bit & 1]
        return [self.widest_vector] * whole + smaller

    def call(
        self,
        name: str,
        result: ir.Type,
        *arguments: ir.Value,
        convention: str = "",
        attributes: Sequence[str] = (),
    ) -> ir.Value:
        """Call an intrinsic or a library function, declaring it on first use."""
        module = self.builder.module
        if name not in module.globals:
            signature = ir.FunctionType(result, [argument.type for argument in arguments])
            function = ir.Function(module, signature, name)
            function.calling_convention = convention
            for attribute in attributes:
                function.attributes.add(attribute)
        return self.builder.call(module.globals[name], arguments)

    def intrinsic(self, name: str, *parts: ir.Value) -> ir.Value:
        return self.call(self.intrinsic_name(name, parts[0].type), parts[0].type, *parts)

    def private(self, element: ir.Type) -> ir.Value:
        """Memory that belongs to one call of the function."""
        builder = ir.IRBuilder()
        builder.position_at_start(self.builder.function.entry_basic_block)
        return builder.alloca(element)

    def address(
        self, pointer: ir.Value, index: ir.Value | int, dtype: np.dtype, pointee: ir.Type
    ) -> ir.Value:
        """The address of an array's element, as a pointer to `pointee`."""
        builder, space = self.builder, pointer.type.addrspace
        elements = builder.bitcast(pointer, llvm_type(dtype).as_pointer(space))
        element = builder.gep(elements, [I64(index) if isinstance(index, int) else index])
        return builder.bitcast(element, pointee.as_pointer(space))

    def addresses(self, pointer: ir.Value, start: ir.Value, dtype: np.dtype, lanes: int) -> Parts:
        """The address of each part of a value."""
        first, found, offset = self.address(pointer, start, dtype, llvm_type(dtype)), [], 0
        for width in self.widths(lanes):
            found.append(self.address(first, offset, dtype, llvm_type(dtype, width)))
            offset += width
        return found


def raw(emit: Callable[..., Parts], dtype: np.dtype, lanes: int, *operands: Value) -> Value:
    """Record `emit(output, *parts of each operand)`. It is dropped if its result is not used."""
    return record("raw", *operands, dtype=dtype, lanes=lanes, detail=emit)


def effect(emit: Callable[..., Parts | None], *operands: Value, dtype: np.dtype = NOTHING) -> Value:
    """The same for code that must run, with a result of one lane or none."""
    return record("effect", *operands, dtype=dtype, detail=emit)
