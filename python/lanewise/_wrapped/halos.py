"""A pass over Dask arrays, for a program that moves elements.

Each chunk of a result is a box of it, and the library says which boxes of the inputs that needs.
One task gathers each of those *parts* from the chunks that it lies in, and one computes the box.
A chunk that gives a part only a little, such as a halo, has that copied out by a task of its own.
"""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import format_bytes, parse_bytes

from .._core import Kernel, find_boxes, run_boxes
from .._graphs import blank_array
from .._kinds import Shape, numpy_dtype

Box = tuple[int, Shape, Shape]
"""The index of an input or an output, a start and a shape."""
Span = tuple[int, int]
"""A start and a length, along one axis."""

_CHUNKS_PER_TASK = 4
"""A task may hold so many of the largest chunk's bytes, or else Dask's `array.chunk-size`. It may
also hold the inputs that are in memory already."""
_WORTHWHILE = 0.75
"""An axis is cut only if a piece of it needs no more than this share."""


def describe(value: Any) -> Any:
    """An input as find_boxes takes it: a scalar's value, or else a type and a shape."""
    is_at_hand = np.ndim(value) == 0 and not isinstance(value, da.Array)
    return value if is_at_hand else (value.dtype.name, value.shape)


def blank(value: Any) -> Any:
    """A Dask array's type and shape, in a NumPy array that takes no memory."""
    if not isinstance(value, da.Array):
        return value
    return blank_array(value.dtype.newbyteorder("="), value.shape)


def compute(kernel: Kernel, inputs: list[Any]) -> list[Any]:
    """Outputs of one shape share their tasks."""
    outputs = kernel._infer(*map(blank, inputs))
    results: dict[int, Any] = {}
    for shape in dict.fromkeys(shape for _, shape in outputs):
        dtypes = {i: numpy_dtype(dtype) for i, (dtype, own) in enumerate(outputs) if own == shape}
        results.update(zip(dtypes, _Pass(kernel, inputs, dtypes, shape).build(), strict=True))
    return [results[i] for i in range(len(outputs))]


class _Pass:
    def __init__(
        self, kernel: Kernel, inputs: list[Any], dtypes: dict[int, Any], shape: Shape
    ) -> None:
        self.kernel, self.inputs, self.dtypes, self.shape = kernel, inputs, dtypes, shape
        self.wholes = tuple(map(describe, inputs))
        self.arrays = {
            i: da.asarray(x) for i, x in enumerate(inputs) if isinstance(x, da.Array) or np.ndim(x)
        }
        self.chunk_shapes = {i: x.chunksize for i, x in self.arrays.items()}
        self.needs = functools.cache(self.find_needs)

    def wanted(self, box: Sequence[Span]) -> tuple[Box, ...]:
        start, shape = (tuple(span[side] for span in box) for side in range(2))
        return tuple((index, start, shape) for index in self.dtypes)

    def find_needs(self, box: tuple[Span, ...]) -> list[Box]:
        return find_boxes(self.kernel, self.wholes, self.wanted(box))

    # ---- The result's chunks ----

    def reach(self, axis: int, span: Span) -> dict[tuple[int, int], float]:
        """How many chunks a few lines along the result need, by input and by that input's axis."""
        found: dict[tuple[int, int], float] = {}
        for place in (0, 0.5, 1):
            point = tuple((int(place * max(n - 1, 0)), min(n, 1)) for n in self.shape)
            for index, _, shape in self.needs(_with_span(point, axis, span)):
                for own, chunk in enumerate(self.chunk_shapes[index]):
                    found[index, own] = max(found.get((index, own), 0), shape[own] / chunk)
        return found

    def divide(self, axis: int, span: Span) -> list[Span]:
        """Into spans that each need about one chunk's length of the axes that move with this."""
        whole = self.reach(axis, span)
        trial = _split(span, round(max(whole.values(), default=1)))
        ends = [self.reach(axis, trial[end]) for end in (0, -1)]
        counts = [
            round(count)
            for key, count in whole.items()
            if any(end.get(key, count) <= _WORTHWHILE * count for end in ends)
        ]
        if max(counts, default=1) > 1:
            return [x for part in _split(span, max(counts)) for x in self.divide(axis, part)]
        # Each side of a join has inputs of its own.
        is_join = any(len(end) < len(whole) for end in ends)
        spans = [x for half in _split(span, 2) for x in self.divide(axis, half)] if is_join else []
        return spans if len(spans) > 2 else [span]

    def bytes_of(self, part: Box) -> int:
        return int(math.prod(part[2]) * self.inputs[part[0]].itemsize)

    def bytes_for(self, box: tuple[Span, ...]) -> int:
        own = math.prod(length for _, length in box) * sum(x.itemsize for x in self.dtypes.values())
        return int(own + sum(map(self.bytes_of, self.needs(box))))

    def choose_grid(self) -> list[list[Span]]:
        grid = [self.divide(axis, (0, length)) for axis, length in enumerate(self.shape)]
        largest = max(
            map(self.bytes_of, ((i, (), x) for i, x in self.chunk_shapes.items())), default=0
        )
        limit = max(parse_bytes(dask.config.get("array.chunk-size")), _CHUNKS_PER_TASK * largest)
        limit += sum(x.nbytes for x in self.inputs if isinstance(x, np.ndarray))
        while self.bytes_for(box := max(itertools.product(*grid), key=self.bytes_for)) > limit:
            axis = self.find_cut(box, limit)
            longest = box[axis][1]
            grid[axis] = [x for span in grid[axis] for x in _split(span, 1 + (span[1] >= longest))]
        return grid

    def find_cut(self, box: tuple[Span, ...], limit: int) -> int:
        """The first axis whose halves need enough less."""
        for axis, span in enumerate(box):
            halves = [self.bytes_for(_with_span(box, axis, half)) for half in _split(span, 2)]
            if min(halves) <= _WORTHWHILE * self.bytes_for(box):
                return axis
        part = max(self.needs(box), key=self.bytes_of, default=None)
        what = f"a box {part[2]} of {self.kernel.inputs[part[0]]!r}" if part else "more"
        raise ValueError(
            f"a chunk of the result needs {what}, and so over {format_bytes(limit)}, since the "
            "program looks up or reshapes across chunks; put those axes in one chunk with "
            ".rechunk(), or raise Dask's array.chunk-size"
        )

    # ---- Its tasks ----

    def build(self) -> list[Any]:
        kernel, grid = self.kernel, self.choose_grid()
        operands = [self.arrays.get(i, x) for i, x in enumerate(self.inputs)]
        token = tokenize(kernel.source, kernel.mode, kernel.device, operands, self.dtypes, grid)
        name = f"lanewise-{token}"
        scalars = {i: (x.name,) for i, x in self.arrays.items() if x.ndim == 0}
        starts = {i: list(map(_starts_of, x.chunks)) for i, x in self.arrays.items()}
        tasks: dict[Any, Any] = {}
        for place in np.ndindex(*map(len, grid)):
            box = tuple(spans[i] for spans, i in zip(grid, place, strict=True))
            keys = [(f"{name}-part", i, *start, *shape) for i, start, shape in self.needs(box)]
            for key, part in zip(keys, self.needs(box), strict=True):
                if key not in tasks:
                    tasks |= _gathering(key, self.arrays[part[0]], starts[part[0]], part)
            run = functools.partial(
                _run, kernel, self.wholes, self.wanted(box), self.dtypes, [*scalars]
            )
            tasks[(name, *place)] = (run, [*scalars.values()], keys)
        graph = HighLevelGraph.from_collections(name, tasks, [*self.arrays.values()])
        chunks = tuple(tuple(length for _, length in spans) for spans in grid)
        metas = [np.empty((0,) * len(grid), dtype) for dtype in self.dtypes.values()]
        return separate(da.Array(graph, name, chunks, meta=metas[0]), metas)


