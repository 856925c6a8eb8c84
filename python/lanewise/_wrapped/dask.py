"""Dask arrays. A program becomes passes, each of which is one fused call for each chunk.

The library expands each reduction into element-wise calls, folds, scans, counts and positions. A
fold stays within a pass if every chunk has its axes whole. Any other is taken out: each chunk is
folded, and then those results are, a few at a time. A scan that is taken out goes through the
chunks in turn, and starts each from the last prefix of the one before.

A program that moves elements has such folds and scans taken out too, and halos.py runs the rest.
"""

import functools
import itertools
import math
import operator
from collections.abc import Container, Iterable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import is_dask_collection, tokenize
from dask.highlevelgraph import HighLevelGraph

from .. import _graphs
from .._arrays import convert
from .._core import Graph, Kernel, Node
from .._programs import compile_graph
from . import halos, is_instance, masked

Chunks = tuple[int, ...]

_RESULTS_PER_TASK = 8
_ACCUMULATING = ("fold", "scan")


def call(kernel: Kernel, inputs: list[Any], outs: list[Any]) -> list[Any]:
    if any(out is not None for out in outs):
        raise TypeError("a lazy result has no out; write it with dask.array.store")
    inputs = list(map(_admit, kernel.inputs, inputs))
    examples = list(map(_example, inputs))
    outline = _graphs.outline_of(kernel)
    if outline.along_axes and (lazy := [i for i, x in enumerate(examples) if np.ma.isMA(x)]):
        return _call_with_masks(kernel, inputs, lazy)
    # Bad types and shapes are refused now, by the kernel, and not later in a task.
    if not (moves := outline.moves):
        kernel(*examples)
    elif any(is_instance(x, "cupy", "ndarray") for x in examples):
        raise TypeError(
            f"{moves[0].name} moves elements, so its chunks must be NumPy's, not CuPy's"
        )
    else:
        kernel._infer(*map(halos.blank, inputs))
    graph = Graph()
    program = graph.expand(graph.read(kernel), map(_type_of, examples), kernel.mode, kernel.device)
    parameters, outputs = _graphs.parts_of(program)
    plan = _Plan(kernel, dict(zip(parameters, inputs, strict=True)))
    return plan.compute_with_halos(outputs) if moves else plan.compute(outputs)


def _call_with_masks(kernel: Kernel, inputs: list[Any], lazy: list[int]) -> list[Any]:
    """The masks are further inputs and outputs, and any element may turn out to be masked."""
    masks = masked.Masks(kernel, list(map(halos.blank, inputs)), masked.NUMPY, lazy)
    given = dict(zip(masks.values, inputs, strict=False))
    found = {
        i: _graphs.call("broadcast_like", masks.node_for(masks.of[x]), masks.new[x])
        for i, x in enumerate(masks.outputs)
        if masks.of[x]
    }
    program = masks.graph.program(masks.values, [*masks.results, *found.values()])
    data = [da.ma.getdata(x) if i in lazy else x for i, x in enumerate(inputs)]
    for union in masks.unions:
        data.append(functools.reduce(operator.or_, [da.ma.getmaskarray(given[x]) for x in union]))
    results = call(compile_graph(program, kernel.mode, kernel.device), data, [])
    count = len(masks.outputs)
    for index, mask in zip(found, results[count:], strict=True):
        results[index] = da.ma.masked_array(results[index], mask)
    return results[:count]


def _admit(name: str, value: Any) -> Any:
    if isinstance(value, int | float | complex | np.generic):
        return value
    if not is_dask_collection(value):
        return (
            value
            if np.ma.isMA(value) or is_instance(value, "cupy", "ndarray")
            else convert(value, name)
        )
    if not isinstance(value, da.Array):
        is_frame = hasattr(type(value), "map_partitions")
        advice = "pass the kernel to its .map_partitions()" if is_frame else "make it a Dask array"
        raise TypeError(f"{name!r} is a Dask {type(value).__name__}; {advice}")
    if math.isnan(value.size):
        raise ValueError(f"{name!r} has chunks of unknown size; call its .compute_chunk_sizes()")
    # max has no answer for an empty chunk.
    if value.size == 0:
        return _rechunk(value, [(length,) for length in value.shape])
    return _rechunk(value, [tuple(filter(None, own)) for own in value.chunks])


def _is_array(value: object) -> bool:
    return not isinstance(value, int | float | complex | np.generic)


def _example(value: Any) -> Any:
    """Of the same kind, type and rank, with at most one element."""
    if not _is_array(value):
        return value
    return np.zeros_like(meta_from_array(value), shape=[min(n, 1) for n in value.shape])


def _type_of(example: Any) -> tuple[str, bool]:
    is_weak = not hasattr(example, "dtype")
    return (np.asarray(example) if is_weak else example).dtype.name, is_weak


