"""Loops and branches. `rewrite` turns a kernel's statements into calls of these classes.

A condition or a loop that is known at compile time just runs in Python. Any other becomes a branch
in the device code, and the variables that it assigns are carried through it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .trace import KernelError, Retrace, current
from .values import (
    BOOL,
    Number,
    Value,
    cast,
    common_type,
    full,
    is_known,
    lanes_of,
    llvm_type,
    where,
    widths,
)


class _Unset:
    def __repr__(self) -> str:
        return "a variable that is unset here, or that a run-time loop or branch cannot carry"


UNSET = _Unset()


def _is_numeric(thing: Any) -> bool:
    if type(thing) in (tuple, list):
        return all(map(_is_numeric, thing))
    return isinstance(thing, (Value, int, float))


def _map(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function to the matching leaves of nested tuples and lists."""
    if type(first) not in (tuple, list):
        return function(first, *others)
    if any(type(other) not in (tuple, list) or len(other) != len(first) for other in others):
        raise KernelError("a sequence cannot change its length in a run-time loop or branch")
    return type(first)(_map(function, *items) for items in zip(first, *others, strict=True))


def _snapshot(variables: Sequence[Any]) -> tuple[Any, ...]:
    """Copy lists, so that later assignments to their items do not reach back."""
    return tuple(_map(lambda leaf: leaf, variable) for variable in variables)


def _jump_on(condition: Value) -> tuple[Any, Any]:
    """End the block with a two-way jump, and return both ways."""
    if condition.lanes > 1:
        raise KernelError("the condition differs from lane to lane: use where() or any_lane()")
    builder = current().builder
    yes, no = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(cast(condition, BOOL).scalar, yes, no)
    return yes, no


class _Construct:
    at_run_time = False

    def escape(self, statement: str) -> None:
        if self.at_run_time:
            raise KernelError(f"`{statement}` cannot leave a run-time loop or branch")


class Branch(_Construct):
    """An `if` statement."""

    def __init__(self, condition: Any, variables: Sequence[Any]) -> None:
        self.at_run_time = isinstance(condition, Value)
        if not self.at_run_time:
            self.taken = bool(condition)
            return
        self.before = _snapshot(variables)
        self.blocks = _jump_on(condition)
        self.end = current().builder.append_basic_block()
        self.arms: list[tuple[Any, Any, Sequence[Any]]] = []

    def enter(self, arm: bool) -> bool:
        if not self.at_run_time:
            return self.taken == arm
        current().builder.position_at_end(self.blocks[not arm])
        current().open_scope()
        return True

    def leave(self, variables: Sequence[Any]) -> Sequence[Any]:
        if not self.at_run_time:
            return variables
        trace = current()
        self.arms.append((trace.builder.block, list(trace.scopes), _snapshot(variables)))
        trace.builder.branch(self.end)
        trace.close_scope()
        if len(self.arms) == 1:
            return _snapshot(self.before)
        trace.builder.position_at_end(self.end)
        return [
            _map(self._merge, a, b) if _is_numeric([a, b]) else a if a is b else UNSET
            for a, b in zip(self.arms[0][2], self.arms[1][2], strict=True)
        ]

    def _merge(self, *numbers: Number) -> Number:
        if numbers[0] is numbers[1]:
            return numbers[0]
        trace, dtype, lanes = current(), common_type(*numbers), lanes_of(*numbers)
        slots = [trace.private(llvm_type(dtype, width)) for width in widths(lanes)]
        for number, (block, scopes, _) in zip(numbers, self.arms, strict=True):
            with trace.at_end_of(block, scopes):
                _store(slots, full(number, dtype, lanes))
        return _load(slots, dtype)


def _store(slots: Sequence[Any], value: Value) -> None:
    for slot, part in zip(slots, value.parts, strict=True):
        current().builder.store(part, slot)


def _load(slots: Sequence[Any], dtype: Any) -> Value:
    return Value(dtype, [current().builder.load(slot) for slot in slots])