def separate(blocks: Any, metas: list[Any]) -> list[Any]:
    """An array for each output, from one whose blocks are a kernel's results."""
    if len(metas) == 1:
        return [blocks]
    return [blocks.map_blocks(operator.getitem, i, meta=meta) for i, meta in enumerate(metas)]


def _with_span(box: tuple[Span, ...], axis: int, span: Span) -> tuple[Span, ...]:
    return (*box[:axis], span, *box[axis + 1 :])


def _split(span: Span, count: int) -> list[Span]:
    """Evenly, and into none that is empty."""
    start, length = span
    count = max(min(count, length), 1)
    ends = [start + length * i // count for i in range(count + 1)]
    return [(first, end - first) for first, end in itertools.pairwise(ends)]


def _starts_of(chunks: Sequence[int]) -> list[int]:
    return list(itertools.accumulate(chunks, initial=0))


def _overlaps(starts: list[int], first: int, length: int) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk that a span meets, with what they share in the chunk's terms and in the span's."""
    end = first + length
    for number in range(bisect.bisect(starts, first) - 1, bisect.bisect_left(starts, end)):
        own = starts[number]
        low, high = max(own, first), min(starts[number + 1], end)
        yield number, slice(low - own, high - own), slice(low - first, high - first)


def _gathering(key: Any, array: Any, starts: list[list[int]], part: Box) -> dict[Any, Any]:
    """A task holds all its arguments at once, so this one gets no chunk that it hardly reads."""
    _, start, shape = part
    meetings = list(itertools.product(*map(_overlaps, starts, start, shape)))
    tasks: dict[Any, Any] = {}
    pieces, sources, targets = [], [], []
    for meeting in meetings:
        place, source, target = zip(*meeting, strict=True)
        piece = (array.name, *place)
        size = math.prod(own[i] for own, i in zip(array.chunks, place, strict=True))
        if len(meetings) > 1 and 2 * math.prod(x.stop - x.start for x in source) < size:
            piece, chunk = (f"{key[0]}-piece", *key[1:], *place), piece
            tasks[piece], source = (functools.partial(_copy_out, source), chunk), (...,)
        pieces.append(piece)
        sources.append(source)
        targets.append(target)
    return tasks | {key: (functools.partial(_gather, shape, sources, targets), pieces)}


def _copy_out(source: Any, chunk: Any) -> Any:
    return chunk[source].copy()


def _gather(shape: Shape, sources: Any, targets: Any, chunks: list[Any]) -> Any:
    if any(map(np.ma.isMA, chunks)):
        raise TypeError("a chunk is a masked array, but its Dask array's meta is not")
    if len(chunks) == 1:
        return chunks[0][sources[0]]
    part = np.empty_like(chunks[0], shape=shape)
    for chunk, source, target in zip(chunks, sources, targets, strict=True):
        part[target] = chunk[source]
    return part


def _run(
    kernel: Kernel,
    wholes: tuple[Any, ...],
    wanted: tuple[Box, ...],
    dtypes: dict[int, Any],
    lazy: list[int],
    scalars: list[Any],
    parts: list[Any],
) -> Any:
    """The inputs that `lazy` numbers have rank 0, and now have the values in `scalars`."""
    values = dict(zip(lazy, map(np.asanyarray, scalars), strict=True))
    inputs = tuple(values.get(i, x) for i, x in enumerate(wholes))
    outs = tuple(np.empty(shape, dtypes[index]) for index, _, shape in wanted)
    run_boxes(kernel, inputs, wanted, outs, tuple(parts))
    return outs[0] if len(outs) == 1 else outs
