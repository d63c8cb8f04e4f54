"""Merging the states in which several paths reach one point.

A pattern says what all paths have in common at one place. Numbers that differ go through variables
of the form. Whatever else differs is lost, and using it is refused.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from ..errors import UnmergedError
from ..form.control import Variable
from ..form.values import Number, Value
from .state import Contents, Inert, Lost, State, Variables, contents_of, fill, is_frozen


class Layout(Protocol):
    """How the numbers that meet at one place are held in variables."""

    def including(self, thing: object) -> Layout | None:
        """One that holds this too, or None if it is no such number."""

    def open_ended(self) -> Layout:
        """One that holds any number of the same types."""

    def variables(self) -> list[Variable]: ...

    def pack(self, thing: object) -> list[Number | None]:
        """What to put in each variable. None leaves it as it is."""

    def unpack(self, values: Sequence[Value]) -> object: ...


LayoutOf = Callable[[object], Layout | None]


class RunTime(Inert):
    """A dialect's own kind of number that is known only when the kernel runs."""

    __slots__ = ()

    def values(self) -> list[Value]:
        raise NotImplementedError


class Names(frozenset[Hashable]):
    """Where paths differ in these, all of them hold."""


ABSENT = Lost("it has no value yet")
"""In the place of something that is never read on this path. It merges with anything."""


class Pattern:
    def including(self, thing: object, state: State, layout_of: LayoutOf) -> Pattern:
        """The pattern itself, if that covers the thing."""
        raise NotImplementedError

    def open_ended(self, before: Pattern) -> Pattern:
        """For a loop, whose numbers may go on growing."""
        return self

    def declare(self) -> None:
        """Make its variables."""

    def assign(self, thing: object, state: State) -> None:
        """Set its variables, on one path."""

    def read(self) -> object:
        raise NotImplementedError


def pattern_of(thing: object, state: State, layout_of: LayoutOf) -> Pattern:
    return _Same(thing, state) if _is_in_scope(thing) else _opened(thing, state, layout_of)


def _is_in_scope(thing: object) -> bool:
    if isinstance(thing, Value):
        return thing.scope.is_open
    if isinstance(thing, RunTime):
        return all(map(_is_in_scope, thing.values()))
    return not is_frozen(thing) or all(map(_is_in_scope, (contents_of(thing) or {}).values()))


def _are_same(a: object, b: object) -> bool:
    is_plain = isinstance(a, (int, float, str, range, np.generic, np.dtype))
    return a is b or (is_plain and type(a) is type(b) and repr(a) == repr(b))


def _contents(thing: object, state: State) -> Contents | None:
    """Of something that may be rebuilt: it cannot change, or nothing else refers to it."""
    if is_frozen(thing):
        return None if isinstance(thing, Lost) else contents_of(thing)
    is_alone = id(thing) in state.containers and state.references[id(thing)] == 1
    return state.containers[id(thing)][1] if is_alone else None


def _opened(thing: object, state: State, layout_of: LayoutOf) -> Pattern:
    """A pattern for a thing and for others like it."""
    if layout := layout_of(thing):
        return _Numbers(layout)
    contents = _contents(thing, state)
    if contents is None:
        return _lost(thing, state)
    return _Parts(thing, {key: pattern_of(it, state, layout_of) for key, it in contents.items()})


def _lost(thing: object, state: State) -> Pattern:
    if isinstance(thing, Lost):
        return _Same(thing, state)
    what = "None" if thing is None else f"a {type(thing).__name__}"
    if id(thing) in state.containers and state.references[id(thing)] > 1:
        what += " that has another name too"
    return _Same(Lost(f"it is {what} on one path and something else on another"), state)


@dataclass
class _Same(Pattern):
    thing: object
    state: State

    def including(self, thing: object, state: State, layout_of: LayoutOf) -> Pattern:
        if thing is ABSENT or _are_same(self.thing, thing):
            return self
        if self.thing is ABSENT:
            return pattern_of(thing, state, layout_of)
        if isinstance(self.thing, Lost):
            return self
        if isinstance(self.thing, Names) and isinstance(thing, Names):
            return self if thing <= self.thing else _Same(Names(self.thing | thing), state)
        if is_frozen(thing) and not _is_in_scope(thing):
            return _opened(self.thing, self.state, layout_of).including(thing, state, layout_of)
        opened = _opened(self.thing, self.state, layout_of)
        wider = opened.including(thing, state, layout_of)
        is_equal = wider is opened and isinstance(opened, _Parts) and is_frozen(thing)
        return self if is_equal else wider

    def read(self) -> object:
        return self.thing


