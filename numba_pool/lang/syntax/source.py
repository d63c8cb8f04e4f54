"""The syntax tree of a function, and the names in it."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import types
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..errors import Line
from ..forking import unforkable_lock

FunctionNode = ast.FunctionDef | ast.Lambda
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_MEANINGFUL = "LOAD_", "STORE_", "BINARY_", "INPLACE_", "UNARY_", "COMPARE_", "RETURN_", "FOR_"
_OF_CALLS = "LOAD_METHOD", "LOAD_ATTR", "LOAD_GLOBAL"  # how a file's imports are called varies


@dataclass(frozen=True, eq=False)
class Definition:
    node: FunctionNode
    file: str
    lines: dict[int, str]  # they travel with it, to processes that lack the file

    def line(self, number: int) -> Line:
        return Line(self.file, number, self.lines.get(number, ""))


def definition_of(function: types.FunctionType, is_trusted: bool = False) -> Definition | None:
    """None if the source is not to be had, or is no longer what the function was made from."""
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _definition(code, code.co_filename, is_trusted)


@functools.lru_cache(maxsize=1024)
def _definition(code: types.CodeType, file: str, is_trusted: bool) -> Definition | None:
    linecache.checkcache(file)
    lines = linecache.getlines(file)
    candidates = _functions("".join(lines)).get((code.co_name, code.co_firstlineno), [])
    has_hooked_asserts = any(name.startswith("@py") for name in code.co_names + code.co_varnames)
    for node in candidates:
        if is_trusted or has_hooked_asserts or _steps(_compiled(node, code)) == _steps(code):
            numbers = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            return Definition(node, file, {number: lines[number - 1] for number in numbers})
    return None


_parser = unforkable_lock()


@contextlib.contextmanager
def _parsing() -> Iterator[None]:
    """Python 3.11 fails with a SystemError if two threads build syntax trees at once."""
    with _parser, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@functools.lru_cache(maxsize=32)
def _functions(text: str) -> dict[tuple[str, int], list[FunctionNode]]:
    """A file's functions, by name and first line."""
    found: dict[tuple[str, int], list[FunctionNode]] = {}
    try:
        with _parsing():
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
            found.setdefault((node.name, first), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _compiled(node: FunctionNode, like: types.CodeType) -> types.CodeType:
    """Compile a function inside another, which holds the variables of its closure."""
    statement = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
    is_global = isinstance(node, ast.FunctionDef) and node.name not in like.co_freevars
    flags = like.co_flags & __future__.annotations.compiler_flag
    with _parsing():
        module = ast.parse(f"def outer({', '.join(like.co_freevars)}): pass")
        declarations = ast.parse(f"global {like.co_name}").body if is_global else []
        module.body[0].body = [*declarations, statement]  # type: ignore[attr-defined]
        (outer,) = nested_code(compile(module, like.co_filename, "exec", flags, True))
    return nested_code(outer)[-1]


def nested_code(code: types.CodeType) -> list[types.CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]


def _steps(code: types.CodeType) -> list[object]:
    """What some code does, apart from where it stands."""
    steps: list[object] = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            steps.append(_steps(step.argval))
        elif step.opname in _OF_CALLS:
            steps.append(step.argval)
        elif "_IF_" in step.opname or step.opname == "FOR_ITER":
            steps.append(step.opname)
        elif step.opname.startswith(_MEANINGFUL) and "<locals>" not in repr(step.argval):
            value = step.argval
            steps.append((step.opname, value if isinstance(value, frozenset) else repr(value)))
    return steps


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those that belong to the scope of the given ones."""
    for node in nodes:
        yield node
        if isinstance(node, _COMPREHENSIONS):
            yield from (n.target for n in ast.walk(node) if isinstance(n, ast.NamedExpr))
        elif not isinstance(node, (ast.FunctionDef, ast.Lambda, ast.ClassDef)):
            yield from _own_nodes(ast.iter_child_nodes(node))


def assigned_in(nodes: Iterable[ast.AST]) -> frozenset[str]:
    names = set()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def size_of(nodes: Iterable[ast.AST]) -> int:
    """A guess at how much code they make. A loop counts several times, as may a call."""
    size = 0
    for node in nodes:
        inner = size_of(ast.iter_child_nodes(node))
        is_loop = isinstance(node, (ast.For, ast.While, *_COMPREHENSIONS))
        size += (4 * inner if is_loop else inner) + (8 if isinstance(node, ast.Call) else 1)
    return size


@functools.lru_cache(maxsize=4096)
def is_literal(node: ast.expr) -> bool:
    """Whether it is arithmetic on nothing but written numbers, such as `2**64 - 1`."""
    if isinstance(node, ast.BinOp):
        return is_literal(node.left) and is_literal(node.right)
    if isinstance(node, ast.UnaryOp):
        return is_literal(node.operand)
    return isinstance(node, ast.Constant) and type(node.value) is int


@dataclass(frozen=True)
class Outline:
    """What a function's syntax says before it runs."""

    signature: inspect.Signature  # a parameter that has a default has `...` for it
    local_names: frozenset[str]
    global_names: frozenset[str]
    is_generator: bool


@functools.lru_cache(maxsize=1024)
def outline_of(node: FunctionNode) -> Outline:
    given, kinds = node.args, inspect.Parameter
    body = node.body if isinstance(node.body, list) else [node.body]
    positional = [*given.posonlyargs, *given.args]
    optional = positional[len(positional) - len(given.defaults) :]
    optional += [
        a for a, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default
    ]
    groups = {
        kinds.POSITIONAL_ONLY: given.posonlyargs,
        kinds.POSITIONAL_OR_KEYWORD: given.args,
        kinds.VAR_POSITIONAL: [given.vararg] if given.vararg else [],
        kinds.KEYWORD_ONLY: given.kwonlyargs,
        kinds.VAR_KEYWORD: [given.kwarg] if given.kwarg else [],
    }
    signature = inspect.Signature(
        [
            inspect.Parameter(a.arg, kind, default=... if a in optional else kinds.empty)
            for kind, group in groups.items()
            for a in group
        ]
    )
    own = list(_own_nodes(body))
    outer = {name for n in own if isinstance(n, ast.Nonlocal) for name in n.names}
    global_names = frozenset(name for n in own if isinstance(n, ast.Global) for name in n.names)
    local_names = (assigned_in(body) | set(signature.parameters)) - outer - global_names
    is_generator = any(isinstance(n, (ast.Yield, ast.YieldFrom)) for n in own)
    return Outline(signature, local_names, global_names, is_generator)
