"""The last step: from the form, once no pass has work left, to an LLVM module."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from .form.llvm import I32, Output, Parts, llvm_type, width_of
from .form.nodes import ARITHMETIC, COMPARISONS, NOTHING, Body, Label, Node
from .form.target import Target

_FLOAT_OPERATIONS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INTEGER_OPERATIONS = {
    "+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_", "^": "xor", "<<": "shl",
    "quotient": "udiv", "divide": "sdiv",
}  # fmt: skip


def emit(
    body: Body, target: Target, arrays: int, scalars: Sequence[np.dtype], may_alias: bool
) -> ir.Module:
    module, kinds = ir.Module("kernel"), [llvm_type(dtype) for dtype in scalars]
    out = _start(target.define(module, arrays, kinds, may_alias), target)
    _Emitter(target, out, *target.receive(out, arrays, kinds)).finish(body)
    return module


def _start(function: ir.Function, target: Target) -> Output:
    builder = ir.IRBuilder(function.append_basic_block())
    first = function.append_basic_block()  # the entry block is kept for private memory
    builder.branch(first)
    builder.position_at_end(first)
    return Output(builder, target.widest_vector, target.intrinsic_name)


class _Emitter:
    """Has a method for each op."""

    def __init__(self, target: Target, out: Output, arrays: Parts, scalars: Parts) -> None:
        self.target, self.out, self.builder = target, out, out.builder
        self.arrays, self.scalars = arrays, scalars
        self.parts: dict[Node, Parts] = {}
        self.blocks: dict[Label, ir.Block] = {}

    def finish(self, body: Body) -> None:
        self.body(body)
        if not self.builder.block.is_terminated:
            self.builder.ret_void()

    def body(self, body: Body) -> None:
        for node in body:
            if self.builder.block.is_terminated:  # only a landing can make this reachable again
                self.builder.position_at_end(self.builder.append_basic_block())
            operands = [self.parts[operand] for operand in node.operands]
            if node.op in ARITHMETIC or node.op in COMPARISONS:
                pairs = zip(*operands, strict=True)
                self.parts[node] = [self._binary(node, a, b) for a, b in pairs]
            else:
                self.parts[node] = getattr(self, f"_{node.op}")(node, *operands)

    def _types(self, node: Node) -> list[ir.Type]:
        if node.dtype.names:
            return [ir.IntType(8).as_pointer(self.target.address_spaces.get(node.dtype, 0))]
        return [llvm_type(node.dtype, width) for width in self.out.widths(node.lanes)]

    # Numbers.

    def _array(self, node: Node) -> Parts:
        return [self.arrays[node.detail]]

    def _scalar(self, node: Node) -> Parts:
        return [self.scalars[node.detail]]

    _parameter = _scalar

    def _constant(self, node: Node) -> Parts:
        parts, start = [], 0
        for width in self.out.widths(node.lanes):
            lanes = list(node.detail[start : start + width])
            parts.append(llvm_type(node.dtype, width)(lanes if width > 1 else lanes[0]))
            start += width
        return parts

    def _binary(self, node: Node, a: ir.Value, b: ir.Value) -> ir.Value:
        builder, op, kind = self.builder, node.op, node.operands[0].dtype.kind
        if op in COMPARISONS:
            if kind == "f":
                return (builder.fcmp_unordered if op == "!=" else builder.fcmp_ordered)(op, a, b)
            return (builder.icmp_signed if kind == "i" else builder.icmp_unsigned)(op, a, b)
        if op == "^" and kind == "b" and not self.target.has_boolean_xor:
            no, yes = (b.type([n] * width_of(b) if width_of(b) > 1 else n) for n in (0, 1))
            return builder.select(a, builder.select(b, no, yes), b)
        if op == ">>":
            return (builder.ashr if kind == "i" else builder.lshr)(a, b)
        return getattr(builder, (_FLOAT_OPERATIONS if kind == "f" else _INTEGER_OPERATIONS)[op])(
            a, b
        )

    def _convert(self, node: Node, parts: Parts) -> Parts:
        builder, source, dtype = self.builder, node.operands[0].dtype, node.dtype
        grows = dtype.itemsize > source.itemsize
        if source.kind == "f" and dtype.kind == "f":
            convert = builder.fpext if grows else builder.fptrunc
        elif source.kind == "f":
            convert = builder.fptosi if dtype.kind == "i" else builder.fptoui
        elif dtype.kind == "f":
            convert = builder.sitofp if source.kind == "i" else builder.uitofp
        elif grows:
            convert = builder.sext if source.kind == "i" else builder.zext
        else:
            convert = builder.trunc
        return list(map(convert, parts, self._types(node)))

    _resize = _convert

    def _rarely(self, node: Node, parts: Parts) -> Parts:
        return parts

    def _view(self, node: Node, parts: Parts) -> Parts:
        return list(map(self.builder.bitcast, parts, self._types(node)))

    def _select(self, node: Node, *operands: Parts) -> Parts:
        return list(map(self.builder.select, *operands))

    def _lanewise(self, node: Node, *operands: Parts) -> Parts:
        return [node.detail(self.out, *parts) for parts in zip(*operands, strict=True)]

    def _raw(self, node: Node, *operands: Parts) -> Parts:
        parts = node.detail(self.out, *operands)
        if node.dtype == NOTHING or list(map(width_of, parts)) == self.out.widths(node.lanes):
            return parts
        return self._picked(node, parts, range(node.lanes))

    _effect = _raw

    # Lanes.

    def _splat(self, node: Node, parts: Parts) -> Parts:
        (scalar,), builder, widths = parts, self.builder, self.out.widths(node.lanes)
        splats = {1: scalar}
        for width in sorted(set(widths) - {1}):
            empty = llvm_type(node.dtype, width)(ir.Undefined)
            first = builder.insert_element(empty, scalar, I32(0))
            splats[width] = builder.shuffle_vector(first, empty, ir.VectorType(I32, width)(None))
        return [splats[width] for width in widths]

    def _shuffle(self, node: Node, *operands: Parts) -> Parts:
        return self._picked(node, [part for parts in operands for part in parts], node.detail)

    def _picked(self, node: Node, parts: Parts, indices: Sequence[int]) -> Parts:
        every = [(part, lane) for part in parts for lane in range(width_of(part))]
        picks, result = [every[index] for index in indices], []
        for width in self.out.widths(node.lanes):
            result.append(_assemble(self.builder, llvm_type(node.dtype, width), picks[:width]))
            picks = picks[width:]
        return result

    # Variables and control.

    def _call(self, node: Node, *operands: Parts) -> None:
        (name, body), module = node.detail, self.builder.module
        arguments = [part for (part,) in operands]
        if name not in module.globals:
            kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
            function = ir.Function(module, kind, name)
            function.linkage = "internal"
            for attribute in ("noinline", "cold", "nounwind"):
                function.attributes.add(attribute)
            _Emitter(self.target, _start(function, self.target), [], function.args).finish(body)
        self.builder.call(module.globals[name], arguments)

    def _variable(self, node: Node) -> Parts:
        slots = [self.out.private(kind) for kind in self._types(node)]
        self._set(node, slots, [kind(None) for kind in self._types(node)])
        return slots

    def _get(self, node: Node, slots: Parts) -> Parts:
        return [self.builder.load(slot) for slot in slots]

    def _set(self, node: Node, slots: Parts, parts: Parts) -> None:
        for slot, part in zip(slots, parts, strict=True):
            self.builder.store(part, slot)

    def _if(self, node: Node, condition: Parts) -> None:
        end = Label()
        starts = [self._block_of(Label() if body else end) for body in node.bodies]
        jump = self.builder.cbranch(condition[0], *starts)
        if node.detail:  # the first body is rare
            jump.set_weights([1, 1000])
        for body, start in zip(node.bodies, starts, strict=True):
            if body:
                self._continue_at(start)
                self.body(body)
                self._jump(end)
        self._arrive(end)

    def _loop(self, node: Node) -> None:
        top = Label()
        self._jump(top)
        self._arrive(top)
        self.body(node.bodies[0])
        back_edge = self._jump(top)
        if back_edge and not node.detail:
            self.target.mark_loop(back_edge)

    def _block(self, node: Node) -> None:
        self.body(node.bodies[0])
        if node.detail in self.blocks:
            self._landing(node)

    def _landing(self, node: Node) -> None:
        self._jump(node.detail)
        self._arrive(node.detail)

    def _exit(self, node: Node) -> None:
        self._jump(node.detail)

    def _block_of(self, label: Label) -> ir.Block:
        if label not in self.blocks:
            self.blocks[label] = ir.Block(self.builder.function)
        return self.blocks[label]

    def _jump(self, label: Label) -> ir.Instruction | None:
        if self.builder.block.is_terminated:
            return None
        return self.builder.branch(self._block_of(label))

    def _arrive(self, label: Label) -> None:
        if label in self.blocks:
            self._continue_at(self.blocks[label])

    def _continue_at(self, block: ir.Block) -> None:
        """Blocks are laid out in the order of the text, which SPIR-V requires."""
        self.builder.function.blocks.append(block)
        self.builder.position_at_end(block)


def _permute(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, indices: Sequence[int]) -> ir.Value:
    mask = ir.Constant(ir.VectorType(I32, len(indices)), list(indices))
    return builder.shuffle_vector(a, b, mask)


def _assemble(
    builder: ir.IRBuilder, result: ir.Type, picks: Sequence[tuple[ir.Value, int]]
) -> ir.Value:
    """Build one part from (source part, lane) pairs."""
    width = len(picks)
    if width == 1:
        source, lane = picks[0]
        return source if width_of(source) == 1 else builder.extract_element(source, I32(lane))
    sources = list({id(source): source for source, _ in picks}.values())
    first, last = sources[0], sources[-1]
    if len(sources) <= 2 and first.type == last.type and width_of(first) > 1:
        indices = [lane if source is first else width_of(first) + lane for source, lane in picks]
        is_whole = indices == list(range(width_of(first)))
        return first if is_whole else _permute(builder, first, last, indices)
    part = ir.Constant(result, ir.Undefined)
    for source in sources:
        mine = {place: lane for place, (owner, lane) in enumerate(picks) if owner is source}
        if width_of(source) == 1:
            for place in mine:
                part = builder.insert_element(part, source, I32(place))
            continue
        if width_of(source) != width:
            source = _permute(
                builder, source, source, [mine.get(place, 0) for place in range(width)]
            )
            mine = {place: place for place in mine}
        part = _permute(
            builder, part, source, [width + mine[i] if i in mine else i for i in range(width)]
        )
    return part
