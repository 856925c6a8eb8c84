"""A program as a graph of operations, and its way back to text.

Tracing builds one. So does reading a kernel's text, for arrays whose labels or chunks make its
structure matter. The graph has no types or values: the library still decides what it means.
"""

import functools
import itertools
import keyword
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ._core import dtype_names
from ._programs import cached_kernel

T = TypeVar("T")

CHECKED = "checked_"
"""With a type's name, a function that gives its argument, as a parameter of that type takes it."""

_ROW_FUNCTIONS = ("softmax", "log_softmax", "layer_norm", "rms_norm")


class Reduction(NamedTuple):
    function: str
    axis: int | tuple[int, ...] | None
    keepdims: bool

    @property
    def keeps_shape(self) -> bool:
        return self.function in _ROW_FUNCTIONS

    def axes(self, rank: int) -> set[int]:
        """Counted from the end, as broadcasting does: the last is -1."""
        if self.axis is None or rank == 0:
            return set(range(-rank, 0))
        axes = self.axis if isinstance(self.axis, tuple) else (self.axis,)
        if not all(-rank <= axis < rank for axis in axes):
            raise ValueError(f"{self.function}: axis {self.axis} is out of range for rank {rank}")
        return {axis % rank - rank for axis in axes}


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    template: str
    """Its text, with {} for each operand. An input's is the name that it would like."""
    operands: tuple["Node", ...] = ()
    is_weak: bool = False
    reduction: Reduction | None = None


def operation(template: str, *operands: Node) -> Node:
    return Node(template, operands, all(operand.is_weak for operand in operands))


def call(function: str, *operands: Node) -> Node:
    """An element-wise function or a cast."""
    deciding = operands[1:] if function == "where" else operands
    is_weak = function not in dtype_names and all(operand.is_weak for operand in deciding)
    return Node(f"{function}({', '.join(['{}'] * len(operands))})", operands, is_weak)


def reduce(reduction: Reduction, *operands: Node) -> Node:
    arguments = ["{}"] * len(operands)
    if len(operands) == 1:  # The norms have no axis.
        arguments.append(f"axis={reduction.axis}")
    if not reduction.keeps_shape:
        arguments.append(f"keepdims={reduction.keepdims}")
    return Node(f"{reduction.function}({', '.join(arguments)})", operands, False, reduction)


def constant(value: Any) -> Node:
    """Exactly that number. A Python one is weak, and a NumPy one keeps its type."""
    if isinstance(value, np.generic):
        return call(value.dtype.name, constant(value.item()))
    if isinstance(value, complex):
        return operation(f"complex({value.real!r}, {value.imag!r})")
    return operation(repr(value))


def strong(node: Node) -> Node:
    """With the type that it would have as an output."""
    if not node.is_weak:
        return node
    return call("where", constant(True), node, constant(np.False_))


def in_order(outputs: Iterable[Node], known: Container[Node]) -> list[Node]:
    """What the outputs are computed from, operands first. It goes no further than known nodes."""
    done: dict[Node, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        node = pending[-1]
        missing = [] if node in known else [x for x in node.operands if x not in done]
        if missing:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)


def sources_of(outputs: Iterable[Node], known: Container[Node]) -> list[Node]:
    return [node for node in in_order(outputs, known) if node in known]


def write_program(outputs: Sequence[Node], inputs: Sequence[Node]) -> str:
    """A statement for each node, so that the text is no larger than the graph."""
    names = _name_inputs(inputs)
    lines = [f"def main({', '.join(names.values())}):"]
    checks = set()
    for node in in_order(outputs, set(inputs)):
        if node not in names:
            names[node] = f"_{len(names)}"
            text = node.template.format(*[names[operand] for operand in node.operands])
            lines.append(f"    {names[node]} = {text}")
            if text.startswith(CHECKED):
                checks.add(text.removeprefix(CHECKED).partition("(")[0])
    lines.append(f"    return {', '.join(names[output] for output in outputs)}")
    definitions = [f"def {CHECKED}{dtype}(x: {dtype}): return x" for dtype in sorted(checks)]
    return "\n".join(definitions + lines)


def _name_inputs(inputs: Sequence[Node]) -> dict[Node, str]:
    """Messages use these names, so an input keeps its own if that is safe as text."""
    names: dict[Node, str] = {}
    for index, node in enumerate(inputs):
        is_usable = _is_plain_name(node.template) and node.template not in names.values()
        names[node] = node.template if is_usable else f"_input{index}"
    return names


def _is_plain_name(name: str) -> bool:
    is_reserved = keyword.iskeyword(name) or name in ("pi", "inf", "nan") or name.startswith("_")
    return name.isascii() and name.isidentifier() and not is_reserved


def run(node: Node, values: Mapping[Node, object]) -> Any:
    """Computes a node from those with values. On small examples, that gives its type and rank."""
    sources = sources_of([node], values)
    kernel = cached_kernel(write_program([node], sources), "strict", "cpu")
    return kernel(*[values[source] for source in sources])


def follow_axes(
    outputs: Iterable[Node],
    known: Mapping[Node, tuple[T, ...]],
    join: Callable[[T, T], T],
    shorten: Callable[[T], T],
) -> dict[Node, tuple[T, ...]]:
    """Something about each axis of each node, such as its length or its label.

    `join` is for two axes that broadcast together, and `shorten` for one that keepdims leaves.
    """
    axes = dict(known)
    for node in in_order(outputs, known):
        if node in known:
            continue
        own = broadcast([axes[operand] for operand in node.operands], join)
        if node.reduction and not node.reduction.keeps_shape:
            reduced = node.reduction.axes(len(own))
            own = tuple(
                shorten(axis) if index in reduced else axis
                for index, axis in enumerate(own, -len(own))
                if node.reduction.keepdims or index not in reduced
            )
        axes[node] = own
    return axes


def broadcast(operands: Iterable[tuple[T, ...]], join: Callable[[T, T], T]) -> tuple[T, ...]:
    columns = itertools.zip_longest(*map(reversed, operands))
    joined = [functools.reduce(join, [x for x in column if x is not None]) for column in columns]
    return tuple(reversed(joined))


def follow_shapes(
    outputs: Iterable[Node], values: Mapping[Node, Any]
) -> dict[Node, tuple[int, ...]]:
    shapes = {node: tuple(np.shape(value)) for node, value in values.items()}
    return follow_axes(outputs, shapes, _join_lengths, lambda _: 1)


def _join_lengths(a: int, b: int) -> int:
    if a != b and 1 not in (a, b):
        raise ValueError(f"axes of lengths {a} and {b} do not broadcast")
    return b if a == 1 else a