def choose(condition: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """`yes() if condition else no()`. Only a condition with several lanes evaluates both."""
    if is_known(condition):
        return yes() if condition else no()
    if condition.lanes > 1:
        return where(condition, yes(), no())
    branch = Branch(condition, [UNSET])
    for arm, function in ((True, yes), (False, no)):
        branch.enter(arm)
        (result,) = branch.leave([function()])
    return result


def negate(condition: Any) -> Any:
    return not condition if is_known(condition) else ~cast(condition, BOOL)


class _Constant:
    """Anything but numbers cannot change in a run-time loop. If it does, it counts as unset."""

    def __init__(self, initial: Any) -> None:
        trace = current()
        self.number = next(trace.variables)
        self.thing = UNSET if self.number in trace.learned.unset else initial

    def read(self) -> Any:
        return self.thing

    def write(self, thing: Any) -> None:
        if self.thing is not UNSET and thing is not self.thing:
            current().learned.unset.add(self.number)
            raise Retrace


class _Variable:
    """A number that changes from one turn of a loop to the next."""

    def __init__(self, initial: Number) -> None:
        trace = current()
        self.number = next(trace.variables)
        self.is_weak = is_known(initial) and self.number not in trace.learned.variable_types
        guess = common_type(initial), lanes_of(initial)
        self.dtype, self.lanes = trace.learned.variable_types.get(self.number, guess)
        self.slots = [trace.private(llvm_type(self.dtype, w)) for w in widths(self.lanes)]
        _store(self.slots, full(initial, self.dtype, self.lanes))

    def read(self) -> Value:
        return _load(self.slots, self.dtype)

    def write(self, number: Number) -> None:
        old = self.read()
        needed = common_type(old, number), lanes_of(old, number)
        if self.is_weak and not is_known(number) and number.dtype.kind == self.dtype.kind == "f":
            needed = number.dtype, needed[1]
        if needed != (self.dtype, self.lanes):
            current().learned.variable_types[self.number] = needed
            raise Retrace
        _store(self.slots, full(number, self.dtype, self.lanes))


class Loop(_Construct):
    """A `for` statement. It happens at run time if the iterable yields from a run-time scope."""

    def __init__(self, iterable: Iterable[Any], variables: Sequence[Any]) -> None:
        self.scopes = list(current().scopes)
        self.write(variables)
        self.iterable = iterable

    def __iter__(self) -> Iterator[Any]:
        trace = current()
        for element in self.iterable:
            if not self.at_run_time and trace.scopes[-1] is not self.scopes[-1]:
                with trace.at_end_of(self.block, self.scopes):
                    self.carried = [
                        _map(_Variable, v) if _is_numeric(v) else _Constant(v) for v in self.last
                    ]
                self.at_run_time = True
            yield element

    def read(self, variables: Sequence[Any]) -> Sequence[Any]:
        if not self.at_run_time:
            return variables
        return [_map(lambda variable: variable.read(), carried) for carried in self.carried]

    def write(self, variables: Sequence[Any]) -> None:
        if not self.at_run_time:
            self.block, self.last = current().builder.block, _snapshot(variables)
            return
        for carried, now in zip(self.carried, variables, strict=True):
            _map(lambda variable, value: variable.write(value), carried, now)


class While(Loop):
    """A `while` statement. It always happens at run time."""

    def __init__(self, variables: Sequence[Any]) -> None:
        super().__init__(self._turns(), variables)

    def _turns(self) -> Iterator[None]:
        trace = current()
        top = trace.builder.append_basic_block()
        trace.builder.branch(top)
        trace.builder.position_at_end(top)
        trace.open_scope()
        yield
        trace.target.mark_loop(trace.builder.branch(top))
        trace.close_scope()
        trace.builder.position_at_end(self.end)

    def test(self, condition: Number) -> None:
        body, self.end = _jump_on(cast(condition, BOOL))
        current().builder.position_at_end(body)


def loop(start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
    """Like `range`, but never unrolled."""
    turns = While([cast(start, current().index)])
    for _ in turns:
        (i,) = turns.read([UNSET])
        turns.test(where(step > 0, i < stop, i > stop))
        yield i
        turns.write([i + step])


def when(condition: Number) -> Iterator[None]:
    """An `if` without `else`, in the form of a loop, for code that `rewrite` does not see."""
    branch = Branch(condition, [])
    for arm in (True, False):
        if branch.enter(arm):
            if arm:
                yield
            branch.leave([])
