"""How each number differs among neighbouring work-items, if those run as the lanes of a vector.

A number is uniform (the same in all lanes), linear (it rises by a known stride from lane to lane)
or varying. A branch or a block splits if lanes may take different ways through it.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..form.nodes import LANEWISE, PRIVATE, Body, Node, walk

_LONGEST_STRIDE = 1024
SHORTEST_ROW = 8  # a known divisor below this is not worth a cut
_PURE = LANEWISE | {"constant", "position", "wrap", "//", "%"}


@dataclass(frozen=True)
class Shape:
    stride: int | None
    is_sure: bool = True  # otherwise it is linear only if a test at run time says so


UNIFORM, LINEAR, VARYING = Shape(0), Shape(1), Shape(None)


class Shapes:
    def __init__(self, body: Body, given: dict[Node, Shape], may_cut: bool = False) -> None:
        self._shapes, self._given, self._may_cut = dict(given), given, may_cut
        self._own = set(walk(body))
        self._pure: set[Node] = set()  # they depend on nothing but positions and arguments
        self.splits: set[Node] = set()
        self.masked: set[Node] = set()  # `set`s and `exit`s that only some of the lanes take
        self.cuts: set[Node] = set()
        """Divisions of a linear number, such as those that `decode` makes. A vector is cut short
        where the quotient changes, so that it is uniform and the remainder is linear."""
        before = None
        while before != (state := (dict(self._shapes), len(self.splits), len(self.masked))):
            before, self._depths = state, {}  # type: ignore[var-annotated]
            self._body(body, [])

    def __getitem__(self, node: Node) -> Shape:
        return self._shapes.get(node, UNIFORM)

    def _body(self, body: Body, around: list[Node]) -> None:
        for node in body:
            if node.op == "variable":
                self._depths[node] = len(around)
            elif node.op == "set":
                self._set(node, around)
            elif node.op == "exit":
                depth = self._depths[node.detail]
                if self.splits.intersection(around[depth + 1 :]):
                    self.masked.add(node)
                    self.splits.add(around[depth])
            elif node.bodies:
                if node.op == "block":
                    self._depths[node.detail] = len(around)
                elif node.op == "if" and self[node.operands[0]] != UNIFORM:
                    self.splits.add(node)
                for inner in node.bodies:
                    self._body(inner, [*around, node])
            elif node not in self._given:
                self._shapes[node] = self._of(node)
            if node.op in _PURE and all(map(self._is_pure, node.operands)):
                self._pure.add(node)

    def _is_pure(self, node: Node) -> bool:
        return node in self._pure or node not in self._own

    def _set(self, node: Node, around: list[Node]) -> None:
        """Lanes that have left a variable's scope never read it again, and need no mask."""
        variable, shape = node.operands[0], self[node.operands[1]]
        if self.splits.intersection(around[self._depths[variable] :]):
            self.masked.add(node)
        is_steady = shape.is_sure and shape == self._shapes.get(variable, shape)
        self._shapes[variable] = shape if is_steady and node not in self.masked else VARYING

    def _of(self, node: Node) -> Shape:
        op, shapes = node.op, [self[operand] for operand in node.operands]
        if op in ("given", "atomic") or (op == "load" and node.operands[0].dtype == PRIVATE):
            return VARYING
        if op in ("get", "resize", "check"):
            return shapes[0] if op != "check" or shapes[1] == UNIFORM else VARYING
        if all(shape == UNIFORM for shape in shapes):
            return UNIFORM
        if len(shapes) != 2 or VARYING in shapes:
            return VARYING
        a, b = (shape.stride or 0 for shape in shapes)
        if op in ("//", "%") and self._can_cut(node, shapes):
            self.cuts.add(node)
            return UNIFORM if op == "//" else LINEAR
        if op == "wrap" and b == 0:
            return Shape(a, False)
        stride = _stride(node, a, b)
        is_sure = all(shape.is_sure for shape in shapes)
        is_useful = stride is not None and abs(stride) <= _LONGEST_STRIDE and (stride or is_sure)
        return Shape(stride, is_sure) if is_useful else VARYING

    def _can_cut(self, node: Node, shapes: list[Shape]) -> bool:
        divisor = node.detail.divisor
        is_worthwhile = node.detail.is_modest and (divisor is None or divisor >= SHORTEST_ROW)
        is_possible = shapes == [LINEAR, UNIFORM] and all(map(self._is_pure, node.operands))
        return self._may_cut and is_worthwhile and is_possible

    def has_varying_address(self) -> bool:
        return any(node.dtype.names and shape != UNIFORM for node, shape in self._shapes.items())


def _stride(node: Node, a: int, b: int) -> int | None:
    """Of an operation on two numbers with the given strides."""
    first, second = (n.detail[0] if n.op == "constant" else None for n in node.operands)
    if node.op in ("+", "-"):
        return a + b if node.op == "+" else a - b
    if node.op in ("*", "<<") and second is not None:
        return a * second if node.op == "*" else a << second
    return b * first if node.op == "*" and first is not None else None
