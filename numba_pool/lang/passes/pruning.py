"""Dropping what nothing needs. Tracing records much on the chance that it will be used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..form.nodes import EFFECTS, Body, Node, walk


def prune(body: Body, results: Iterable[Node] = ()) -> Body:
    """Keep all effects and loops, the given results, and whatever those depend on."""
    _drop_needless_exits(body, frozenset())
    needs: defaultdict[Node, list[Node]] = defaultdict(list)  # besides its operands
    pending, labels = list(results), set()

    def note(nodes: Body, conditions: list[Node]) -> None:
        for node in nodes:
            needs[node] += conditions
            if node.op in EFFECTS or node.op in ("exit", "landing", "loop"):
                pending.append(node)
            if node.op == "exit":
                labels.add(node.detail)
            elif node.op == "set":
                needs[node.operands[0]].append(node)
            for inner in node.bodies:
                note(inner, [node] if node.op == "if" else conditions)

    note(body, [])
    live: set[Node] = set()
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += (*node.operands, *needs[node])

    def kept(nodes: Body) -> Body:
        found = []
        for node in nodes:
            if node.op == "block" and node.detail not in labels:
                found += kept(node.bodies[0])
            elif node in live or node.op == "block":
                node.bodies = tuple(map(kept, node.bodies))
                found.append(node)
        return found

    return kept(body)


def _drop_needless_exits(body: Body, next_labels: frozenset[object]) -> None:
    """An exit that is the last thing before its label is no jump, and would only cost a mask."""
    if body and body[-1].op == "exit" and body[-1].detail in next_labels:
        body.pop()
    for node in body:
        labels = next_labels if node is body[-1] and node.op != "loop" else frozenset()
        for inner in node.bodies:
            _drop_needless_exits(inner, labels | {node.detail} if node.op == "block" else labels)


def has(body: Body, *ops: str) -> bool:
    return any(node.op in ops for node in walk(body))
