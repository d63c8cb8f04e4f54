"""Tracing a user's function, with errors that show its line."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from ..errors import KernelError, Line
from ..form.nodes import Body
from ..form.trace import current
from ..syntax.flow import Flow, Unreachable, following
from ..syntax.frames import Retrace
from . import prelude
from .context import Context, within
from .dialect import PYTHON
from .snapshots import Outside, Snapshot


def trace_users(
    snapshot: Snapshot, run: Callable[[], object], checks_indices: bool = True, group_size: int = 0
) -> Body:
    """What `run` records, as a body of its own. It calls the snapshot's functions with `call`."""
    scopes, maybe_unset = list(current().scopes), set(prelude.MAYBE_UNSET)
    private_lines: set[Line | None] = set()
    while True:
        flow = Flow(snapshot.is_outside, PYTHON.call, maybe_unset=maybe_unset)
        context = Context(snapshot, checks_indices, group_size, private_lines)
        current().scopes = list(scopes)
        current().open()
        try:
            with within(context), following(flow), suppress(Unreachable):
                run()
            return current().close()
        except Retrace:
            continue
        except RecursionError:
            reason = KernelError(
                "calls nest too deep. Each is compiled in place, so recursion cannot depend on "
                "run-time numbers: write it as a loop"
            )
            raise blamed(reason, snapshot, flow.line) from None
        except MemoryError:
            raise
        except Exception as error:
            raise blamed(error, snapshot, flow.line) from error


def call(function: object, *arguments: object) -> object:
    return PYTHON.call(function, arguments, {})


def blamed(error: Exception, snapshot: Snapshot, line: Line | None) -> KernelError:
    function = next((it for it in snapshot.roots if isinstance(it, Outside)), snapshot.roots[0])
    if line is None and (code := getattr(function, "code", None)):
        definition = getattr(function, "definition", None)
        first = code.co_firstlineno
        line = (
            definition.line(definition.node.lineno) if definition else Line(code.co_filename, first)
        )
    reason = error if isinstance(error, KernelError) else f"{type(error).__name__}: {error}"
    name = getattr(function, "__name__", "a function")
    result = KernelError(f"cannot compile {name}: {reason}" + (f"\n{line}" if line else ""))
    result.line = line
    return result


def seal(snapshot: Snapshot) -> None:
    try:
        snapshot.seal()
    except KernelError as error:
        raise blamed(error, snapshot, None) from None
