"""One call's variables, and how its names are found."""

from __future__ import annotations

import types
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import KernelError, NotKnownError
from .dialect import Dialect
from .flow import flow
from .patterns import ABSENT
from .source import Definition
from .state import Inert, Lost, Variables


class Retrace(BaseException):
    """Tracing has learned something that changes the code before this point, so it starts over."""


class _Maybe(NamedTuple):
    """A variable that some paths leave unset."""

    is_set: object
    thing: object


@dataclass(eq=False)
class Frame(Inert):
    dialect: Dialect
    function: types.FunctionType  # the outermost one, which has the globals and the closure
    definition: Definition
    names: frozenset[str]  # of its own variables
    parent: Frame | None = None
    global_names: frozenset[str] = frozenset()
    variables: Variables = field(default_factory=Variables)

    def __post_init__(self) -> None:
        for name in sorted(self.names & flow().maybe_unset):
            self.delete(name)

    def held(self) -> Iterable[object]:
        return self.variables, self.parent

    def _owner(self, name: str) -> Frame | None:
        if name in self.names:
            return self
        return self.parent._owner(name) if self.parent and name not in self.global_names else None

    def get(self, name: str) -> object:
        owner = self._owner(name)
        if owner is None:
            return self.dialect.outer_name(self.function, name)
        if name not in owner.variables:
            flow().maybe_unset.add(name)
            raise Retrace
        thing = owner.variables[name]
        return usable(self._if_set(name, thing) if isinstance(thing, _Maybe) else thing, name)

    def _if_set(self, name: str, maybe: _Maybe) -> object:
        dialect = self.dialect

        def fail() -> None:
            dialect.fail(UnboundLocalError, f"the variable {name} has not been given a value")

        flow().branch(dialect.truth(maybe.is_set), lambda: None, fail, dialect.layout_of)
        return maybe.thing

    def set(self, name: str, thing: object) -> None:
        self._variables_with(name)[name] = (
            _Maybe(True, thing) if name in flow().maybe_unset else thing
        )

    def delete(self, name: str) -> None:
        if name in flow().maybe_unset:
            self._variables_with(name)[name] = _Maybe(False, ABSENT)
        else:
            del self._variables_with(name)[name]

    def _variables_with(self, name: str) -> Variables:
        owner = self._owner(name)
        if owner is None:
            raise KernelError(
                f"{name} belongs to the code around the kernel, and all work-items would change "
                "it: write to an array that is passed in"
            )
        return owner.variables


def usable(thing: object, name: str) -> object:
    if isinstance(thing, Lost):
        raise NotKnownError(
            f"{name} cannot be used after a run-time branch or loop, since {thing.reason}: "
            "give it a number on every path, or tuples or unshared lists of one length"
        )
    return thing
