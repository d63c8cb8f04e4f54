"""Let `if`, `for` and `while` in a kernel work on run-time values.

Python cannot overload statements, so the function's syntax tree is rewritten to go through
`control`. Line numbers are kept: a traceback from tracing shows the author's own lines.
"""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from . import control, python
from .trace import Function, KernelError

_CONTROL, _RESOLVE = "_control_", "_resolve_"
_OWN_SCOPE = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp)


def _walk(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, _OWN_SCOPE):
            yield from _walk(list(ast.iter_child_nodes(node)))


def _assigned(nodes: Sequence[ast.AST], items_too: bool = True) -> set[str]:
    """The names that some statements assign, or whose items they assign."""
    names = set()
    for node in _walk(nodes):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while items_too and isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                names.add(node.id)
    return names


def _fill(template: str, where: ast.AST, *holes: Any) -> list[Any]:
    """Parse statements, placing them at `where` and putting the holes in for `_0`, `_1`, ..."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return holes[int(node.id[1])] if node.id[1:].isdigit() else node

        def visit_Expr(self, node: ast.Expr) -> Any:
            self.generic_visit(node)
            return node.value if isinstance(node.value, list) else node

    tree = ast.parse(template)
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            line = where.lineno  # type: ignore[attr-defined]
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return list(Fill().visit(tree).body)


def _expression(template: str, where: ast.AST, *holes: Any) -> ast.expr:
    return cast(ast.expr, _fill(template, where, *holes)[0].value)


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.locals: set[str] = set()
        self.enclosing: list[tuple[str, bool]] = []  # each construct's name; whether it is a loop

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self.locals, self.enclosing
        parameters = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        own = _assigned(node.body, items_too=False)
        self.locals, self.enclosing = own | parameters, []
        unset = "".join(f"{name} = " for name in sorted(own - parameters))
        node.body = _fill(f"{unset}{_CONTROL}.UNSET", node) + self._block(node.body)
        self.locals, self.enclosing = outer
        return node

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return cast(ast.Module, self.generic_visit(ast.Module(list(statements), []))).body

    def _construct(self, node: Any, is_loop: bool, skip: Any = ()) -> tuple[str, str, Any, Any]:
        """Name a construct, list the variables that it assigns, and rewrite its blocks."""
        name = f"_at_{node.lineno}_{node.col_offset}"
        names = _assigned(node.body + node.orelse) & self.locals - set(skip)
        self.enclosing.append((name, is_loop))
        body, orelse = self._block(node.body), self._block(node.orelse)
        self.enclosing.pop()
        return name, f"[{', '.join(sorted(names))}]", body, orelse

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        it, names, body, orelse = self._construct(node, is_loop=False)
        template = (
            f"{it} = {_CONTROL}.Branch(_0, {names})\n"
            f"if {it}.enter(True):\n _1\n {names} = {it}.leave({names})\n"
            f"if {it}.enter(False):\n _2\n {names} = {it}.leave({names})"
        )
        return _fill(template, node, self.visit(node.test), body, orelse)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        it, names, body, orelse = self._construct(node, True, skip=_assigned([node.target]))
        template = (
            f"{it} = {_CONTROL}.Loop(_0, {names})\n"
            f"for _1 in {it}:\n {names} = {it}.read({names})\n _2\n {it}.write({names})\n"
            f"else:\n {names} = {it}.read({names})\n _3"
        )
        return _fill(template, node, self.visit(node.iter), node.target, body, orelse)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        it, names, body, orelse = self._construct(node, is_loop=True)
        template = (
            f"{it} = {_CONTROL}.While({names})\n"
            f"for {it}_ in {it}:\n {names} = {it}.read({names})\n {it}.test(_0)\n _1\n"
            f" {it}.write({names})\n{names} = {it}.read({names})\n_2"
        )
        return _fill(template, node, self.visit(node.test), body, orelse)

    def _leaving(self, node: ast.stmt) -> list[ast.stmt]:
        statement, checks = type(node).__name__.lower(), []
        for name, is_loop in reversed(self.enclosing):
            checks += _fill(f"{name}.escape({statement!r})", node)
            if is_loop and statement != "return":
                break
        return [*checks, cast(ast.stmt, self.generic_visit(node))]

    visit_Return = visit_Break = visit_Continue = _leaving

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        holes = map(self.visit, (node.test, node.body, node.orelse))
        return _expression(f"{_CONTROL}.choose(_0, lambda: _1, lambda: _2)", node, *holes)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        arms = (
            "lambda: _1, lambda: _v" if isinstance(node.op, ast.And) else "lambda: _v, lambda: _1"
        )
        template = f"(lambda _v: {_CONTROL}.choose(_v, {arms}))(_0)"
        operands = map(self.visit, node.values)
        return functools.reduce(lambda a, b: _expression(template, node, a, b), operands)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _expression(f"{_CONTROL}.negate(_0)", node, self.visit(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        operands = [self.visit(operand) for operand in (node.left, *node.comparators)]
        links: list[ast.expr] = [
            ast.copy_location(ast.Compare(left, [op], [right]), node)
            for left, op, right in zip(operands, node.ops, operands[1:], strict=False)
        ]
        return functools.reduce(lambda a, b: _expression("_0 & _1", node, a, b), links)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        return node  # it always runs at compile time, so its `range` is Python's own

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _expression(f"{_RESOLVE}(_0)", node, node.func)
        return node


def _resolve(module: dict[str, Any], function: Any) -> Any:
    """Functions of the caller's own module are device code too, without being marked."""
    is_neighbour = getattr(function, "__globals__", None) is module and not python.is_ours(module)
    if is_neighbour and inspect.isfunction(function) and not _is_rewritten(function):
        return device(function)
    return python.resolve(function)


