"""Reductions whose axes no one chunk holds, written with those that can be done chunk by chunk.

The library runs a reduction whole, so these repeat the formulas of src/math/reductions.
"""

import math
from collections.abc import Callable
from typing import Any

from .. import _graph
from .._graph import Node
from .._reader import read

# Applied to the chunks' results, each of these gives the result for the whole.
_SIMPLE = ("sum", "prod", "max", "min", "any", "all")

_DEFINITIONS = """
def total(x): return sum(x, axis=axis, keepdims=True)
def peak(x): return max(x, axis=axis, keepdims=True)
def least(x): return min(x, axis=axis, keepdims=True)
def first(extreme): return least(where((x == extreme) | isnan(x), position, count))
def normalised(x): return x * (1 / sqrt(total(square(x)) / count + eps))
"""

_FORMULAS = {
    "sum": "total(x)",
    "prod": "prod(x, axis=axis, keepdims=True)",
    "mean": "total(x) / count",
    "argmax": "first(peak(x))",
    "argmin": "first(least(x))",
    "softmax": "e = exp(x - peak(x)); e / total(e)",
    "log_softmax": "d = x - peak(x); d - log(total(exp(d)))",
    "logsumexp": "m = peak(x); m = where(isfinite(m), m, 0); log(total(exp(x - m))) + m",
    "layer_norm": "normalised(x - total(x) / count) * weight + bias",
    "rms_norm": "normalised(x) * weight",
}

_COMPLEX_MEAN = "t = total(x); complex(real(t) / count, imag(t) / count)"


def in_simple_reductions(
    node: Node, dtype: Any, shape: tuple[int, ...], add_positions: Callable[[int, int], Node]
) -> Node | None:
    """None if it is simple already. It has keepdims, this result type and this operand shape."""
    assert node.reduction
    function = node.reduction.function
    wide = "float32" if dtype.name in ("float16", "bfloat16") else dtype.name
    if function in _SIMPLE and (wide == dtype.name or function not in _FORMULAS):
        return None
    axes = tuple(sorted(node.reduction.axes(len(shape))))
    values = {"axis": axes, "count": _graph.constant(math.prod(shape[axis] for axis in axes))}
    if function.startswith("arg"):
        values |= {"x": node.operands[0], "position": _position(axes, shape, add_positions)}
    else:
        values |= _widened_operands(node, dtype.name, wide)
    is_complex_mean = function == "mean" and dtype.kind == "c"
    formula = _COMPLEX_MEAN if is_complex_mean else _FORMULAS[function]
    return _graph.call(dtype.name, *read(_DEFINITIONS + formula, values))


def _widened_operands(node: Node, dtype: str, wide: str) -> dict[str, Node]:
    """A norm's last operand is eps, which is never rounded to 16 bits."""
    arrays = node.operands[:-1] or node.operands
    named = zip(["x", "weight", "bias"], arrays, strict=False)
    values = {name: _graph.call(wide, _graph.call(dtype, operand)) for name, operand in named}
    return values | {"eps": _graph.call(wide, node.operands[-1])}


def _position(
    axes: tuple[int, ...], shape: tuple[int, ...], add_positions: Callable[[int, int], Node]
) -> Node:
    """Each element's number among those that it is reduced with, in C order."""
    position = _graph.constant(0)
    for axis in axes:
        operands = position, _graph.constant(shape[axis]), add_positions(axis, shape[axis])
        position = _graph.operation("{} * {} + {}", *operands)
    return position