def _rechunk(array: Any, chunks: Iterable[Any]) -> Any:
    if array.size == 0:  # Dask leaves the chunks of some empty arrays as they are.
        array = np.zeros_like(meta_from_array(array), shape=array.shape)
    if isinstance(array, da.Array):
        return array.rechunk(tuple(chunks), method="tasks")
    return da.from_array(array, tuple(chunks))


def _common_chunks(values: Iterable[Any]) -> dict[int, Chunks | None]:
    """For each axis from the end, chunks that end wherever any do; None if lengths differ."""
    cuts: dict[int, list[Chunks]] = {}
    for array in filter(_is_array, values):
        chunks = array.chunks if isinstance(array, da.Array) else [(n,) for n in array.shape]
        for axis, own in enumerate(chunks, -array.ndim):
            cuts.setdefault(axis, []).extend([own] * (own != (1,)))
    return {axis: _refine(own) for axis, own in cuts.items()}


def _refine(cuts: list[Chunks]) -> Chunks | None:
    if len(set(map(sum, cuts))) > 1:
        return None
    ends = sorted({end for chunks in cuts for end in itertools.accumulate(chunks)}) or [1]
    return tuple(map(operator.sub, ends, [0, *ends]))


class _Plan:
    def __init__(self, kernel: Kernel, inputs: dict[Node, Any]) -> None:
        self.kernel = kernel
        self.values = inputs
        """The inputs, and each node that has been given a value of its own."""
        self.index_type = np.int32 if kernel.device.startswith("webgpu") else np.int64

    def compute(self, outputs: Sequence[Node]) -> list[Any]:
        """Outputs of one shape share a pass."""
        shapes = _graphs.follow_shapes(outputs, self.values)
        for count in (node for node in shapes if node.kind == "count"):
            shape = shapes[count.operands[0]]
            lengths = [shape[axis] for axis in _graphs.axes_of(count, len(shape))]
            self.values[count] = self.index_type(math.prod(lengths))
        results: dict[Node, Any] = {}
        for shape in dict.fromkeys(shapes[output] for output in outputs):
            group = [output for output in outputs if shapes[output] == shape]
            while step := self.find_misfit(group):
                self.values[step] = self.take_out(step)
            done = [x for x in group if x.kind in _ACCUMULATING and x in self.values]
            results |= {x: self.values[x] for x in done}
            if rest := [output for output in group if output not in results]:
                results.update(zip(rest, self.add_pass(rest), strict=True))
        return [results[output] for output in outputs]

    def compute_with_halos(self, outputs: Sequence[Node]) -> list[Any]:
        plans: dict[Node, _Plan] = {}
        for step in [x for x in _graphs.in_order(outputs, self.values) if x.kind in _ACCUMULATING]:
            operand = step.operands[0]
            if operand not in plans:
                nodes = operand.operands if operand.kind == "tuple" else (operand,)
                values = dict(zip(nodes, self.add_halo_pass(nodes), strict=True))
                plans[operand] = _Plan(self.kernel, values)
            plan = plans[operand]
            if plan.is_split(step, plan.chunks_under([step])):
                self.values[step] = plan.take_out(step)
        return self.add_halo_pass(outputs)

    def add_halo_pass(self, outputs: Sequence[Node]) -> list[Any]:
        results = {x: self.values[x] for x in outputs if isinstance(self.values.get(x), da.Array)}
        if rest := [x for x in outputs if x not in results]:
            kernel, sources = self.compile(rest, self.values)
            arrays = halos.compute(kernel, [self.values[source] for source in sources])
            results.update(zip(rest, arrays, strict=True))
        return [results[output] for output in outputs]

    def compile(self, outputs: list[Node], known: Container[Node]) -> tuple[Kernel, list[Node]]:
        return _graphs.compile_part(outputs, known, self.kernel.mode, self.kernel.device)

    def chunks_under(self, nodes: Iterable[Node]) -> dict[int, Chunks | None]:
        return _common_chunks(self.values[x] for x in _graphs.sources_of(nodes, self.values))

    def shape_of(self, node: Node) -> tuple[int, ...]:
        return _graphs.follow_shapes([node], self.values)[node]

    def axes_of(self, step: Node) -> list[int]:
        return sorted(_graphs.axes_of(step, len(self.shape_of(step.operands[0]))))

    def is_split(self, step: Node, chunks: dict[int, Chunks | None]) -> bool:
        return any(len(chunks[axis] or ()) != 1 for axis in self.axes_of(step))

    def changes_rank(self, step: Node) -> bool:
        rank = len(self.shape_of(step.operands[0]))
        return _graphs.drops_axes(step) or _graphs.flattens(step, rank)

    def find_misfit(self, outputs: list[Node]) -> Node | None:
        """The first fold, scan or position that cannot be part of their pass."""
        chunks = self.chunks_under(outputs)
        for node in _graphs.in_order(outputs, self.values):
            is_step = node.kind in _graphs.ALONG_AXES and node not in self.values
            if is_step and (self.changes_rank(node) or self.is_split(node, chunks)):
                return node
        return None

    def take_out(self, step: Node) -> Any:
        return {"fold": self.fold, "scan": self.scan, "position": self.number}[step.kind](step)

    def number(self, position: Node) -> Any:
        """Each element's index along the whole axes, in C order, in the chunks of its array."""
        shape, chunks = self.shape_of(position), self.chunks_under([position])
        index: Any = 0
        for axis in self.axes_of(position):
            numbers = da.arange(shape[axis], chunks=(chunks[axis],), dtype=self.index_type)
            index = index * shape[axis] + numbers[(..., *[None] * (-axis - 1))]
        return da.broadcast_to(index, shape, tuple(chunks[axis] for axis in range(-len(shape), 0)))

    def scan(self, step: Node) -> Any:
        operand, _, *rest = step.operands
        (elements,) = self.add_pass([operand])
        if self.changes_rank(step):
            elements, axis = elements.reshape(-1), 0
        else:
            axis = self.axes_of(step)[0] % elements.ndim
        kernel, _ = self.compile([step.graph.call(step.name, operand, axis, *rest)], [operand])
        return _scan_blocks(kernel, elements, axis)

    def fold(self, step: Node) -> Any:
        operand, _, _, wanted, *rest = step.operands
        operands = operand.operands if operand.kind == "tuple" else (operand,)

        def along(axes: Sequence[int], arrays: Sequence[Node]) -> list[Node]:
            """Each of the fold's accumulators."""
            first = tuple(arrays) if len(arrays) > 1 else arrays[0]
            numbers = range(len(arrays))
            return [step.graph.call(step.name, first, tuple(axes), True, i, *rest) for i in numbers]

        axes = self.axes_of(step)
        kept = along(axes, operands)
        if kept[0] not in self.values:
            results = self.add_pass(kept, axes)
            for axis in reversed(axes):
                while results[0].numblocks[axis] > 1:
                    chunks = list(results[0].chunks)
                    chunks[axis] = _RESULTS_PER_TASK
                    partials = {x: _rechunk(y, chunks) for x, y in zip(kept, results, strict=True)}
                    results = _Plan(self.kernel, partials).add_pass(along([axis], kept), [axis])
            self.values.update(zip(kept, results, strict=True))
        result = self.values[kept[wanted.value]]
        return result.squeeze(tuple(axes)) if _graphs.drops_axes(step) else result

    def add_pass(self, outputs: list[Node], split_axes: Iterable[int] = ()) -> list[Any]:
        """Along `split_axes`, each chunk gives one element of its own."""
        kernel, sources = self.compile(outputs, self.values)
        common = self.chunks_under(outputs)
        operands = [_conform(self.values[source], common) for source in sources]
        shape = self.shape_of(outputs[0])
        chunks = [(1,) if n == 1 else common[axis] for axis, n in enumerate(shape, -len(shape))]
        for axis in split_axes:
            chunks[axis] = (1,) * len(common[axis] or ())
        return _map_blocks(kernel, operands, chunks)


