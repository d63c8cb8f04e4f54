"""Following a kernel with intervals in place of integers, for the sizes of one launch.

It finds the index checks that no work-item can fail, and the signs that need no care.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..form.nodes import BOOL, COMPARISONS, Body, Label, Node, walk
from . import intervals
from .intervals import Interval, hull, meet, of_type

Facts = dict[Node | tuple[Node, Node], Interval]
"""What the branches that were taken say of some numbers, and of the differences of some pairs."""

_DEPTH = 3  # operations that are worked out again, in the light of later facts
_FAR = 1 << 70
_MOST_STEPS = 50_000


class Truth(NamedTuple):
    """What follows from a condition's being true, and false. None is what cannot be."""

    if_true: Facts | None
    if_false: Facts | None


_UNKNOWN = Truth({}, {})


@dataclass
class _State:
    facts: Facts
    numbers: dict[Node, Interval]  # by variable
    truths: dict[Node, Truth]

    def given(self, facts: Facts | None) -> _State | None:
        both = _both(self.facts, facts)
        return None if both is None else _State(both, dict(self.numbers), dict(self.truths))


def _both(a: Facts | None, b: Facts | None) -> Facts | None:
    if a is None or b is None:
        return None
    met = {key: meet(a.get(key, interval), interval) for key, interval in b.items()}
    return None if any(low > high for low, high in met.values()) else a | met


def _either(a: Facts | None, b: Facts | None) -> Facts | None:
    if a is None or b is None:
        return b if a is None else a
    return {key: hull(a[key], b[key]) for key in a.keys() & b.keys()}


def _joined(a: _State | None, b: _State | None) -> _State | None:
    if a is None or b is None:
        return a or b
    numbers = {v: hull(a.numbers[v], b.numbers[v]) for v in a.numbers.keys() & b.numbers.keys()}
    both = a.truths.keys() & b.truths.keys()
    truths = {v: Truth(*map(_either, a.truths[v], b.truths[v])) for v in both}
    return _State(_either(a.facts, b.facts) or {}, numbers, truths)


def stripped(node: Node) -> Node:
    """The same integer, in whatever width it first had."""
    return stripped(node.operands[0]) if node.op == "resize" else node


class _TooLong(Exception):
    pass


