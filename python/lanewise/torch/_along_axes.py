"""PyTorch's reductions, scans, views, joins and look-ups."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from ._terms import (
    FLOATS,
    NUMBERS,
    Operand,
    Result,
    Term,
    call,
    f,
    number_as,
    require,
    rule,
    widened,
)

Axes = tuple[int, ...] | None

_ALL = (":", None, None, None)
_FAR = 2**62
"""An index that is out of range for any tensor."""


# ---- Reductions ----


def _axes(x: Operand, dim: int | Sequence[int] | None) -> Axes:
    """An empty list means every axis, and a scalar may be reduced along axis 0."""
    dims = [dim] if isinstance(dim, int) else dim
    return tuple(sorted(axis % len(x.shape) for axis in dims)) if dims and x.shape else None


def _in_result_type(result: Result, x: Operand) -> Term:
    require(result.dtype in NUMBERS, "the type bool")
    return x.whole(result, result.dtype).to(widened(result.dtype))


def _accumulate(
    function: str,
    result: Result,
    x: Operand,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Term:
    return call(function, _in_result_type(result, x), axis=_axes(x, dim), keepdims=keepdim)


def _select(
    function: str, result: Result, x: Operand, dim: Any = None, keepdim: bool = False
) -> Term:
    axes = _axes(x, dim)
    axis = axes[0] if axes and len(axes) == 1 else axes
    return call(function, x.whole(result), axis=axis, keepdims=keepdim)


rule("reduction", "sum sum.dim_IntList")(functools.partial(_accumulate, "sum"))
rule("reduction", "prod prod.dim_int")(functools.partial(_accumulate, "prod"))
rule("reduction", "logsumexp")(functools.partial(_accumulate, "logsumexp"))
rule("reduction", "amax max")(functools.partial(_select, "max"))
rule("reduction", "amin min")(functools.partial(_select, "min"))
for _name in ("any", "all"):
    rule("reduction", f"{_name} {_name}.dim")(functools.partial(_select, _name))
for _name in ("argmax", "argmin"):
    rule("reduction", _name)(functools.partial(_select, _name))


@rule("reduction", "mean mean.dim")
def _mean(
    result: Result, x: Operand, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Term:
    """As in eager mode, the sum may overflow. The language's `mean` pays to prevent that."""
    require(result.dtype in FLOATS, "a mean of integers")
    wide, axes = x.whole(result, widened(result.dtype)), _axes(x, dim)
    count = f.element_count(wide, axes).to(widened(result.dtype))
    return f.sum(wide, axis=axes, keepdims=keepdim) / count


def _spread(
    function: str,
    result: Result,
    x: Operand,
    dim: Any = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
) -> Term:
    ddof = 1 if correction is None else correction
    require(ddof in (0, 1), "a correction other than 0 or 1")
    wide = _in_result_type(result, x)
    return call(function, wide, axis=_axes(x, dim), ddof=int(ddof), keepdims=keepdim)


rule("reduction", "var.correction")(functools.partial(_spread, "var"))
rule("reduction", "std.correction")(functools.partial(_spread, "std"))


@rule("reduction", "linalg_vector_norm")
def _norm(result: Result, x: Operand, order: Any = 2, *rest: Any, **settings: Any) -> Term:
    require(order == 2, "a norm other than the 2-norm")
    return _accumulate("norm", result, x, *rest, **settings)


def _scan(function: str, result: Result, x: Operand, dim: int, *, dtype: Any = None) -> Term:
    elements = _in_result_type(result, x)
    return call(function, elements, axis=dim) if x.shape else elements


rule("reduction", "cumsum")(functools.partial(_scan, "cumsum"))
rule("reduction", "cumprod")(functools.partial(_scan, "cumprod"))


# ---- Views. These rules serve only within a kernel: a view of memory is just strides. ----


def only_changes_units(before: Sequence[Any], after: Sequence[Any]) -> bool:
    """Whether a reshape just adds and removes axes of length 1."""
    return [n for n in before if n != 1] == [n for n in after if n != 1]


@rule("view", "view _unsafe_view alias detach unsqueeze squeeze squeeze.dim squeeze.dims")
def _reshape(result: Result, x: Operand, *settings: Any) -> Term:
    if x.shape == result.shape:
        return x.whole(result)
    return f.reshape(x.whole(result), result.sizes(result.shape))


@rule("view", "expand")
def _expand(result: Result, x: Operand, size: Any, *, implicit: bool = False) -> Term:
    return x.term


