"""Evaluating expressions. A dialect says what each operation means."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..errors import NotKnownError
from .dialect import MACHINE
from .flow import flow
from .frames import Frame, usable
from .iteration import Once, Turn
from .source import FunctionNode, assigned_in, is_literal
from .state import Lost

OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or",
    ast.BitXor: "xor", ast.BitAnd: "and", ast.MatMult: "matmul", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge",
}  # fmt: skip


class UnsupportedError(NotKnownError):
    """The interpreter lacks a piece of syntax."""


class Expressions:
    """Has a method for each class of node."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.dialect = frame, frame.dialect

    def run(self, node: ast.AST) -> Any:
        method = getattr(self, f"_{type(node).__name__}", None)
        if method is None:
            self.at(node)
            raise UnsupportedError(
                f"a kernel cannot hold `{type(node).__name__.lower()}`: move it to a helper "
                "that takes only what is known at compile time, or out of the kernel"
            )
        return method(node)

    def at(self, node: Any) -> None:
        """Note the line for errors to show."""
        if self.dialect.is_users and not self.frame.function.__module__.startswith("numba_pool."):
            flow().line = self.frame.definition.line(node.lineno)

    def branch(self, thing: object, yes: Callable[[], object], no: Callable[[], object]) -> object:
        return flow().branch(self.dialect.truth(thing), yes, no, self.dialect.layout_of)

    def function(self, node: FunctionNode) -> object:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: object) -> None:
        raise NotImplementedError

    def _usable(self, thing: object, node: ast.expr) -> object:
        return usable(thing, ast.unparse(node)) if isinstance(thing, Lost) else thing

    def _Constant(self, node: ast.Constant) -> object:
        return node.value

    def _Name(self, node: ast.Name) -> object:
        return self.frame.get(node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> object:
        self.assign(node.target, value := self.run(node.value))
        return value

    def _Lambda(self, node: ast.Lambda) -> object:
        return self.function(node)

    def _Attribute(self, node: ast.Attribute) -> object:
        return self._usable(self.dialect.attribute(self.run(node.value), node.attr), node)

    def _Subscript(self, node: ast.Subscript) -> object:
        owner, key = self.run(node.value), self.run(node.slice)
        self.at(node)
        return self._usable(self.dialect.item(owner, key, lambda: ast.unparse(node.value)), node)

    def _Slice(self, node: ast.Slice) -> object:
        return slice(*(part and self.run(part) for part in (node.lower, node.upper, node.step)))

    def _Call(self, node: ast.Call) -> object:
        function, arguments = self.run(node.func), self._each(node.args)
        keywords: dict[str, object] = {}
        for keyword in node.keywords:
            value = self.run(keyword.value)
            keywords = dict(**keywords, **({keyword.arg: value} if keyword.arg else value))
        self.at(node)
        result = self.dialect.call(function, arguments, keywords)
        self.at(node)
        return self._usable(result, node)

    # Operators.

    def _operate(self, node: ast.BinOp | ast.UnaryOp, *operands: object) -> object:
        name = OPERATORS[type(node.op)]
        if is_literal(node):  # exact, at any size
            with suppress(ArithmeticError, ValueError, TypeError):
                return MACHINE.operate(name, *operands)
        self.at(node)
        return self.dialect.operate(name, *operands)

    def _BinOp(self, node: ast.BinOp) -> object:
        return self._operate(node, self.run(node.left), self.run(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> object:
        operand = self.run(node.operand)
        is_not = isinstance(node.op, ast.Not)
        return self.dialect.negation(operand) if is_not else self._operate(node, operand)

    def _IfExp(self, node: ast.IfExp) -> object:
        arms = lambda: self.run(node.body), lambda: self.run(node.orelse)
        return self._usable(self.branch(self.condition(node.test), *arms), node)

    def _BoolOp(self, node: ast.BoolOp) -> object:
        return self._usable(self._short_circuit(node, node.values, self.run), node)

    def condition(self, node: ast.expr) -> object:
        """Something with the node's truth. The operands of `and` and `or` need not be alike."""
        if not isinstance(node, ast.BoolOp):
            return self.run(node)
        negation = self.dialect.negation
        return self._short_circuit(
            node, node.values, lambda n: negation(negation(self.condition(n)))
        )

    def _short_circuit(
        self, node: ast.BoolOp, operands: Sequence[ast.expr], run: Callable[[ast.expr], object]
    ) -> object:
        first = run(operands[0])
        if len(operands) == 1:
            return first
        arms = [lambda: self._short_circuit(node, operands[1:], run), lambda: first]
        return self.branch(first, *(arms if isinstance(node.op, ast.And) else arms[::-1]))

    def _Compare(self, node: ast.Compare) -> object:
        def chain(left: object, n: int) -> object:
            right = self.run(node.comparators[n])
            result = self._compare(node.ops[n], left, right)
            if n + 1 == len(node.ops):
                return result
            return self.branch(result, lambda: chain(right, n + 1), lambda: result)

        return chain(self.run(node.left), 0)

    def _compare(self, op: ast.cmpop, left: object, right: object) -> object:
        if type(op) in OPERATORS:
            return self.dialect.operate(OPERATORS[type(op)], left, right)
        if isinstance(op, (ast.Is, ast.IsNot)):
            result = self.dialect.is_same(left, right)
        else:
            result = self.dialect.operate("contains", right, left)
        return self.dialect.negation(result) if isinstance(op, (ast.IsNot, ast.NotIn)) else result

    # Containers.

    def _each(self, nodes: Sequence[ast.expr]) -> list[object]:
        things = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                things += self.dialect.elements(self.run(node.value))
            else:
                things.append(self.run(node))
        return things

    def _Tuple(self, node: ast.Tuple) -> object:
        return tuple(self._each(node.elts))

    def _List(self, node: ast.List) -> object:
        return self._each(node.elts)

    def _Set(self, node: ast.Set) -> object:
        return set(self._each(node.elts))

    def _Dict(self, node: ast.Dict) -> object:
        result: dict[object, object] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            result |= {self.run(key): self.run(value)} if key else self.run(value)
        return result

    def _JoinedStr(self, node: ast.JoinedStr) -> object:
        return self.dialect.text([self.run(part) for part in node.values])

    def _FormattedValue(self, node: ast.FormattedValue) -> object:
        value = self.run(node.value)
        spec = self.run(node.format_spec) if node.format_spec else ""
        if not isinstance(spec, str):
            raise NotKnownError("a format must be known at compile time")
        return value, node.conversion, spec

    def _GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> Once:
        return self._generator(node.generators, node.elt)

    def _ListComp(self, node: ast.ListComp) -> object:
        return self._GeneratorExp(node).collect()

    def _SetComp(self, node: ast.SetComp) -> object:
        return set(self._GeneratorExp(node).collect())

    def _DictComp(self, node: ast.DictComp) -> object:
        pairs: Any = self._generator(node.generators, ast.Tuple([node.key, node.value], ast.Load()))
        return dict(pairs.collect())

    def _generator(self, clauses: Sequence[ast.comprehension], element: ast.expr) -> Once:
        outer, outermost = self.frame, self.run(clauses[0].iter)
        names = assigned_in(clause.target for clause in clauses)
        inner = type(self)(Frame(self.dialect, outer.function, outer.definition, names, outer))

        def visit(turn: Turn, n: int = 0) -> None:
            if n == len(clauses):
                return turn(inner.run(element))

            def passing(tests: Sequence[ast.expr]) -> None:
                if not tests:
                    return visit(turn, n + 1)
                inner.branch(inner.condition(tests[0]), lambda: passing(tests[1:]), lambda: None)

            def one(thing: object) -> None:
                inner.assign(clauses[n].target, thing)
                passing(clauses[n].ifs)

            self.dialect.visit(inner.run(clauses[n].iter) if n else outermost, one)

        return Once(visit, inner.frame, outermost)
