"""Fitting a user's code to what is known of a launch, though not passed as a constant.

Index checks that hold for the whole range are dropped, short rows' lengths are compiled in, and a
linear index that the kernel divides into rows becomes a range of two axes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..form.control import recorded
from ..form.details import Division
from ..form.nodes import Body, Node, walk
from ..form.values import Value, cast, record, resized
from . import intervals
from .copying import Copying
from .proving import Prover, stripped
from .shapes import SHORTEST_ROW

_LONGEST_FIXED = 16
_FEW_COLUMNS, _LONG_ROW = 4, 96
_DIVISIONS = "//", "%"


@dataclass(frozen=True)
class Findings:
    """Launches with equal findings share their code. Nodes go by their number in the text."""

    needless: frozenset[int] = frozenset()  # see `Prover.needless`
    fixed: tuple[tuple[int, int], ...] = ()  # scalars, by their own number, and their values
    by_rows: tuple[tuple[int, bool], ...] = ()  # divisions by rows, and whether by a single one
    vectors: int = 1  # that a row of the range is long enough for


class Survey:
    """A kernel's form, kept to be examined for each launch."""

    def __init__(self, body: Body, may_split: bool) -> None:
        self.body, self.nodes, self._may_split = body, list(walk(body)), may_split
        placed: set[Node] = set()  # integers that follow from the position
        self._factors: set[Node] = set()
        for node in self.nodes:
            is_computed = node.op in intervals.COMPUTED or node.op == "check"
            if node.op == "position" or (is_computed and placed.intersection(node.operands[:2])):
                placed.add(node)
                if node.op in ("*", *_DIVISIONS):
                    self._factors |= {
                        it for it in map(stripped, node.operands) if it.op == "scalar"
                    }
        used = {it for node in self.nodes for it in node.operands if it.op == "scalar"}
        self._scalars = [node for node in used if node.dtype.kind == "i"]
        self._factors.intersection_update(self._scalars)

    def findings(self, scalars: Sequence[int], lengths: Sequence[int]) -> tuple[Findings, int]:
        """`lengths` are those of the positions. Also returns the length of a row, or 1."""
        given = {node: (scalars[node.detail],) * 2 for node in self._scalars}
        places = {n: (0, lengths[n.detail] - 1) for n in self.nodes if n.op == "position"}
        needless = Prover(given | places).needless(self.body)
        small = {
            (n.detail, given[n][0]) for n in self._factors if 1 < given[n][0] <= _LONGEST_FIXED
        }
        by_rows, row = self._rows(scalars, lengths[0]) if self._may_split else ((), 1)
        numbers = frozenset(n for n, node in enumerate(self.nodes) if node in needless)
        last = row if by_rows else lengths[-1] if lengths[1:] else _LONG_ROW
        vectors = 0 if last < _FEW_COLUMNS else 2 if last >= _LONG_ROW or last % 32 == 0 else 1
        return Findings(numbers, tuple(sorted(small)), by_rows, vectors), row

    def _rows(self, scalars: Sequence[int], items: int) -> tuple[tuple[tuple[int, bool], ...], int]:
        divisions = [
            (n, node, stripped(node.operands[0]), _value_of(node.operands[1], scalars) or 0)
            for n, node in enumerate(self.nodes)
            if node.op in _DIVISIONS and node.lanes == 1
        ]
        direct = [divisor for _, _, it, divisor in divisions if it.op == "position"]
        row = min((d for d in direct if SHORTEST_ROW <= d < items and items % d == 0), default=1)
        found, remainders = [], set()
        for n, node, dividend, divisor in divisions if row > 1 else ():
            if (
                dividend.op == "position" or dividend in remainders
            ) and divisor > 0 == divisor % row:
                found.append((n, divisor == row))
                remainders |= {node} if node.op == "%" else set()
        return tuple(found), row

    def specialized(self, findings: Findings, row: Value) -> Body:
        return recorded(lambda: _Specializing(self, findings, row).body(self.body))


def _value_of(node: Node, scalars: Sequence[int]) -> int | None:
    """Of an integer that is the same for the whole launch."""
    if node.dtype.kind != "i" or node.op not in ("scalar", "constant", "resize", "+", "-", "*"):
        return None
    if not node.operands:
        return int(scalars[node.detail] if node.op == "scalar" else node.detail[0])
    values = [_value_of(operand, scalars) for operand in node.operands]
    known = [(value, value) for value in values if value is not None]
    low, high = intervals.of_operation(node, known) if len(known) == len(values) else (0, 1)
    return low if low == high else None


class _Specializing(Copying):
    def __init__(self, survey: Survey, findings: Findings, row: Value) -> None:
        super().__init__({})
        self.needless = {survey.nodes[n] for n in findings.needless}
        self.by_rows = {survey.nodes[n]: is_one for n, is_one in findings.by_rows}
        self.fixed, self.row = dict(findings.fixed), row
        self.rows: dict[Node, Value] = {}  # of the numbers that are `rows * row + column`

    def value(self, node: Node) -> Value:
        is_fixed = node.op == "scalar" and node.detail in self.fixed
        return cast(self.fixed[node.detail], node.dtype) if is_fixed else super().value(node)

    def _resize(self, node: Node) -> Value:
        return resized(self.value(node.operands[0]), node.dtype)

    def _check(self, node: Node) -> Value:
        return self.value(node.operands[0]) if node in self.needless else self.copy(node)

    _wrap = _check

    def _position(self, node: Node) -> Value:
        if not self.by_rows:
            return self.copy(node)
        rows, self.column = (record("position", dtype=node.dtype, detail=n) for n in (0, 1))
        return self._in_rows(node, rows)

    def _in_rows(self, node: Node, rows: Value) -> Value:
        self.rows[node] = rows
        return resized(rows * resized(self.row, rows.dtype) + self.column, node.dtype)

    def _division(self, node: Node) -> Value:
        (a, b), division = self.operands(node), node.detail
        if node not in self.by_rows:
            if b.node.op == "constant" and b.lanes == 1:
                division = replace(division, divisor=b.node.detail[0])
            division = replace(division, is_natural=division.is_natural or node in self.needless)
            return record(node.op, a, b, dtype=node.dtype, lanes=node.lanes, detail=division)
        rows = self.rows[stripped(node.operands[0])]
        if self.by_rows[node] and node.op == "%":
            self.rows[node] = cast(0, rows.dtype)
            return resized(self.column, node.dtype)
        if not self.by_rows[node]:
            rows = _natural(node.op, resized(rows, b.dtype), _natural("//", b, self.row))
        is_quotient = node.op == "//"
        return (
            resized(rows, node.dtype)
            if is_quotient
            else self._in_rows(node, resized(rows, self.column.dtype))
        )


def _natural(op: str, a: Value, b: Value) -> Value:
    return record(op, a, resized(b, a.dtype), dtype=a.dtype, detail=Division(True, True, None))