def _conform(value: Any, common: dict[int, Chunks | None]) -> Any:
    if not _is_array(value):
        return value
    lengths = enumerate(value.shape, -value.ndim)
    return _rechunk(value, [(n,) if n == 1 else common[axis] or (n,) for axis, n in lengths])


def _map_blocks(kernel: Kernel, operands: list[Any], chunks: list[Any]) -> list[Any]:
    examples = _graphs.as_tuple(kernel(*map(_example, operands)))
    if not any(map(_is_array, operands)):
        return [da.from_array(np.asarray(example)) for example in examples]
    metas = [meta_from_array(np.asanyarray(x) if np.isscalar(x) else x) for x in examples]
    name = f"lanewise-{tokenize(kernel.source, kernel.mode, kernel.device, operands)}"
    blocks = da.map_blocks(kernel, *operands, chunks=tuple(chunks), meta=metas[0], name=name)
    return halos.separate(blocks, metas)


def _scan_blocks(kernel: Kernel, elements: Any, axis: int) -> Any:
    name = f"lanewise-{tokenize(kernel.source, kernel.mode, kernel.device, elements)}"
    tasks = {}
    for place in np.ndindex(elements.numblocks):
        before = (name, *place[:axis], place[axis] - 1, *place[axis + 1 :])
        blocks = [(elements.name, *place), *[before] * (place[axis] > 0)]
        tasks[name, *place] = (functools.partial(_scan_block, kernel, axis), *blocks)
    graph = HighLevelGraph.from_collections(name, tasks, [elements])
    return da.Array(graph, name, elements.chunks, meta=meta_from_array(elements))


def _scan_block(kernel: Kernel, axis: int, block: Any, before: Any = None) -> Any:
    if before is None:
        return kernel(block)
    rows = (slice(None),) * axis
    return kernel(np.concatenate([before[*rows, -1:], block], axis))[*rows, 1:]
