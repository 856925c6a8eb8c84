"""What NumPy's functions that move elements mean: views, joins and look-ups.

What is always a view in NumPy is one here, and can be assigned to. `reshape` gives a view or a
copy, by a layout that the trace does not know, so it can only be read, until its operand changes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._core import Node
from .._functions import as_axis
from .._graphs import call
from .indexing import view_of
from .operands import ArrayStandIn, Operands, View, fixed
from .operations import astype


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, np.ravel(fixed(values)).tolist()))


def _transpose(operands: Operands, a: Any, axes: Any = None) -> Any:
    a = operands.stand_in(a)
    if a._value.selection:
        return a
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    back = tuple(np.argsort(order).tolist())

    def read(base: Node) -> Node:
        return call("transpose", base, order)

    def write(base: Node, value: Node) -> Node:
        return call("transpose", call("where", read(base), value, value), back)

    return view_of(View(a, read, write)) if order else a


def _swapaxes(operands: Operands, a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(operands.rank(a)))
    first, second = (normalize_axis_index(axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return _transpose(operands, a, order)


def _expand_dims(operands: Operands, a: Any, axis: Any) -> Any:
    rank = operands.rank(a) + len(_integers(axis))
    axes = normalize_axis_tuple(axis, rank)
    return operands.stand_in(a)[tuple(None if i in axes else slice(None) for i in range(rank))]


def _squeeze(operands: Operands, a: Any, axis: Any = None) -> Any:
    ones = [i for i, length in enumerate(a.shape) if length == 1]
    axes = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    if not set(axes) <= set(ones):
        raise ValueError("cannot squeeze out an axis whose length is not 1")
    return a[(*(0 if i in axes else slice(None) for i in range(a.ndim)), ...)] if axes else a


def _reshape(operands: Operands, a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> Node:
    if order != "C" or copy is False:
        operands.recording.refuse("reshape cannot be traced with an order, or with copy=False")
    if not copy:
        operands.may_share_memory(a)
    return call("reshape", operands.strong(a), _integers(shape))


def _repeat(operands: Operands, a: Any, repeats: Any, axis: Any = None) -> Any:
    if np.ndim(repeats):
        operands.recording.refuse("repeat cannot be traced with a count for each element")
    a = np.ravel(np.copy(a)) if axis is None or not np.ndim(a) else np.copy(a)
    axis, shape = normalize_axis_index(axis or 0, a.ndim), list(a.shape)
    copies = np.broadcast_to(
        np.expand_dims(a, axis + 1), [*shape[: axis + 1], repeats, *shape[axis + 1 :]]
    )
    shape[axis] *= operator.index(repeats)
    return np.copy(copies.reshape(shape))


def _join(name: str) -> Callable[..., Node]:
    def build(
        operands: Operands,
        arrays: Any,
        axis: Any = 0,
        *,
        dtype: Any = None,
        casting: str = "same_kind",
    ) -> Node:
        nodes = [operands.strong(x) for x in arrays]
        if name == "concatenate" and any(map(operands.is_weak, arrays)):
            operands.recording.refuse(
                "concatenate cannot be traced with a number; put it in a list"
            )
        dtypes = list(map(operands.dtype, nodes))
        dtype = np.result_type(*dtypes) if dtype is None else np.dtype(dtype)
        if not all(np.can_cast(own, dtype, casting) for own in dtypes):  # type: ignore[arg-type]
            raise TypeError(f"{name} cannot cast its arrays to {dtype} ({casting})")
        parts = tuple(astype(operands, node, dtype) for node in nodes)
        return operands.recording.graph.call(name, parts, as_axis(axis))

    return build


def _roll(operands: Operands, a: Any, shift: Any, axis: Any = None) -> Node:
    shifts, axes = np.broadcast_arrays(_integers(shift), _integers(0 if axis is None else axis))
    if axis is None:
        return call("roll", operands.strong(a), int(shifts.sum()))
    return call("roll", operands.strong(a), _integers(shifts), _integers(axes))


def _pad(
    operands: Operands,
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
) -> Node:
    is_known = mode in ("constant", "edge", "wrap", "reflect", "symmetric")
    if not is_known or operands.rank(constant_values):
        operands.recording.refuse(
            f"pad cannot be traced in the mode {mode!r}, or with several values"
        )
    widths = np.broadcast_to(fixed(pad_width), (operands.rank(array), 2))
    value = astype(operands, constant_values, operands.dtype(array))
    return call("pad", operands.strong(array), tuple(map(_integers, widths)), mode, value)


def _take(
    operands: Operands, a: Any, indices: Any, axis: Any = None, *, mode: str = "raise"
) -> Node:
    indices = operands.stand_in(indices)
    if mode != "raise" or indices.dtype.kind == "b":
        indices = indices.astype(np.intp)
    if mode != "raise":
        length = np.size(a, axis)
        indices = {"wrap": indices % length, "clip": np.clip(indices, 0, length - 1)}[mode]
    table, node = operands.strong(a), indices._value.node
    if indices._value.selection and operands.rank(a) == 1:  # Those left out may be out of range.
        operands.select([indices])
        node = call("where", indices._value.selection, node, 0)
    elif indices._value.selection:
        operands.refuse_selection()
    return call("take", table, node, as_axis(axis))


def _take_along_axis(operands: Operands, arr: Any, indices: Any, axis: Any = -1) -> Node:
    return call("take_along_axis", operands.strong(arr), operands.node(indices), as_axis(axis))


FUNCTIONS: dict[object, Callable[..., Node | ArrayStandIn]] = {
    np.transpose: _transpose,
    np.swapaxes: _swapaxes,
    np.expand_dims: _expand_dims,
    np.squeeze: _squeeze,
    np.reshape: _reshape,
    np.ravel: lambda operands, a, order="C": _reshape(operands, a, -1, order),
    np.repeat: _repeat,
    np.concatenate: _join("concatenate"),
    np.stack: _join("stack"),
    np.roll: _roll,
    np.pad: _pad,
    np.take: _take,
    np.take_along_axis: _take_along_axis,
}