def _is_rewritten(function: types.FunctionType) -> bool:
    return bool({_CONTROL, _RESOLVE} & set(function.__code__.co_freevars))


def _without_source(function: Any) -> Callable[..., Any]:
    if any(step.opname == "FOR_ITER" for step in dis.get_instructions(function)):
        raise KernelError("its `for` loop needs its source: define it in a file or a notebook")
    return python.with_device_names(function)


def _rewritten(function: Any, lines: list[str], first_line: int) -> Callable[..., Any]:
    code = function.__code__
    indented = lines[0][0].isspace()
    tree: Any = ast.parse("if 1:\n" * indented + "".join(lines)).body[0]
    definition = ast.increment_lineno(tree.body[0] if indented else tree, first_line - 1 - indented)
    definition.decorator_list = []
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    resolve = functools.partial(_resolve, function.__globals__)
    cells |= {_CONTROL: types.CellType(control), _RESOLVE: types.CellType(resolve)}
    # Nested in a function that takes them, the closure's names stay free variables.
    template = f"def outer({', '.join(cells)}):\n global {definition.name}\n _0"
    if definition.name in cells:
        template = template.replace(f" global {definition.name}\n", "")
    outer = _fill(template, definition, [_Rewriter().visit(definition)])
    new = compile(ast.Module(outer, []), code.co_filename, "exec")
    for name in ("outer", definition.name):
        new = next(c for c in new.co_consts if getattr(c, "co_name", None) == name)
    closure = tuple(cells[name] for name in new.co_freevars)
    result = types.FunctionType(new, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def device(function: Function) -> Function:
    """Mark a helper of a kernel whose `if`, `for` or `while` depends on run-time values.

    Helpers that only compute, or that lie in their caller's module, need no mark.
    """
    try:
        source = None if function.__name__ == "<lambda>" else inspect.getsourcelines(function)
    except OSError:  # typed at a plain prompt: arithmetic still traces
        source = None
    rewritten = functools.cache(lambda: _rewritten(function, *source))  # type: ignore[misc]

    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        body = rewritten() if source else _without_source(function)
        return body(*arguments, **keywords)

    return cast(Function, traced)
