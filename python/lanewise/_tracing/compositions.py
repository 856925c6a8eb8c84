"""NumPy's functions that are traced as short programs in NumPy's other functions.

For most, that program is NumPy's own source, which runs on the stand-ins. The rest are compiled, or
work in ways that cannot be traced, and are written again here.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .operands import Operands, find_array

_IN_NUMPY = """allclose append array_equal array_split atleast_1d atleast_2d atleast_3d average
    column_stack cumulative_prod cumulative_sum diff dsplit dstack fix flip fliplr flipud gradient
    hsplit hstack isclose iscomplex isneginf isposinf isreal matrix_transpose moveaxis outer polyval
    ptp rot90 sinc split tile trapezoid vsplit vstack"""
IN_NUMPY = {getattr(np, name) for name in _IN_NUMPY.split()}

_MAX_TERMS = 16
"""Of a product's inner axis, or of a table that is written out."""


def _select(operands: Operands, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if any(operands.dtype(condition).kind != "b" for condition in condlist):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    choices = [x if operands.is_weak(x) else operands.stand_in(x) for x in [*choicelist, default]]
    dtype = np.result_type(*choices)
    *choices, result = (operands.stand_in(x).astype(dtype) for x in choices)
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = np.where(condition, choice, result)
    return result


def _choose(operands: Operands, a: Any, choices: Any, *, mode: str = "raise") -> Any:
    a, choices = operands.stand_in(a), list(choices)
    if mode == "raise":
        operands.forbid("choose", operands.node((a < 0) | (a >= len(choices))), "of wrong choices")
    else:
        a = {"wrap": a % len(choices), "clip": np.clip(a, 0, len(choices) - 1)}[mode]
    conditions = [a == i for i in range(len(choices))]
    return _select(operands, conditions, choices, choices[-1])


def _copyto(operands: Operands, dst: Any, src: Any, *, where: Any = True) -> None:
    dst = operands.stand_in(dst)
    if not np.can_cast(np.result_type(dst, operands.twin(src)), dst.dtype, "same_kind"):
        raise TypeError(f"cannot cast {operands.dtype(src)} to {dst.dtype} within its kind")
    dst[...] = (
        src if where is True else np.where(where, operands.stand_in(src).astype(dst.dtype), dst)
    )


def _as_mask(operands: Operands, mask: Any) -> Any:
    """Two selections match only if their masks are one node."""
    mask = operands.stand_in(mask)
    return mask if mask.dtype.kind == "b" else mask.astype(bool)


def _putmask(operands: Operands, a: Any, mask: Any, values: Any) -> None:
    mask, values = _as_mask(operands, mask), operands.stand_in(values)
    operands.stand_in(a)[mask] = values[mask] if values.ndim else values


def _place(operands: Operands, arr: Any, mask: Any, vals: Any) -> None:
    operands.stand_in(arr)[_as_mask(operands, mask)] = vals


def _extract(operands: Operands, condition: Any, arr: Any) -> Any:
    return operands.stand_in(arr)[_as_mask(operands, condition)]


def matmul(operands: Operands, a: Any, b: Any) -> Any:
    """With a small matrix or vector on one side, as a sum of products."""
    a, b = operands.stand_in(a), operands.stand_in(b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not fit")
    if not 0 < a.shape[-1] <= _MAX_TERMS or min(a.size, b.size) > _MAX_TERMS**2:
        operands.recording.refuse(
            f"matmul can be traced only with a small matrix, of up to {_MAX_TERMS} rows and columns"
        )
    dtype = np.result_type(a, b)
    if dtype == np.float16:
        return (a.astype(np.float32) @ b).astype(dtype)
    if b.ndim == 1:
        terms = [a[..., k] * b[k] for k in range(a.shape[-1])]
    elif a.ndim == 1:
        terms = [a[k] * b[..., k, :] for k in range(a.shape[-1])]
    else:
        terms = [a[..., k, None] * b[..., k, None, :] for k in range(a.shape[-1])]
    return functools.reduce(operator.add, terms)


def _dot(operands: Operands, a: Any, b: Any) -> Any:
    a, b = operands.stand_in(a), operands.stand_in(b)
    if not (a.ndim and b.ndim):
        return a * b
    if a.ndim == b.ndim == 1 and np.result_type(a, b).char in "fdFDlq" and a.shape == b.shape:
        return np.sum(a * b)
    if b.ndim > 2 and a.ndim > 1:
        operands.recording.refuse("dot cannot be traced on stacks of matrices; use @")
    return matmul(operands, a, b)


def _cross(operands: Operands, a: Any, b: Any) -> Any:
    a, b = operands.stand_in(a), operands.stand_in(b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        operands.recording.refuse("cross can be traced only on vectors of three elements")
    pairs = [(1, 2), (2, 0), (0, 1)]
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], -1)


def _meshgrid(operands: Operands, *xi: Any, indexing: str = "xy") -> tuple[Any, ...]:
    places = list(range(len(xi)))
    places[:2] = places[:2][:: {"xy": -1, "ij": 1}[indexing]]
    axes = [
        operands.stand_in(x).flatten()[
            tuple(slice(None) if i == place else None for i in sorted(places))
        ]
        for x, place in zip(xi, places, strict=True)
    ]
    return tuple(map(np.copy, np.broadcast_arrays(*axes)))


def _table(operands: Operands, table: Any, dtype: Any = None) -> Any:
    """A short constant one becomes literals, among which a choice is quicker than a look-up."""
    if find_array([table]) is None and np.ndim(table) == 1 and len(table) <= _MAX_TERMS:
        return np.array(table, dtype)
    return operands.stand_in(table).astype(dtype or operands.dtype(table))


def _entry(table: Any, index: Any) -> Any:
    if type(table) is not np.ndarray:
        return np.take(table, index)
    return functools.reduce(
        lambda rest, i: np.where(index == i, table[i], rest), range(len(table)), table[0]
    )


def _search(table: Any, is_after: Callable[[Any], Any], like: Any) -> Any:
    """How many of a sorted table's first entries pass the test, by an unrolled bisection."""
    count, left = np.zeros_like(like, np.intp), len(table)
    if type(table) is np.ndarray:
        return sum(map(is_after, table), count)
    while left > 1:
        half = left // 2
        count = np.where(is_after(np.take(table, count + (half - 1))), count + half, count)
        left -= half
    return count + is_after(np.take(table, count)) if left else count


def _searchsorted(operands: Operands, a: Any, v: Any, side: str = "left") -> Any:
    a, v = _table(operands, a), operands.stand_in(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted takes a table with one axis, and side='left' or 'right'")
    # NaN sorts last.
    if side == "left":
        return _search(a, lambda entry: (entry < v) | (np.isnan(v) & ~np.isnan(entry)), v)
    return _search(a, lambda entry: (entry <= v) | np.isnan(v), v)


def _digitize(operands: Operands, x: Any, bins: Any, right: bool = False) -> Any:
    if find_array([bins]) is not None:  # Whether they rise or fall would depend on their values.
        operands.recording.refuse("digitize needs constant bins; use np.searchsorted")
    if np.digitize(np.inf, bins, right) == 0 < np.size(bins):  # They fall.
        return len(bins) - _digitize(operands, x, bins[::-1], right)
    return _searchsorted(operands, bins, x, "left" if right else "right")


def _interp(
    operands: Operands, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None
) -> Any:
    if operands.dtype(fp).kind == "c":
        operands.recording.refuse("interp cannot be traced with complex values")
    x = operands.stand_in(x).astype(float)
    xp, fp = _table(operands, xp, float), _table(operands, fp, float)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError("interp takes xp and fp of one length, with one axis and some elements")
    low = np.maximum(_search(xp, lambda entry: entry <= x, x) - 1, 0)
    high = np.minimum(low + 1, len(xp) - 1)
    x0, x1, y0, y1 = (_entry(table, i) for table in (xp, fp) for i in (low, high))
    slope = (y1 - y0) / (x1 - x0)
    # As in NumPy, an infinite end is approached from the other.
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    y = np.where((np.isnan(y) & (y0 == y1)) | (x == x0) | (low == high), y0, y)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    y = np.where(x > xp[-1], fp[-1] if right is None else right, y)
    return (np.where(np.isnan(x), x, y) if len(xp) > 1 else y)[()]


FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.select: _select,
    np.choose: _choose,
    np.copyto: _copyto,
    np.putmask: _putmask,
    np.place: _place,
    np.extract: _extract,
    np.dot: _dot,
    np.cross: _cross,
    np.meshgrid: _meshgrid,
    np.searchsorted: _searchsorted,
    np.digitize: _digitize,
    np.interp: _interp,
}
