"""Rough costs of a user's code, in operations."""

from __future__ import annotations

from collections.abc import Callable

from ..form.nodes import PRIVATE, Body, Node
from .accesses import LONGEST_SHUFFLED_STRIDE
from .shapes import UNIFORM, VARYING, Shapes

_TURNS_OF_A_LOOP = 256  # a guess
_FREE = "constant", "variable", "get", "set", "block", "exit", "loop", "resize", "view"
_COSTS = {"library": 40, "atomic": 8, "/": 4, "//": 6, "%": 6}
_MISPREDICTION = 8  # of a branch that differs between work-items
_FOR_EACH_LANE = {"load": 8, "store": 24, "atomic": 10}  # of elements that lie apart


def _total(body: Body, cost: Callable[[Node], int]) -> int:
    total = 0
    for node in body:
        usual = node.bodies[1:] if node.op == "if" and node.detail else node.bodies
        inner = sum(_total(inner, cost) for inner in usual)
        is_seldom = node.op == "if" and usual is node.bodies and not usual[1]
        total += inner * _TURNS_OF_A_LOOP if node.op == "loop" else inner // (4 if is_seldom else 1)
        total += cost(node)
    return total


def _alone(node: Node) -> int:
    return _COSTS.get(node.op, node.op not in _FREE)


def effort(body: Body) -> int:
    """Of one work-item."""
    return max(_total(body, _alone), 1)


def gains_by_widening(body: Body, shapes: Shapes, lanes: int) -> bool:
    def one_by_one(node: Node) -> int:
        is_guess = node.op == "if" and not node.detail and shapes[node.operands[0]] == VARYING
        return lanes * (_MISPREDICTION if is_guess else _alone(node))

    def together(node: Node) -> int:
        if node.op in _FOR_EACH_LANE:
            stride = shapes[node.operands[1]].stride
            most = 0 if node.operands[0].dtype == PRIVATE else 1
            most = LONGEST_SHUFFLED_STRIDE if most and node.op == "load" else most
            is_apart = node.op == "atomic" or stride is None or abs(stride) > most
            return lanes * _FOR_EACH_LANE[node.op] if is_apart else 4
        is_serial = node.op in ("//", "%") and node.detail.divisor is None
        return _alone(node) * (1 if shapes[node] == UNIFORM else lanes if is_serial else 2)

    return _total(body, together) < _total(body, one_by_one)