@dataclass
class _Numbers(Pattern):
    layout: Layout
    variables: list[Variable] = field(default_factory=list)

    def including(self, thing: object, state: State, layout_of: LayoutOf) -> Pattern:
        layout = self.layout if thing is ABSENT else self.layout.including(thing)
        if layout is None:
            return _lost(thing, state)
        return self if layout == self.layout else _Numbers(layout)

    def open_ended(self, before: Pattern) -> Pattern:
        return self if self is before else _Numbers(self.layout.open_ended())

    def declare(self) -> None:
        self.variables = self.layout.variables()

    def assign(self, thing: object, state: State) -> None:
        numbers = [] if thing is ABSENT else self.layout.pack(thing)
        for variable, number in zip(self.variables, numbers, strict=False):
            if number is not None:
                variable.set(number)

    def read(self) -> object:
        return self.layout.unpack([variable.get() for variable in self.variables])


@dataclass
class _Parts(Pattern):
    """A tuple, a record, or a container with one name, of which each path has its own."""

    example: Any
    parts: dict[Hashable, Pattern]

    def including(self, thing: object, state: State, layout_of: LayoutOf) -> Pattern:
        if thing is ABSENT:
            return self
        contents = _contents(thing, state) if type(thing) is type(self.example) else None
        if contents is None or list(contents) != list(self.parts):
            return _lost(thing, state)
        parts = {k: part.including(contents[k], state, layout_of) for k, part in self.parts.items()}
        is_covered = all(parts[key] is part for key, part in self.parts.items())
        return self if is_covered else replace(self, parts=parts)

    def open_ended(self, before: Pattern) -> Pattern:
        earlier = before.parts if isinstance(before, _Parts) else {}
        parts = {key: part.open_ended(earlier.get(key, before)) for key, part in self.parts.items()}
        return replace(self, parts=parts)

    def declare(self) -> None:
        for part in self.parts.values():
            part.declare()

    def assign(self, thing: object, state: State) -> None:
        for key, held in (_contents(thing, state) or {}).items():
            self.parts[key].assign(held, state)

    def read(self) -> object:
        contents = {key: part.read() for key, part in self.parts.items()}
        if isinstance(self.example, tuple):
            return tuple.__new__(type(self.example), contents.values())
        fill(fresh := copy.copy(self.example), contents)
        return fresh


class Merge:
    """A pattern for each place of each container that all paths have."""

    def __init__(self, state: State, layout_of: LayoutOf) -> None:
        self._layout_of, self._first = layout_of, state
        self._places = {
            number: {key: pattern_of(thing, state, layout_of) for key, thing in contents.items()}
            for number, (_, contents) in state.containers.items()
        }

    def expect_change(self, variables: Variables, names: frozenset[str]) -> None:
        """A guess that saves a loop one more tracing."""
        places = self._places.get(id(variables), {})
        for name in names & places.keys():
            is_run_time = isinstance(variables[name], (Value, RunTime))
            if is_run_time and (layout := self._layout_of(variables[name])):
                places[name] = _Numbers(layout.open_ended())

    def include(self, state: State, is_loop: bool = False) -> bool:
        """Returns whether anything had to be widened."""
        self._places = {n: places for n, places in self._places.items() if n in state.containers}
        has_widened = False
        for number, places in self._places.items():
            container, contents = state.containers[number]
            if not isinstance(container, Variables) and list(contents) != list(places):
                raise UnmergedError(
                    f"a {type(container).__name__} gains or loses entries under a run-time "
                    "condition: give it all its entries first, and count the used ones"
                )
            for key, before in list(places.items()):
                if key not in contents:
                    del places[key]
                    has_widened = True
                    continue
                now = before.including(contents[key], state, self._layout_of)
                if now is not before:
                    places[key], has_widened = now.open_ended(before) if is_loop else now, True
        return has_widened

    def declare(self) -> None:
        for places in self._places.values():
            for pattern in places.values():
                pattern.declare()

    def assign(self, state: State) -> None:
        for number, places in self._places.items():
            for key, pattern in places.items():
                pattern.assign(state.containers[number][1][key], state)

    def install(self) -> None:
        """Put the merged things into the containers."""
        for number, places in self._places.items():
            contents = {key: pattern.read() for key, pattern in places.items()}
            fill(self._first.containers[number][0], contents)
