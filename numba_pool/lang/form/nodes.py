"""The structured form: a list of nodes, of which some hold further lists.

A node's result may be used by later nodes of its own list and of the lists within those. Anything
else passes through a variable.

| op | operands | detail |
| --- | --- | --- |
| `constant` | | the lanes |
| `+ - * / & \\| ^ << >> quotient divide` | two numbers | |
| `< <= == !=` | two numbers | |
| `convert`, `resize`, `view`, `splat` | a number. `resize` is known to change no integer | |
| `rarely` | a condition, which seldom holds | |
| `select` | a condition, two numbers | |
| `shuffle` | numbers, laid end to end | the lanes to take |
| `lanewise` | numbers | a function that emits LLVM for some lanes |
| `raw`, `effect` | anything | a function that emits LLVM for all lanes |
| `array`, `scalar`, `table`, `report` | | which of the launch's |
| `call` | anything. Its `parameter` nodes stand for those | a name and a body |
| `variable`, `get`, `set` | the variable, and for `set` a number | |
| `if` | a condition. It has two bodies | whether the first is rare |
| `loop` | its body repeats until an `exit` | whether LLVM may transform it |
| `block`, `landing`, `exit` | `exit` goes to the end of a block, or to a landing | a `Label` |

The passes replace these, which only users' code records:

| op | operands | detail |
| --- | --- | --- |
| `position` | | which of the work-item's coordinates |
| `given` | numbers that all lanes share | a function that records a number for all lanes |
| `taken` | numbers | a function that is given them, for all lanes |
| `// %` | two integers | a `Division` |
| `library` | floats | a function of C's math library |
| `wrap` | an index, a length. A negative index is counted from the end | |
| `check` | an index, a length, the index as written. It gives the index, or fails | a `Site` |
| `load`, `store` | an address, an offset, and for `store` a number | |
| `atomic` | an address, an offset, numbers | an `Atomic` |
| `allocate` | | a dtype and a count |
| `barrier`, `fence` | | a `Barrier`, an `Ordering` |
| `fail`, `print` | words. `fail` ends the work-item | a `Site` |
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

BOOL, INT32, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i4", "i8", "u8", "f4", "f8"))
NOTHING = np.dtype("V0")
GLOBAL, LOCAL, PRIVATE = (np.dtype([(space, "u8")]) for space in ("global", "local", "private"))
"""The types of addresses, by the memory that they point into."""

ARITHMETIC = frozenset({"+", "-", "*", "/", "&", "|", "^", "<<", ">>", "quotient", "divide"})
COMPARISONS = frozenset({"<", "<=", "==", "!="})
LANEWISE = ARITHMETIC | COMPARISONS | {"convert", "resize", "view", "select", "lanewise"}
"""These work on each lane by itself, and so on any number of lanes."""
EFFECTS = frozenset(
    {"effect", "call", "taken", "check", "store", "atomic", "barrier", "fence", "fail", "print"}
)


@dataclass(eq=False, slots=True)
class Node:
    op: str
    operands: tuple[Node, ...] = ()
    dtype: np.dtype = NOTHING
    lanes: int = 1
    detail: Any = None  # its type depends on `op`
    bodies: tuple[Body, ...] = ()


Body = list[Node]


class Label:
    """Where an `exit` goes."""


def walk(body: Body) -> Iterator[Node]:
    """Every node, in the order of the text."""
    pending = body[::-1]
    while pending:
        node = pending.pop()
        yield node
        for inner in reversed(node.bodies):
            pending += reversed(inner)