class Prover:
    def __init__(self, given: dict[Node, Interval]) -> None:
        """`given` has the scalars and the positions."""
        self._given, self._known = given, dict(given)
        self._truths: dict[Node, Truth] = {}
        self._arrivals: defaultdict[Label, _State | None] = defaultdict(lambda: None)
        self._needed: set[Node] = set()
        self._steps = 0

    def needless(self, body: Body) -> set[Node]:
        """The `check`s that hold, and the `wrap`s and divisions that meet no negative number."""
        try:
            self._body(body, _State({}, {}, {}))
        except _TooLong:
            return set()
        return {n for n in walk(body) if n.op in ("check", "wrap", "//", "%")} - self._needed

    def _body(self, body: Body, state: _State | None) -> _State | None:
        for node in body:
            if state is None:
                break
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise _TooLong
            state = getattr(self, f"_{node.op}", self._number)(node, state)
        return state

    # Numbers.

    def _bounds(self, node: Node, facts: Facts, depth: int = _DEPTH) -> Interval:
        node = stripped(node)
        known = self._known.get(node) or of_type(node.dtype)
        if depth and facts and node.op in intervals.COMPUTED:
            known = meet(known, self._computed(node, facts, depth - 1))
        return meet(known, facts.get(node, known))

    def _computed(self, node: Node, facts: Facts, depth: int = _DEPTH) -> Interval:
        everything = of_type(node.dtype)
        if node.op == "constant":
            is_whole = everything[0] <= min(node.detail) and max(node.detail) <= everything[1]
            return (min(node.detail), max(node.detail)) if is_whole else everything
        if node.op == "select":
            ways = zip(node.operands[1:], self._truth(node.operands[0]), strict=True)
            arms = [(arm, _both(facts, more)) for arm, more in ways]
            found = [self._bounds(arm, it, depth) for arm, it in arms if it is not None]
            return hull(found[0], found[-1]) if found else everything
        if node.op not in intervals.COMPUTED or node.operands[0].dtype.kind not in "iu":
            return everything
        operands = [self._bounds(operand, facts, depth) for operand in node.operands]
        result = intervals.of_operation(node, operands)
        if node.op == "-" and result != everything:
            a, b = map(stripped, node.operands)
            return meet(result, facts.get((a, b), result))
        return result

    def _number(self, node: Node, state: _State) -> _State:
        if node.dtype == BOOL:
            self._truths[node] = self._condition(node, state.facts)
        elif node.dtype.kind in "iu" and node.op != "resize" and node not in self._given:
            self._known[node] = self._computed(node, state.facts, 1)
            if node.op in ("wrap", "//", "%"):
                lows = [self._bounds(operand, state.facts)[0] for operand in node.operands]
                self._needed |= {node} if min(lows) < 0 else set()
        return state

    def _check(self, node: Node, state: _State) -> _State | None:
        (low, high), length = (self._bounds(n, state.facts) for n in node.operands[:2])
        if low < 0 or high >= length[0]:
            self._needed.add(node)
        self._known[node] = meet((low, high), (0, length[1] - 1))
        return state  # on some devices, a work-item that has failed goes on

    # Conditions.

    def _truth(self, node: Node) -> Truth:
        if_true, if_false = self._truths.get(node, _UNKNOWN)
        return Truth(_both(if_true, {node: (1, 1)}), _both(if_false, {node: (0, 0)}))

    def _condition(self, node: Node, facts: Facts) -> Truth:
        if node.op == "constant" and len(set(node.detail)) == 1:
            return Truth({}, None) if node.detail[0] else Truth(None, {})
        if node.lanes > 1:
            return _UNKNOWN
        if node.op in COMPARISONS and node.operands[0].dtype.kind in "iu":
            return self._comparison(node.op, *map(stripped, node.operands), facts=facts)
        if node.op not in ("&", "|", "^"):
            return _UNKNOWN
        a, b = map(self._truth, node.operands)
        if node.op == "&":
            return Truth(_both(a.if_true, b.if_true), _either(a.if_false, b.if_false))
        if node.op == "|":
            return Truth(_either(a.if_true, b.if_true), _both(a.if_false, b.if_false))
        return Truth(a.if_false, a.if_true) if b.if_false is None else _UNKNOWN

    def _comparison(self, op: str, *pair: Node, facts: Facts) -> Truth:
        a, b = pair
        bounds = {n: self._bounds(n, facts) for n in pair}

        def below(x: Node, y: Node, gap: int) -> Facts | None:
            if bounds[x][0] + gap > bounds[y][1] or x is y:
                return {} if x is y else None
            return {
                x: (-_FAR, bounds[y][1] - gap),
                y: (bounds[x][0] + gap, _FAR),
                (y, x): (gap, _FAR),
            }

        if op in ("<", "<="):
            return Truth(below(a, b, op == "<"), below(b, a, op == "<="))
        equal = _both(below(a, b, 0), below(b, a, 0))
        unequal = _either(below(a, b, 1), below(b, a, 1))
        return Truth(equal, unequal) if op == "==" else Truth(unequal, equal)

    # Variables and control.

    def _variable(self, node: Node, state: _State) -> _State:
        if node.dtype == BOOL:
            state.truths[node] = Truth(None, {})
        elif node.dtype.kind in "iu":
            state.numbers[node] = 0, 0
        return state

    def _get(self, node: Node, state: _State) -> _State:
        if node.dtype == BOOL:
            self._truths[node] = state.truths.get(node.operands[0], _UNKNOWN)
        elif node.dtype.kind in "iu":
            self._known[node] = state.numbers.get(node.operands[0], of_type(node.dtype))
        return state

    def _set(self, node: Node, state: _State) -> _State:
        variable, value = node.operands
        if value.dtype == BOOL:
            state.truths[variable] = Truth(*(_both(state.facts, it) for it in self._truth(value)))
        elif value.dtype.kind in "iu":
            state.numbers[variable] = self._bounds(value, state.facts)
        return state

    def _if(self, node: Node, state: _State) -> _State | None:
        ways = zip(node.bodies, self._truth(node.operands[0]), strict=True)
        return _joined(*(self._body(arm, state.given(facts)) for arm, facts in ways))

    def _block(self, node: Node, state: _State) -> _State | None:
        return _joined(self._body(node.bodies[0], state), self._arrivals.pop(node.detail, None))

    def _exit(self, node: Node, state: _State) -> None:
        self._arrivals[node.detail] = _joined(self._arrivals[node.detail], state)

    def _loop(self, node: Node, state: _State) -> None:
        """Go round until the variables' intervals hold. One that grows leaps to a round number."""
        for inner in walk(node.bodies[0]):
            if inner.op == "set":
                state.truths.pop(inner.operands[0], None)
        while back := self._body(node.bodies[0], state.given({})):
            before = dict(state.numbers)
            for variable, (low, high) in before.items():
                least, most = of_type(variable.dtype)
                new_low, new_high = back.numbers.get(variable, (least, most))
                low = low if new_low >= low else 0 if new_low >= 0 else least
                state.numbers[variable] = low, high if new_high <= high else most
            if state.numbers == before:
                return
