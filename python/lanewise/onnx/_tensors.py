"""What a model's values are while it is traced: a type, a shape, and how to get the elements."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._core import Graph, Kernel, Node
from .._graphs import blank_array

Array = NDArray[Any]
Shape = tuple[int, ...]


def _operator(symbol: str) -> Callable[["Tensor", "Tensor | float"], "Tensor"]:
    return lambda a, b: call(symbol, a, b)


@dataclass(eq=False, repr=False)
class Tensor:
    """Used as it is for a model's input. Its operators are short for `call`."""

    dtype: np.dtype[Any]
    shape: Shape
    sources: tuple["Tensor", ...]

    __add__ = _operator("+")
    __sub__ = _operator("-")
    __mul__ = _operator("*")
    __truediv__ = _operator("/")
    __lt__ = _operator("<")
    __gt__ = _operator(">")

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(eq=False, repr=False)
class Constant(Tensor):
    array: Array


@dataclass(eq=False, repr=False)
class Formula(Tensor):
    """One call of a function or an operator of the library, and then a cast."""

    function: str
    operands: tuple[object, ...]
    """Tensors, numbers, settings, and tuples of those."""
    along: dict[str, object]
    """A reduction's axis and keepdims."""

    def call_in(self, graph: Graph, nodes: Mapping[Tensor, Node]) -> Node:
        return graph.call(self.function, *_replace(self.operands, nodes), **self.along)


def _replace(operand: Any, values: Mapping[Tensor, object]) -> Any:
    if isinstance(operand, tuple):
        return tuple(_replace(x, values) for x in operand)
    return values[operand] if isinstance(operand, Tensor) else operand


@dataclass(eq=False, repr=False)
class Arrangement(Tensor):
    """The sources' elements, as NumPy gives them where no function of the library would."""

    function: Callable[..., Array]


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Constant:
    array = np.asarray(value, dtype)
    return Constant(array.dtype, array.shape, (), array)


def call(
    function: str,
    *operands: Tensor | float,
    dtype: DTypeLike | None = None,
    shape: Shape | None = None,
    **along: object,
) -> Tensor:
    """By default a comparison gives bools, and anything else the type of its first tensor."""
    sources = tuple(x for x in operands if isinstance(x, Tensor))
    if dtype is None:
        dtype = bool if function in ("==", "!=", "<", "<=", ">", ">=") else sources[0].dtype
    if shape is None:
        shape = np.broadcast_shapes(*(source.shape for source in sources))
    return Formula(np.dtype(dtype), shape, sources, function, operands, along)


def where(condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    dtype = next((x.dtype for x in (a, b) if isinstance(x, Tensor)), np.float64)
    return call("where", condition, a, b, dtype=dtype)


def reinterpret(x: Tensor, dtype: DTypeLike) -> Tensor:
    """The library's bitcast would give every NaN the same bits."""
    return Arrangement(np.dtype(dtype), x.shape, (x,), lambda array: array.view(dtype))


def move(function: str, *operands: object) -> Tensor:
    """A call of one of the library's views, joins or look-ups, which knows the result's shape."""
    items = [x for own in operands for x in (own if isinstance(own, tuple) else [own])]
    sources = tuple(dict.fromkeys(x for x in items if isinstance(x, Tensor)))
    if is_float8(dtype := sources[0].dtype):  # The library only casts those.
        views = {x: reinterpret(x, np.uint8) if x.dtype == dtype else x for x in sources}
        return reinterpret(move(function, *_replace(operands, views)), dtype)
    result, graph = Formula(sources[0].dtype, (), sources, function, operands, {}), Graph()
    inputs = {x: graph.input(f"x{i}") for i, x in enumerate(sources)}
    kernel = Kernel(graph.program(inputs.values(), [result.call_in(graph, inputs)]))
    ((_, result.shape),) = kernel._infer(*(blank_array(x.dtype, x.shape) for x in sources))
    return result


def reshape(x: Tensor, shape: Iterable[int]) -> Tensor:
    result = move("reshape", x, tuple(shape))
    return x if result.shape == x.shape else result


def take_slices(x: Tensor, slices: Mapping[int, slice]) -> Tensor:
    """By axis."""
    every = (slices.get(axis, slice(None)) for axis in range(x.rank))
    return move("subscript", x, (*((":", s.start, s.stop, s.step) for s in every), "..."))


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if x.dtype == dtype else call(np.dtype(dtype).name, x, dtype=dtype)


def is_integer(x: Tensor) -> bool:
    return x.dtype.kind in "iu"


def is_float(x: Tensor) -> bool:
    return "float" in x.dtype.name


def is_float8(dtype: np.dtype[Any]) -> bool:
    return dtype.name.startswith("float8")


def widen(x: Tensor) -> Tensor:
    """A float of under 32 bits as a float32, and anything else as it is."""
    return cast(x, np.float32) if is_float(x) and x.dtype.itemsize < 4 else x
