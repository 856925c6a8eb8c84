"""Decides how each node of a traced graph is computed, and groups ours into kernels.

    a size      is an expression in the call's symbols, and no step
    a view      is no step either. Memory is read through strides, and a kernel follows the view of
                a value of its own
    inlined     is a constant, a widening cast or a mask that follows from much smaller tensors.
                Each kernel that needs it computes it again
    fused       is a member of one kernel
    the rest    are calls of ATen

Every output and reduction of a kernel has one *domain*, the shape that it loops over. A value that
follows from a reduction, such as a norm's scale, has the domain of what was reduced. A kernel
either reduces or moves elements, since a program that does both needs large temporaries.
"""

import functools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from .._partition import MAX_OPERANDS, REDUCTION_OPERANDS, Group, partition
from ._along_axes import only_changes_units
from ._kernels import Lowering, rule_of
from ._tensors import (
    FxNode,
    Layout,
    example_of,
    expression_of,
    hint_of,
    is_dense,
    layout_of,
    symbols_in,
    why_unreadable,
)
from ._terms import FLOATS, Kind, Shape, UnsupportedError, require

aten = torch.ops.aten

MAX_TENSORS = 32
"""So many tensors' strides fit in a GPU kernel's parameters."""

_CASTS = (aten._to_copy.default, torch.ops.prims.convert_element_type.default)
_REORDERINGS = (aten.t.default, aten.transpose.int, aten.permute.default)
_PARTS = (aten.slice.Tensor, aten.select.int)
_MASK_TENSORS, _MASK_GROWTH = 8, 16
"""An inlined mask reads tensors at most so often, and is so many times larger than each."""