@rule("view", "permute")
def _permute(result: Result, x: Operand, dims: Sequence[int]) -> Term:
    return f.transpose(x.whole(result), dims) if len(dims) > 1 else x.whole(result)


@rule("view", "t transpose.int")
def _transpose(result: Result, x: Operand, first: int = 0, second: int = -1) -> Term:
    return f.swapaxes(x.whole(result), first, second) if len(x.shape) > 1 else x.whole(result)


def _along(x: Operand, dim: int, entry: Any) -> tuple[Any, ...]:
    """A subscript with one entry that matters."""
    return (*[_ALL] * (dim % len(x.shape)), entry)


@rule("view", "slice.Tensor")
def _slice(
    result: Result, x: Operand, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Term:
    return f.subscript(x.whole(result), _along(x, dim, (":", start, end, step)))


@rule("view", "select.int")
def _select_one(result: Result, x: Operand, dim: int, index: Any) -> Term:
    return f.subscript(x.whole(result), _along(x, dim, index))


# ---- Joins ----


@rule("move", "cat")
def _cat(result: Result, tensors: Sequence[Operand], dim: int = 0) -> Term:
    parts = [x.whole(result, result.dtype) for x in tensors if 0 not in x.shape]
    return f.concatenate(parts, axis=dim) if len(parts) > 1 else parts[0]


@rule("move", "stack")
def _stack(result: Result, tensors: Sequence[Operand], dim: int = 0) -> Term:
    return f.stack([x.whole(result, result.dtype) for x in tensors], axis=dim)


@rule("move", "constant_pad_nd")
def _pad(result: Result, x: Operand, widths: Sequence[Any], value: Any = 0) -> Term:
    require(widths and all(n >= 0 for n in widths), "no border, or a negative one")
    pairs = [(0, 0)] * (len(x.shape) - len(widths) // 2)
    pairs += reversed(list(zip(widths[::2], widths[1::2], strict=True)))
    filling = result.constant(number_as(value, x.dtype)).to(x.dtype)
    return f.pad(x.whole(result), pairs, constant_values=filling)


@rule("move", "slice_scatter")
def _assign_slice(
    result: Result,
    x: Operand,
    part: Operand,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Term:
    return f.assigned(x.whole(result), _along(x, dim, (":", start, end, step)), part.to(x.dtype))


@rule("move", "select_scatter")
def _assign_one(result: Result, x: Operand, part: Operand, dim: int, index: Any) -> Term:
    return f.assigned(x.whole(result), _along(x, dim, index), part.to(x.dtype))


@rule("move", "flip")
def _flip(result: Result, x: Operand, dims: Sequence[int]) -> Term:
    return f.flip(x.whole(result), dims) if dims and x.shape else x.whole(result)


@rule("move", "roll")
def _roll(result: Result, x: Operand, shifts: Sequence[Any], dims: Sequence[int] = ()) -> Term:
    require(x.shape and dims, "no axis")
    return f.roll(x.whole(result), shifts, dims)


# ---- Look-ups ----


def _indices(result: Result, index: Operand, counts_back: bool = False) -> Term:
    require(result.device.type == "cpu", "a GPU kernel cannot report an index out of range")
    require(index.dtype in (torch.int32, torch.int64), "a mask as an index")
    term = index.whole(result, torch.int64)
    return term if counts_back else f.where(term < 0, _FAR, term)


@rule("move", "embedding")
def _embedding(result: Result, table: Operand, index: Operand, *for_gradients: Any) -> Term:
    return f.take(table.whole(result), _indices(result, index), axis=0)


@rule("move", "index_select")
def _index_select(result: Result, x: Operand, dim: int, index: Operand) -> Term:
    require(x.shape and index.shape, "a scalar")
    return f.take(x.whole(result), _indices(result, index), axis=dim)


@rule("move", "gather")
def _gather(
    result: Result, x: Operand, dim: int, index: Operand, *, sparse_grad: bool = False
) -> Term:
    require(x.shape and len(x.shape) == len(index.shape), "a scalar")
    others = [axis for axis in range(len(x.shape)) if axis != dim % len(x.shape)]
    require(all(x.shape[i] == index.shape[i] for i in others), "indices for only some of the rows")
    return f.take_along_axis(x.whole(result), _indices(result, index), axis=dim)


@rule("move", "index.Tensor")
def _index(result: Result, x: Operand, indices: Sequence[Operand | None]) -> Term:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    require(len(given) == 1, "several tensors of indices")
    axis, index = given[0]
    return f.take(x.whole(result), _indices(result, index, counts_back=True), axis=axis)
