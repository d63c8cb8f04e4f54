"""Functions whose source cannot be read, such as those typed at a prompt.

Python itself runs them, on wrapped numbers and arrays. A test of a run-time number then runs the
function again for each outcome, which only one that has had no effects so far can afford.
"""

from __future__ import annotations

import builtins
import dis
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

from ..errors import KernelError, Line, NotKnownError
from ..form.nodes import EFFECTS, walk
from ..form.trace import current, setting
from ..form.values import Number, is_known
from ..syntax.dialect import Dialect, Keywords
from ..syntax.expressions import OPERATORS
from ..syntax.flow import flow
from ..syntax.source import nested_code
from .snapshots import OutsideFunction

_MOST_TESTS = 32  # on one path
_MOST_PATHS = 256
_ADVICE = "needs the function's source: define it in a file or a notebook"

_answers: ContextVar[list[bool]] = ContextVar("answers")


class _Undecided(BaseException):
    def __init__(self, condition: Number) -> None:
        self.condition = condition


class _Wrapped:
    """Passes all that Python does with a thing on to the dialect."""

    __slots__ = ("_dialect", "_thing")
    __array_ufunc__ = None

    def __init__(self, dialect: Dialect, thing: object) -> None:
        object.__setattr__(self, "_dialect", dialect)
        object.__setattr__(self, "_thing", thing)

    def _do(self, method: Callable[..., object], *arguments: object) -> Any:
        return _wrapped(self._dialect, method(*map(_unwrapped, arguments)))

    def __getattr__(self, name: str) -> Any:
        return self._do(self._dialect.attribute, self, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._do(self._dialect.set_attribute, self, name, value)

    def __getitem__(self, key: object) -> Any:
        return self._do(self._dialect.item, self, key, lambda: "an array")

    def __setitem__(self, key: object, value: object) -> None:
        self._do(self._dialect.set_item, self, key, value, lambda: "an array")

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return self._do(self._dialect.call, self, arguments, keywords)

    def __iter__(self) -> Iterator[object]:
        try:
            return iter(self._do(self._dialect.elements, self))
        except NotKnownError:
            raise KernelError(f"a loop whose length depends on the run {_ADVICE}") from None

    def __bool__(self) -> bool:
        truth = self._dialect.truth(self._thing)
        if is_known(truth):
            return bool(truth)
        if not _answers.get():
            raise _Undecided(truth)
        return _answers.get().pop(0)

    def _refuse(self, *arguments: object) -> NoReturn:
        raise KernelError(f"this use of a run-time number {_ADVICE}")

    __hash__ = __index__ = __str__ = __format__ = _refuse


def _operator(name: str, is_reflected: bool, self: _Wrapped, *others: object) -> Any:
    operands = (*others, self) if is_reflected else (self, *others)
    return self._do(self._dialect.operate, name, *operands)


for _name in OPERATORS.values():
    for _r in ("", "r"):
        _method = functools.partial(_operator, _name, bool(_r))
        setattr(
            _Wrapped,
            f"__{_r}{_name}__",
            functools.partialmethod(lambda s, m, *o: m(s, *o), _method),
        )


def _wrapped(dialect: Dialect, thing: Any) -> Any:
    if type(thing) in (tuple, list) and not flow().is_outside(thing):
        return type(thing)(_wrapped(dialect, part) for part in thing)
    is_plain = thing is None or type(thing) in (bool, int, float, str, range)
    return thing if is_plain else _Wrapped(dialect, thing)


def _unwrapped(thing: Any) -> Any:
    if isinstance(thing, (tuple, list, types.GeneratorType)):
        return (tuple if isinstance(thing, tuple) else list)(map(_unwrapped, thing))
    if isinstance(thing, dict):
        return {key: _unwrapped(part) for key, part in thing.items()}
    if isinstance(thing, slice):
        return slice(*map(_unwrapped, (thing.start, thing.stop, thing.step)))
    return thing._thing if isinstance(thing, _Wrapped) else thing


def _steps(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in nested_code(code):
        yield from _steps(inner)


def _copy_of(function: Any, dialect: Dialect) -> Callable[..., object]:
    code, names = function.code, {"__builtins__": vars(builtins)}
    for step in _steps(code):
        changes_outside = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        if changes_outside or step.opname in ("STORE_GLOBAL", "IMPORT_NAME", "POP_EXCEPT"):
            raise NotKnownError(f"`global`, `nonlocal`, `import` or `try` {_ADVICE}")
        if step.opname == "LOAD_GLOBAL":
            names[step.argval] = _wrapped(dialect, dialect.outer_name(function, step.argval))
    closure = [_wrapped(dialect, dialect.outer_name(function, name)) for name in code.co_freevars]
    last, by_name = dialect.defaults(function)
    copy = types.FunctionType(
        code, names, None, _wrapped(dialect, tuple(last)), tuple(map(types.CellType, closure))
    )
    copy.__kwdefaults__ = {name: _wrapped(dialect, thing) for name, thing in by_name.items()}
    return copy


def call(
    function: OutsideFunction, arguments: Sequence[object], keywords: Keywords, dialect: Dialect
) -> object:
    if any(isinstance(thing, (list, dict)) for thing in (*arguments, *keywords.values())):
        raise NotKnownError(f"a list or a dict as an argument {_ADVICE}")
    line, paths = (
        Line(function.code.co_filename, function.code.co_firstlineno),
        iter(range(_MOST_PATHS)),
    )
    flow().line = flow().line or line
    copy = _copy_of(function, dialect)

    def explore(answers: list[bool]) -> object:
        if len(answers) > _MOST_TESTS or next(paths, None) is None:
            raise KernelError(f"a loop that depends on the run {_ADVICE}")
        body = current().scopes[-1].body
        start, named = len(body), {name: _wrapped(dialect, it) for name, it in keywords.items()}
        try:
            with setting(_answers, list(answers)):
                return _unwrapped(copy(*_wrapped(dialect, list(arguments)), **named))
        except _Undecided as test:
            if any(node.op in EFFECTS - {"check", "fail"} for node in walk(body[start:])):
                raise KernelError(f"a branch that follows a write {_ADVICE}") from None
            yes, no = (functools.partial(explore, [*answers, answer]) for answer in (True, False))
            return flow().branch(test.condition, yes, no, dialect.layout_of)

    return explore([])
