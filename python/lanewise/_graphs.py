"""Helpers for the library's graphs: what a node is computed from, and what becomes of each axis.

Nothing here knows a reduction by name. The library expands each into element-wise calls, folds,
scans, counts and positions, and only the last four touch axes. A *move* is a view, a join or a
look-up: a node of the kind "arrangement".
"""

import functools
import itertools
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ._core import Graph, Kernel, Node
from ._functions import library, signature_of
from ._programs import Device, Mode, compile_graph

T = TypeVar("T")

ALONG_AXES = ("reduction", "fold", "scan", "count", "position")
SHAPED_BY_MODELS = ("sum_to", "reshape_like", "zeros_like")
"""The moves whose result has its last operand's shape. Gradients are full of them."""


def call(function: str, *operands: object, **named: object) -> Node:
    """`Graph.call`, in the graph of the operands that are nodes."""
    node = next(x for x in operands if type(x) is Node)
    return node.graph.call(function, *operands, **named)


def parts_of(program: Node) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """Its inputs and its outputs."""
    inputs, outputs = program.operands
    return inputs.operands, outputs.operands


def in_order(outputs: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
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
    """The known nodes that the outputs are computed from, nearest first."""
    found = list(dict.fromkeys(outputs))
    seen = set(found)
    for node in found:
        for operand in () if node in known else node.operands:
            if operand not in seen:
                seen.add(operand)
                found.append(operand)
    return [node for node in found if node in known]


def compile_part(
    outputs: Sequence[Node], known: Container[Node], mode: Mode = "strict", device: Device = "cpu"
) -> tuple[Kernel, list[Node]]:
    """A kernel that computes the outputs, and the known nodes that are its inputs."""
    sources = sources_of(outputs, known)
    return compile_graph(outputs[0].graph.program(sources, outputs), mode, device), sources


def blank_array(dtype: Any, shape: Sequence[int]) -> Any:
    """Zeros that take no memory, for a kernel that is to infer its outputs' types and shapes."""
    return np.ndarray(shape, dtype, bytes(dtype.itemsize), 0, (0,) * len(shape))


class Outline(NamedTuple):
    """A kernel's graph, expanded for no types in particular."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    sources: list[list[int]]
    """For each output, the inputs that it is computed from."""
    along_axes: list[Node]
    """Its folds, scans, counts, positions and moves. With none, it works element by element."""
    moves: list[Node]
    """Those of them that move elements."""


@functools.lru_cache(maxsize=64)
def outline_of(kernel: Kernel) -> Outline:
    graph = Graph()
    inputs, outputs = parts_of(graph.expand(graph.read(kernel)))
    numbers = {node: number for number, node in enumerate(inputs)}
    sources = [sorted(numbers[x] for x in sources_of([y], numbers)) for y in outputs]
    along_axes = [x for x in in_order(outputs) if x.kind in (*ALONG_AXES, "arrangement")]
    # A reduction that is left whole moves elements too.
    moves = [x for x in along_axes if x.kind in ("arrangement", "reduction")]
    return Outline(inputs, outputs, sources, along_axes, moves)


def is_element_wise(kernel: Kernel) -> bool:
    return not outline_of(kernel).along_axes


def settings_of(reduction: Node) -> dict[str, Node]:
    """The operands that go by name, such as its axis."""
    parameters = signature_of(reduction.name).parameters.values()
    pairs = zip(parameters, reduction.operands, strict=True)
    return {own.name: node for own, node in pairs if own.kind == own.KEYWORD_ONLY}


def with_operands(node: Node, operands: Sequence[Node]) -> Node:
    """The same call, of other operands."""
    if tuple(operands) == node.operands:
        return node
    if node.kind == "tuple":
        return node.graph.constant(tuple(operands))
    if node.kind == "declared":  # A reduction's result has its type already.
        return operands[0]
    if node.symbol or node.name not in library():
        return node.graph.call(node.symbol or node.name, *operands)
    names = signature_of(node.name).parameters
    return node.graph.call(node.name, **dict(zip(names, operands, strict=True)))


def new_input(graph: Graph, name: str, others: Iterable[Node]) -> Node:
    """With a number after its name, if one of the others has that."""
    taken = {node.name for node in others}
    own, number = name, 1
    while own in taken:
        own = f"{name}_{(number := number + 1)}"
    return graph.input(own)


def as_tuple(results: Any) -> tuple[Any, ...]:
    """A kernel's results, however many."""
    return results if isinstance(results, tuple) else (results,)


@functools.lru_cache(maxsize=64)
def copying_kernel(count: int, mode: Mode, device: Device) -> Kernel:
    graph = Graph()
    inputs = [graph.input(f"result{i}") for i in range(count)]
    return Kernel(graph.program(inputs, inputs), mode=mode, device=device)


# ---- Axes ----


def function_of(step: Node) -> str:
    """The reduction that it is part of."""
    return step.name.partition(".")[0]


def axes_of(step: Node, rank: int) -> set[int]:
    """Those of a fold, scan, count or position. They count from the end, as broadcasting does."""
    axis = step.operands[1].value
    if axis is None or rank == 0:
        return set(range(-rank, 0))
    axes = axis if isinstance(axis, tuple) else (axis,)
    if not all(-rank <= own < rank for own in axes):
        raise ValueError(f"{function_of(step)}: axis {axis} is out of range for rank {rank}")
    return {own % rank - rank for own in axes}


def drops_axes(step: Node) -> bool:
    return step.kind == "fold" and not step.operands[2].value


def flattens(step: Node, rank: int) -> bool:
    return step.kind == "scan" and (rank == 0 or (rank > 1 and step.operands[1].value is None))


def follow_axes(
    outputs: Iterable[Node],
    known: Mapping[Node, tuple[T, ...]],
    join: Callable[[T, T], T],
    shorten: Callable[[T], T],
    flatten: Callable[[tuple[T, ...]], T] | None = None,
) -> dict[Node, tuple[T, ...]]:
    """Something about each axis of each node of an expanded graph, such as its length or its label.

    `join` is for two axes that broadcast together, and `shorten` for one that keepdims leaves.
    Without `flatten`, a scan that makes one axis of several is refused.
    """
    axes = dict(known)
    for node in in_order(outputs, known):
        if node in known:
            continue
        shaping = node.operands[1:] if node.name == "reshape_like" else node.operands
        operands = [axes[x] for x in shaping]
        own = () if node.kind == "count" else broadcast(operands, join)
        if (node.kind, node.name) == ("arrangement", "sum_to"):
            model = enumerate(operands[1], -len(operands[1]))
            own = tuple(axis if axis == shorten(axis) else own[index] for index, axis in model)
        elif node.kind == "fold":
            folded = axes_of(node, len(own))
            own = tuple(
                shorten(axis) if index in folded else axis
                for index, axis in enumerate(own, -len(own))
                if index not in folded or not drops_axes(node)
            )
        elif flattens(node, len(own)):
            if not flatten:
                raise ValueError(
                    f"{function_of(node)} would flatten labelled axes; give it an axis"
                )
            own = (flatten(own),)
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
    return follow_axes(outputs, shapes, _join_lengths, lambda _: 1, math.prod)


def _join_lengths(a: int, b: int) -> int:
    if a != b and 1 not in (a, b):
        raise ValueError(f"axes of lengths {a} and {b} do not broadcast")
    return b if a == 1 else a