class Plan:
    def __init__(self, graph: Any) -> None:
        self.nodes = list(graph.nodes)
        self.symbols: dict[Any, tuple[FxNode, str]] = {}
        """For each, an argument and how to read the symbol from it."""
        self.hints: dict[Any, int] = {}
        for size, argument, place in _sizes_of_arguments(self.nodes):
            if getattr(symbol := expression_of(size), "is_Symbol", False):
                self.symbols.setdefault(symbol, (argument, place))
                self.hints[symbol] = hint_of(size)
        self.layout = functools.cache(lambda node: layout_of(example_of(node)))
        self.sizes: set[FxNode] = set()
        self.kinds: dict[FxNode, Kind] = {}
        self.reads: dict[FxNode, list[FxNode]] = {}
        self.reasons: dict[FxNode, str] = {}
        """Why each of ATen's operators is not ours."""
        for node in self.nodes:
            self._classify(node)
        self._barriers = {node for node in self.nodes if _is_barrier(node)}
        self._masks: set[FxNode] = set()
        self._costs: dict[FxNode, int] = {}
        """For a view, or a node that may be inlined: how many reads of tensors it stands for."""
        for node in self.kinds:
            if self._is_mask(node):
                self._masks.add(node)
            if self.is_view(node) or self._is_cheap(node):
                self._costs[node] = self._cost_of(self.reads[node]) or 1
        self.inlined = self._find_inlined()
        self.fused = {x for x in self.kinds if not self.is_view(x) and x not in self.inlined}
        self._edges = {
            node: [edge for x in self.reads[node] for edge in self._edges_to(x, False)]
            for node in self.nodes
            if node not in self.sizes and not self.is_view(node) and node not in self.inlined
        }
        self._domains: dict[FxNode, Shape] = {}
        for node in self.nodes:
            if node in self.fused:
                self._domains[node] = self._find_domain(node)
        self.groups = partition(
            {node: [x for x, _ in edges] for node, edges in self._edges.items()},
            wanted=(),
            fusible=self.fused,
            accepts=self._accepts,
            barriers=self._barriers,
            is_worth_sharing=self._is_worth_sharing,
        )

    def is_view(self, node: FxNode) -> bool:
        return self.kinds.get(node) == "view"

    def base_of(self, node: FxNode) -> FxNode:
        while self.is_view(node):
            node = node.args[0]
        return node

    def computed_by(self, group: Group[FxNode]) -> list[FxNode]:
        """Its members, and the views and inlined nodes between them, operands first."""
        members = set(group.members)
        found: dict[FxNode, None] = {}

        def visit(node: FxNode) -> None:
            base = self.base_of(node)
            if node not in found and (base in members or base in self.inlined):
                for source in self.reads[node]:
                    visit(source)
                found[node] = None

        for member in group.members:
            visit(member)
        return list(found)

    def may_work_in_place(self, group: Group[FxNode]) -> bool:
        """Whether its kernel can write over an input of an output's size without another pass."""
        computed = self.computed_by(group)
        if any(self.kinds[x] == "move" or x.target in (*_REORDERINGS, *_PARTS) for x in computed):
            return False
        first, *others = group.outputs
        if any(self.kinds[x] == "reduction" for x in computed):
            return not others and self._domains[first] == self.layout(first).shape
        return True

    # ---- One node ----

    def _classify(self, node: FxNode) -> None:
        example = example_of(node)
        self.reads[node] = [x for x in node.all_input_nodes if x not in self.sizes]
        if isinstance(example, torch.SymInt) and self._knows([expression_of(example)]):
            self.sizes.add(node)
        if node.op != "call_function" or node in self.sizes:
            return
        try:
            self._claim(node)
        except (UnsupportedError, ArithmeticError, TypeError, ValueError) as error:
            if node.target is not operator.getitem and not isinstance(example, _NUMBERS):
                self.reasons[node] = str(error)

    def _claim(self, node: FxNode) -> None:
        """Tries the node's rule, which also shows what it reads."""
        rule = rule_of(node)
        if rule is None:
            raise UnsupportedError("no rule")
        layout = self._checked_layout(node)
        require(rule.kind == "view" or is_dense(example_of(node)), "a result that is not dense")
        trial = Lowering(self.layout)
        trial.compute(node)
        reads = [x for x in trial.inputs_of([node]) if x in self.reads and x not in self.sizes]
        is_copy = node.target in (*_CASTS, aten.copy.default)
        for source in reads:
            if isinstance(example_of(source), torch.Tensor):
                own = self._checked_layout(source)
                is_host_scalar = own.device.type == "cpu" and not own.shape and not is_copy
                require(own.device == layout.device or is_host_scalar, "another device")
        require(len(reads) <= MAX_TENSORS, "too many tensors")
        self.kinds[node], self.reads[node] = rule.kind, reads

    def _checked_layout(self, node: FxNode) -> Layout:
        if reason := why_unreadable(example_of(node)):
            raise UnsupportedError(reason)
        layout = self.layout(node)
        require(self._knows([*layout.shape, *layout.strides]), "a size that no argument gives")
        if self.is_view(node) or getattr(rule_of(node), "kind", None) == "view":
            start = layout.offset - self.layout(self.base_of(node.args[0])).offset
            require(self._knows([start]), "an offset that no argument gives")
        return layout

    def _knows(self, sizes: list[Any]) -> bool:
        return symbols_in(sizes) <= self.symbols.keys()

    def _find_inlined(self) -> set[FxNode]:
        """Only kernels may read such a node, and before anything is overwritten. Unless it is a
        constant, they must be on its device."""
        inlined = set()
        last_read: dict[FxNode, float] = {}
        next_barrier = math.inf
        for index, node in reversed(list(enumerate(self.nodes))):
            if self._is_cheap(node) and last_read.get(node, 0) < next_barrier:
                inlined.add(node)
            has_room = node in self.kinds and self._cost_of(self.reads[node]) <= MAX_TENSORS
            read_at = index if has_room else math.inf
            if self.is_view(node) or node in inlined:
                read_at = last_read.get(node, 0)
            for source in self.reads[node] if node not in self.sizes else ():
                is_near = _device_of(source) == _device_of(node) or not self.reads[source]
                last_read[source] = max(last_read.get(source, 0), read_at if is_near else math.inf)
            if node in self._barriers:
                next_barrier = index
        return inlined

    def _cost_of(self, sources: Iterable[FxNode]) -> int:
        return sum(self._costs.get(x, 1) for x in sources)

    def _is_mask(self, node: FxNode) -> bool:
        """A choice by such a mask counts too, as does a cast of that: a one-hot gradient is one."""
        layout = self.layout(node)
        if layout.dtype == torch.bool or node.target is aten.where.self:
            is_simple = self.kinds[node] == "map" and node.target.namespace == "aten"
        else:
            is_simple = node.target in _CASTS and node.args[0] in self._masks
        tensors = [x for x in self.reads[node] if x not in self._masks]
        are_small = all(_count_of(x) * _MASK_GROWTH <= _count_of(node) for x in tensors)
        return is_simple and are_small and self._cost_of(self.reads[node]) <= _MASK_TENSORS

    def _is_cheap(self, node: FxNode) -> bool:
        if node not in self.kinds:
            return False
        if node in self._masks:
            return True
        if node.target in _CASTS:
            source, own = self.layout(node.args[0]).dtype, self.layout(node).dtype
            return bool(own in FLOATS and own.itemsize > source.itemsize)
        return not any(isinstance(example_of(x), torch.Tensor) for x in self.reads[node])

    # ---- Groups ----

    def _edges_to(self, node: FxNode, is_moved: bool) -> Iterator[tuple[FxNode, bool]]:
        """The steps that give this value, and whether a view moves their elements on the way."""
        if not self.is_view(node) and node not in self.inlined:
            yield node, is_moved
            return
        if self.is_view(node) and node.target is not aten.expand.default:
            before, after = self.layout(node.args[0]).shape, self.layout(node).shape
            is_moved |= node.target in _REORDERINGS or not only_changes_units(before, after)
        for source in self.reads[node]:
            yield from self._edges_to(source, is_moved)

    def _find_domain(self, node: FxNode) -> Shape:
        if self.kinds[node] == "reduction":
            return self.layout(node.args[0]).shape
        shape = self.layout(node).shape
        for source, is_moved in self._edges[node] if self.kinds[node] == "map" else ():
            if source in self.fused and not is_moved:
                own = self.layout(source).shape
                if self._domains[source] != own and only_changes_units(own, shape):
                    return self._domains[source]
        return shape

    def _is_worth_sharing(self, source: FxNode, reader: Group[FxNode]) -> bool:
        if why_unreadable(example_of(source)) or not reader.outputs:
            return False
        domain = self._domains[reader.outputs[0]]
        return source in self.fused or math.prod(self.layout(source).shape) == math.prod(domain)

    def _accepts(self, group: Group[FxNode]) -> bool:
        members = set(group.members)
        reductions = [x for x in group.members if self.kinds[x] == "reduction"]
        if len({self._domains[x] for x in (*group.outputs, *reductions)}) > 1:
            return False
        if len({self.layout(x).device for x in group.members}) > 1:
            return False
        if reductions and any(
            self.kinds[node] == "move"
            or any(moved and x in members for x, moved in self._edges[node])
            for node in group.members
        ):
            return False
        read = {x for node in group.members for x in self.reads[node]} - members
        tensors = self._cost_of(read) + len(group.outputs)
        return (
            tensors <= MAX_TENSORS
            and 2 * tensors + REDUCTION_OPERANDS * len(reductions) <= MAX_OPERANDS
        )


_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


def _sizes_of_arguments(nodes: list[FxNode]) -> Iterator[tuple[Any, FxNode, str]]:
    """Not their strides: that of an axis of length 1 may be anything."""
    for node in nodes:
        example: Any = example_of(node) if node.op == "placeholder" else None
        places = {"": example} if isinstance(example, torch.SymInt) else {}
        if not why_unreadable(example):
            places |= {f".size({i})": n for i, n in enumerate(example.shape)}
        yield from ((size, node, place) for place, size in places.items())


def _count_of(node: FxNode) -> int:
    """Of its elements, in the call that was traced."""
    return math.prod(map(hint_of, getattr(example_of(node), "shape", ())))


def _device_of(node: FxNode) -> Any:
    return getattr(example_of(node), "device", None)


def _is_barrier(node: FxNode) -> bool:
    """Whether it may write to a tensor, or change the stream or some other state."""
    if node.op != "call_function" or isinstance(example_of(node), _NUMBERS):
        return False
    if isinstance(node.target, torch._ops.OpOverload):
        schema = node.target._schema
        return bool(schema.is_mutable or (node.target.namespace != "aten" and not schema.returns))
    return node.target is not operator.getitem
