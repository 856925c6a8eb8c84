"""A kernel's text as a graph, with its own definitions inlined.

The library has accepted the text, so nothing here checks it. Operators keep their spelling, and so
mean the same when the graph is written out again.
"""

import functools
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _graph
from ._core import Kernel, dtype_names
from ._functions import library, signature_of
from ._graph import Node, Reduction, operation

Value = Any  # a Node, None, or a tuple of them; an axis may also be given as Python's own value

_MAX_TOKENS_READ = 2_000_000

_TOKEN = re.compile(
    r"""(?P<space> [ \t\f\ufeff]+ | \#[^\r\n]* | \\\r?\n | \\\r )
      | \"{3}.*?\"{3} | '{3}.*?'{3} | "[^"]*" | '[^']*'
      | [a-z_]\w* | 0x[\w.]*p[-+]\w+ | [\d.][\d._]*e[-+]\w+ | [\w.]+
      | (?: \*\* | // | << | >> | [-+*/%&|^<>=!] ) =? | .""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)

_LEVELS = ["if", "or", "and", "not", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // %"]
_LEVELS += ["~", "**"]
_PRECEDENCE = {symbol: rank for rank, level in enumerate(_LEVELS) for symbol in level.split()}


class Program(NamedTuple):
    inputs: list[Node]
    outputs: list[Node]
    sources: list[list[int]]
    """For each output, the inputs that it is computed from."""
    reductions: list[Node]


@functools.lru_cache(maxsize=64)
def program_of(kernel: Kernel) -> Program:
    inputs = [Node(name) for name in kernel.inputs]
    outputs = inline(kernel, inputs)
    numbers = {node: number for number, node in enumerate(inputs)}
    sources = [sorted(numbers[x] for x in _graph.sources_of([y], numbers)) for y in outputs]
    reductions = [node for node in _graph.in_order(outputs, ()) if node.reduction]
    return Program(inputs, outputs, sources, reductions)


def inline(kernel: Kernel, inputs: Sequence[Node]) -> list[Node]:
    return read(kernel.source, dict(zip(kernel.inputs, inputs, strict=True)))


def read(source: str, inputs: Mapping[str, Value]) -> list[Node]:
    result = _Reader(_split(source), inputs).read_program()
    return list(result) if isinstance(result, tuple) else [result]


@functools.lru_cache(maxsize=64)
def _split(source: str) -> list[str]:
    """Its tokens, without docstrings. Each statement ends with ";", and the text with ""."""
    tokens, depth = [], 0
    for match in _TOKEN.finditer(source):
        token = match[0]
        depth += (token == "(") - (token == ")")
        if token in ("\r", "\n"):
            tokens += [";"] * (depth == 0)
        elif not match["space"] and token[0] not in "\"'":
            tokens.append(token)
    return [*tokens, ";", ""]


class _Reader:
    """Evaluates as it parses. A call of a definition reads that definition again."""

    def __init__(self, tokens: list[str], inputs: Mapping[str, Value]) -> None:
        self.tokens = tokens
        self.position = self.tokens_read = 0
        self.inputs = inputs
        self.top_level = self.scope = ChainMap(dict(inputs))
        self.definitions = {
            tokens[index + 1]: index + 2 for index, token in enumerate(tokens) if token == "def"
        }

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.position + ahead]

    def take(self) -> str:
        self.position += 1
        self.tokens_read += 1
        if self.tokens_read > _MAX_TOKENS_READ:
            raise ValueError("the program is too large to follow through its definitions")
        return self.peek(-1)

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def read_program(self) -> Value:
        """program = {definition | assignment | expressions}"""
        result = None
        while self.peek():
            if self.peek() == "def":
                self.position = self.tokens.index(";", self.tokens.index("return", self.position))
            elif not self.accept(";") and not self.read_assignment():
                result = self.read_expressions()
        if "main" in self.definitions:
            return self.read_definition("main", [], dict(self.inputs))
        return result

    def read_assignment(self) -> bool:
        """assignment = name {"," name} "=" expressions | name operator "=" expressions"""
        length = 1
        while self.peek(length) == "," or self.peek(length).isidentifier():
            length += 1
        symbol = self.peek(length)
        if not symbol.endswith("=") or symbol in _PRECEDENCE:
            return False
        names = [name for name in (self.take() for _ in range(length)) if name != ","]
        self.take()
        start = self.position
        value = self.read_expressions()
        if symbol != "=":
            value = self.binary(symbol[:-1], self.scope[names[0]], value, start)
        self.scope.update(zip(names, value if len(names) > 1 else [value], strict=True))
        return True

    def read_expressions(self) -> Value:
        """expressions = [expression {"," expression} [","]]"""
        values = []
        while self.peek() not in (")", ";"):
            values.append(self.read_expression(0))
            self.accept(",")
        return values[0] if len(values) == 1 else tuple(values)

    def read_expression(self, lowest: int) -> Value:
        """expression = operand {operator expression}, by precedence"""
        left = self.read_operand()
        compared = None
        while _PRECEDENCE.get(self.peek(), -1) >= lowest:
            symbol, start = self.take(), self.position
            level = _PRECEDENCE[symbol]
            right = self.read_expression(_PRECEDENCE["~"] if symbol == "**" else level + 1)
            is_comparison = level == _PRECEDENCE["=="]
            if symbol == "if":
                self.take()
                left = _choose(left, right, self.read_expression(0))
            elif is_comparison and compared:
                left = operation("{} and {}", left, self.binary(symbol, compared, right, start))
            else:
                left = self.binary(symbol, left, right, start)
            compared = right if is_comparison else None
        return left

    def binary(self, symbol: str, left: Node, right: Node, start: int) -> Node:
        """The right operand's tokens begin at `start`. A literal exponent stays in place."""
        if symbol == "**" and (literal := self.literal_since(start)):
            return operation(f"{{}} ** {literal}", left)
        return operation(f"{{}} {symbol} {{}}", left, right)

    def literal_since(self, start: int) -> str | None:
        """Those tokens, if they are one literal to the library: a number and its minus signs."""
        *signs, last = (x for x in self.tokens[start : self.position] if x not in ("(", ")"))
        is_literal = set(signs) <= {"-"} and last[0] in "0123456789."
        return "".join([*signs, last]) if is_literal else None

    def read_operand(self) -> Value:
        """operand = unary expression | "(" expressions ")" | call | name | literal"""
        start, token = self.position, self.take()
        if token in ("-", "+", "~", "not"):
            level = _PRECEDENCE["not" if token == "not" else "~"]
            operand = self.read_expression(level)
            if literal := self.literal_since(start):
                return operation(literal)  # The least int64 is not the negative of any int64.
            return operation(f"{token} {{}}", operand)
        if token == "(":
            value = self.read_expressions()
            self.take()
            return value
        if self.accept("("):
            return self.read_call(token)
        if token in self.scope:
            return self.scope[token]
        return None if token == "None" else operation(token)

    def read_call(self, name: str) -> Value:
        """call = name "(" {[name "="] expression [","]} ")" """
        positional, named = [], {}
        while not self.accept(")"):
            if self.peek(1) == "=":
                keyword, _ = self.take(), self.take()
                named[keyword] = self.read_expression(0)
            else:
                positional.append(self.read_expression(0))
            self.accept(",")
        if name in self.definitions:
            return self.read_definition(name, positional, named)
        return _call_library(name, positional, named)

    def read_definition(self, name: str, positional: list[Value], named: dict[str, Value]) -> Value:
        """definition = "def" name parameters ":" {assignment} "return" expressions"""
        caller = self.position, self.scope
        self.position = self.definitions[name]
        self.scope = self.top_level.new_child(self.read_parameters(positional, named))
        while not self.accept("return"):
            if not self.accept(";"):
                self.read_assignment()
        result = self.read_expressions()
        self.position, self.scope = caller
        return result

    def read_parameters(self, positional: list[Value], named: dict[str, Value]) -> dict[str, Value]:
        """parameters = "(" {("*" | name [":" type] ["=" expression]) [","]} ")" """
        values: dict[str, Value] = {}
        self.take()
        while not self.accept(")"):
            if not self.accept("*"):
                name = self.take()
                dtype = self.take() if self.accept(":") else None
                default = self.read_expression(0) if self.accept("=") else None
                is_positional = len(values) < len(positional)
                value: Value = (
                    positional[len(values)] if is_positional else named.get(name, default)
                )
                values[name] = Node(f"{_graph.CHECKED}{dtype}({{}})", (value,)) if dtype else value
            self.accept(",")
        self.take()
        return values


def _choose(then: Node, condition: Node, otherwise: Node) -> Node:
    return Node(
        "{} if {} else {}", (then, condition, otherwise), then.is_weak and otherwise.is_weak
    )


def _call_library(name: str, positional: list[Value], named: dict[str, Value]) -> Node:
    if name in dtype_names:
        return _graph.call(name, *positional)
    bound = signature_of(name).bind(*positional, **named)
    bound.apply_defaults()
    operands = [x if isinstance(x, Node) else _graph.constant(x) for x in bound.args]
    if not library()[name].reduces:
        return _graph.call(name, *operands)
    axis, keepdims = bound.kwargs.get("axis", -1), bound.kwargs.get("keepdims", True)
    return _graph.reduce(Reduction(name, _literal(axis), bool(_literal(keepdims))), *operands)


def _literal(value: Value) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_literal, value))
    return int(_graph.run(value, {})) if isinstance(value, Node) else value
