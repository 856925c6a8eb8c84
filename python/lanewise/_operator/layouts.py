"""The types, shapes and strides of the operator's results, found without running it.

The library infers types and shapes, but only from numbers. Where a tracer has symbols for sizes,
they are followed through the program here, so that a graph serves other sizes too. If that cannot
be done, as for a slice whose ends the program computes, the sizes are fixed at their present
values.

A result is laid out like the first input of its shape. Compilers rely on that.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from .._core import Kernel, Node
from .._graphs import blank_array, follow_axes, in_order, outline_of
from .._kinds import numpy_dtype

Shape = tuple[Any, ...]

_SOME_LENGTH = 64
"""Stands for a size that depends on a tensor's elements."""


def infer(kernel: Kernel, inputs: Sequence[Any]) -> list[tuple[Any, Shape]]:
    """Each output's type and shape. The inputs are numbers, and tensors whose data is not read."""
    outputs = [
        (getattr(torch, name), shape) for name, shape in kernel._infer(*map(_example, inputs))
    ]
    shapes = [tuple(x.shape) if isinstance(x, torch.Tensor) else () for x in inputs]
    symbols = [n for n in (*inputs, *sum(shapes, ())) if isinstance(n, torch.SymInt)]
    if symbols:
        followed = _follow(kernel, shapes)
        present = [y and tuple(map(present_value, y)) for y in followed]
        if present == [shape for _, shape in outputs]:
            return [(dtype, y or ()) for (dtype, _), y in zip(outputs, followed, strict=True)]
        for symbol in symbols:
            int(symbol)  # The tracer now guards its value.
    return outputs


def present_value(number: Any) -> Any:
    if not isinstance(number, torch.SymInt):
        return number
    if number.node.hint is not None:
        return int(number.node.hint)
    known = number.node.expr.xreplace(number.node.shape_env.backed_var_to_val)
    return int(known.xreplace(dict.fromkeys(known.free_symbols, _SOME_LENGTH)))


def _example(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return present_value(value)
    return blank_array(numpy_dtype(value.dtype), tuple(map(present_value, value.shape)))


# ---- Sizes that are symbols ----


def _follow(kernel: Kernel, inputs: list[Shape]) -> list[Shape | None]:
    """None for a shape that is not known."""
    outline = outline_of(kernel)
    shapes: dict[Node, Shape] = dict(zip(outline.inputs, inputs, strict=True))
    moves = set(outline.moves)
    for node in in_order(outline.outputs, shapes):
        if node in shapes:
            continue
        if node in moves:
            if (shape := _move(node, shapes)) is not None:
                shapes[node] = shape
        elif node.kind == "tuple":  # Its items need not broadcast.
            shapes[node] = ()
        elif node.kind == "count" or all(x in shapes for x in node.operands):
            operands = [
                y for x in node.operands for y in (x.operands if x.kind == "tuple" else [x])
            ]
            known = {x: shapes.get(x, ()) for x in (*operands, *node.operands)}
            if node.kind == "fold" and node.operands[0].kind == "tuple":
                known[node.operands[0]] = _broadcast(*(known[x] for x in operands))
            shapes[node] = follow_axes([node], known, _join, lambda _: 1, math.prod)[node]
    return [shapes.get(y) for y in outline.outputs]


def _broadcast(*shapes: Shape) -> Shape:
    return tuple(torch.broadcast_shapes(*shapes))


def _join(a: Any, b: Any) -> Any:
    return _broadcast((a,), (b,))[0]


def _move(node: Node, shapes: dict[Node, Shape]) -> Shape | None:
    name = node.name.partition("@")[0]  # A private function's name ends in @ and a release.
    if name in _MODELS:
        return shapes.get(node.operands[_MODELS[name]])

    def argument(operand: Node) -> Any:
        if operand.kind == "tuple":
            return tuple(map(argument, operand.operands))
        if operand.kind == "string":
            return operand.name
        if operand.kind in ("literal", "none"):
            return operand.value
        return torch.empty(shapes[operand], device="meta")

    try:
        return tuple(_MOVES[name](*map(argument, node.operands)).shape)
    except (LookupError, RuntimeError, TypeError, ValueError):  # PyTorch has no such form.
        return None


def _subscript(x: Any, index: Any) -> Any:
    def item(own: Any) -> Any:
        if isinstance(own, tuple):
            return slice(*own[1:])
        return ... if isinstance(own, str) else own

    return x[tuple(map(item, index))]


def _pad(x: Any, widths: Any, *_: object) -> Any:
    extra = np.broadcast_to(widths, (x.ndim, 2)).sum(1).tolist()
    return x.new_empty([n + more for n, more in zip(x.shape, extra, strict=True)])


def _take(x: Any, indices: Any, axis: int | None) -> Any:
    x, axis = (x.flatten(), 0) if axis is None else (x, axis % x.ndim)
    return x.new_empty(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def _take_along_axis(x: Any, indices: Any, axis: int) -> Any:
    return x.narrow(axis, 0, 1) + indices


_MODELS = {
    **dict.fromkeys(["assigned", "flip", "one_a_row", "roll", "zeros_like"], 0),
    **dict.fromkeys(["reshape_like", "sum_to", "undiff", "unpad", "unslice", "unsubscript"], 1),
}
"""The operand whose shape the result has."""

_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_to": torch.broadcast_to,
    "concatenate": torch.cat,
    "cross_entropy": lambda logits, labels, _: logits[..., 0] + labels,
    "diff": torch.diff,
    "expand_dims": torch.unsqueeze,
    "pad": _pad,
    "reshape": lambda x, shape: x.reshape(shape),
    "stack": torch.stack,
    "subscript": _subscript,
    "swapaxes": torch.swapaxes,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "transpose": lambda x, axes: x.permute(axes or [*range(x.ndim)][::-1]),
    "untranspose": lambda x, axes: x.movedim([*range(x.ndim)], axes or [*range(x.ndim)][::-1]),
}
"""Each gives a tensor of the result's shape."""


# ---- Strides ----


def _model_for(shape: Shape, tensors: Sequence[Any]) -> Any:
    """None if the result is contiguous."""
    for x in tensors:
        pairs = zip(x.shape, shape, strict=True)
        fits = x.ndim == len(shape) and all(_holds(a == b) for a, b in pairs)
        if fits and not any(_holds(stride == 0) for stride in x.stride()):
            return x
    return None


def _holds(condition: Any) -> bool:
    """False if it depends on a tensor's elements."""
    if type(condition) is bool:
        return condition
    return bool(torch.fx.experimental.symbolic_shapes.guard_or_false(condition))


def empty(shape: Shape, dtype: Any, tensors: Sequence[Any]) -> Any:
    """Beside tensors on a GPU, those on the CPU are scalars."""
    device = next((x.device for x in tensors if x.device.type != "cpu"), "cpu")
    if (model := _model_for(shape, tensors)) is None:
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.empty_like(model, dtype=dtype, device=device)


def as_promised(result: Any, tensors: Sequence[Any]) -> Any:
    """The library nearly always chooses that layout itself."""
    if result.is_contiguous() and all(x.is_contiguous() for x in tensors):
        return result
    if (model := _model_for(result.shape, tensors)) is None:
        return result.contiguous()
    if result.stride() == torch.empty_like(model, device="meta").stride():
        return result
    return empty(result.shape, result.dtype, tensors).copy_(result)
