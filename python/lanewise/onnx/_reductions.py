"""Reductions, scans, softmax and the normalisations.

A result that its type can hold must not overflow or vanish on the way, as 3e20 squared would in
float32. So sums are taken in float64, which has room for the square of any narrower number. A
float64 row that is very large or very small is first scaled by a power of two, which is exact.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike
from onnx.helper import tensor_dtype_to_np_dtype

from ._operators import Node, operator
from ._tensors import (
    Shape,
    Tensor,
    call,
    cast,
    constant,
    is_integer,
    move,
    reshape,
    take_slices,
    where,
    widen,
)

Reduction = Callable[[Tensor, Shape, bool], Tensor]


def _reduced_shape(x: Tensor, axes: Shape, keepdims: bool) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)


def reduce(
    function: str, x: Tensor, axes: Shape, keepdims: bool = True, dtype: DTypeLike | None = None
) -> Tensor:
    if not axes:
        return reduce(function, reshape(x, (*x.shape, 1)), (x.rank,), False, dtype)
    axis, shape = axes[0] if len(axes) == 1 else axes, _reduced_shape(x, axes, keepdims)
    return call(function, x, dtype=dtype, shape=shape, axis=axis, keepdims=keepdims)


def _count(x: Tensor, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _scale(x: Tensor, axes: Shape, keepdims: bool = True) -> Tensor:
    """For each row, the factor that keeps its squares and their sum within float64's range."""
    if x.dtype != np.float64 or _count(x, axes) == 0:
        return constant(1.0)
    peak = reduce("max", call("abs", x), axes, keepdims)
    return where(peak > 2.0**400, 2.0**-600, where(peak < 2.0**-400, 2.0**600, 1.0))


def _scaled(x: Tensor, axes: Shape) -> Tensor:
    return x * _scale(x, axes) if x.dtype == np.float64 else cast(x, np.float64)


def _norm(order: int, x: Tensor, axes: Shape, keepdims: bool = True) -> Tensor:
    total = reduce("sum", call("abs" if order == 1 else "square", x), axes, keepdims)
    return total if order == 1 else call("sqrt", total)


def _in_range(reduction: Reduction, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    return reduction(_scaled(x, axes), axes, keepdims) / _scale(x, axes, keepdims)


def _sum(order: int, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    """Of the elements, or of their squares. Integers may wrap on the way, since they wrap back."""
    terms = x if is_integer(x) else _scaled(x, axes)
    total = reduce("sum", terms if order == 1 else call("square", terms), axes, keepdims)
    for _ in range(0 if is_integer(x) else order):
        total /= _scale(x, axes, keepdims)
    return total


def _log_sum(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    total = reduce("sum", _scaled(x, axes), axes, keepdims)
    return call("log", total) - call("log", _scale(x, axes, keepdims))


def _log_sum_exp(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    return reduce("logsumexp", cast(x, np.float64) if is_integer(x) else x, axes, keepdims)


def _mean(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    if not is_integer(x):
        return _in_range(partial(reduce, "mean"), x, axes, keepdims)
    # Each element is divided first, and what that leaves is added up apart.
    count = constant(_count(x, axes), f"{x.dtype.kind}8")
    whole, rest = (
        reduce("sum", call(symbol, x, count, dtype=count.dtype), axes, keepdims)
        for symbol in ["//", "%"]
    )
    floor = whole + call("//", rest, count)
    return floor + call("and", floor < 0, call("%", rest, count) > 0)


def _product(x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    if is_integer(x):
        return reduce("prod", x, axes, keepdims)
    # No scale suits every partial product. Logarithms show whether one left the range, and are
    # less exact, so they give the result only then.
    x = cast(x, np.float64)
    direct = reduce("prod", x, axes, keepdims)
    exponent = reduce("sum", call("log2", call("abs", x)), axes, keepdims)
    safe = reduce("prod", call("sign", x), axes, keepdims) * call("exp2", exponent)
    return where(call("abs", call("log2", call("abs", direct)) - exponent) < 1e-10, direct, safe)


def _extreme(function: str, x: Tensor, axes: Shape, keepdims: bool = True) -> Tensor:
    if _count(x, axes) > 0:
        return reduce(function, x, axes, keepdims)
    # Of no elements, ONNX wants the type's limit, to which a cast saturates.
    limit = constant(-math.inf if function == "max" else math.inf)
    shape = _reduced_shape(x, axes, keepdims)
    limit_in_type = limit > 0 if x.dtype == bool else cast(limit, x.dtype)
    return move("broadcast_to", limit_in_type, shape)


REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": partial(_norm, 1),
    "ReduceL2": partial(_in_range, partial(_norm, 2)),
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(_extreme, "max"),
    "ReduceMean": _mean,
    "ReduceMin": partial(_extreme, "min"),
    "ReduceProd": _product,
    "ReduceSum": partial(_sum, 1),
    "ReduceSumSquare": partial(_sum, 2),
}


def _reduce_node(reduction: Reduction, node: Node) -> Tensor:
    x = node.inputs[0]
    axes = normalize_axis_tuple(node.integers(1, "axes") or (), x.rank)
    if not axes and not node.attributes.get("noop_with_empty_axes"):
        axes = tuple(range(x.rank))
    return cast(reduction(widen(x), axes, bool(node.attributes["keepdims"])), x.dtype)


for _name, _reduction in REDUCTIONS.items():
    operator(_name)(partial(_reduce_node, _reduction))


def _axes_from(first: int, x: Tensor) -> Shape:
    return tuple(range(first, x.rank))


def _pool(reduction: Reduction, node: Node) -> Tensor:
    x = node.inputs[0]
    return cast(reduction(x, _axes_from(2, x), True), x.dtype)


def _find_extreme(function: str, node: Node) -> Tensor:
    x, axis, keepdims = node.inputs[0], node.axis(), bool(node.attributes["keepdims"])
    if not node.attributes.get("select_last_index"):
        return reduce(function, x, (axis,), keepdims, np.int64)
    flipped = move("flip", x, axis)
    return constant(x.shape[axis] - 1) - reduce(function, flipped, (axis,), keepdims, np.int64)


operator("GlobalAveragePool")(partial(_pool, _mean))
operator("GlobalMaxPool")(partial(_pool, REDUCTIONS["ReduceMax"]))
operator("ArgMax")(partial(_find_extreme, "argmax"))
operator("ArgMin")(partial(_find_extreme, "argmin"))


def _scan(function: str, identity: int, node: Node) -> Tensor:
    x = node.inputs[0]
    (axis,) = normalize_axis_tuple(node.integers(1) or (), x.rank)

    def oriented(y: Tensor) -> Tensor:
        return move("flip", y, axis) if node.attributes["reverse"] else y

    terms = oriented(x)
    if node.attributes["exclusive"] and x.shape[axis] > 0:
        first = constant(np.full(_reduced_shape(x, (axis,), True), identity, x.dtype))
        terms = move("concatenate", (first, take_slices(terms, {axis: slice(-1)})), axis)
    wide = terms if is_integer(x) else cast(terms, np.float64)
    return oriented(call(function, wide, dtype=x.dtype, axis=axis))


operator("CumSum")(partial(_scan, "cumsum", 0))
operator("CumProd")(partial(_scan, "cumprod", 1))


def _row_axes(node: Node) -> Shape:
    """Until version 13, a row was everything from the axis on."""
    return (node.axis(),) if node.version >= 13 else _axes_from(node.axis(), node.inputs[0])


operator("Softmax")(lambda node: call("softmax", node.inputs[0], axis=_row_axes(node)))
operator("LogSoftmax")(lambda node: call("log_softmax", node.inputs[0], axis=_row_axes(node)))


@operator("Hardmax")
def _hardmax(node: Node) -> Tensor:
    x, axes = node.inputs[0], _row_axes(node)
    if 0 in x.shape:
        return x
    length, after = _count(x, axes), x.shape[axes[-1] + 1 :]
    rows = reshape(x, (*x.shape[: axes[0]], length, *after))
    first = reduce("argmax", rows, axes[:1], dtype=np.int64)
    positions = constant(np.arange(length).reshape(length, *[1] * len(after)))
    return reshape(call("==", first, positions, dtype=x.dtype), x.shape)


class Moments:
    """Of the scaled rows, in float64. Rows that are not centred count as having a mean of 0."""

    def __init__(self, node: Node, x: Tensor, axes: Shape, is_centred: bool = True) -> None:
        self.scale, deviation = _scale(x, axes), _scaled(x, axes)
        self.mean: Tensor = constant(0.0)
        # The mean of equal float64s may miss them by a rounding. A second pass takes that out.
        for _ in range(is_centred * (2 if x.dtype == np.float64 else 1)):
            part = reduce("mean", deviation, axes)
            self.mean, deviation = self.mean + part, deviation - part
        self.deviation, self.variance = deviation, reduce("mean", call("square", deviation), axes)
        # This is 1 / sqrt(variance + epsilon), without the scale's square, which would not fit.
        if (epsilon := node.attributes.get("epsilon", 0)) < 0:
            raise ValueError(f"epsilon is {epsilon}, and must not be negative")
        floor = self.scale * math.sqrt(epsilon)
        self.inverse = call("/", 1, call("hypot", call("sqrt", self.variance), floor))
        self.normalised = deviation * self.inverse


def _by_channel(x: Tensor, vectors: Iterable[Tensor]) -> list[Tensor]:
    return [reshape(vector, x.shape[1:2] + (1,) * (x.rank - 2)) for vector in vectors]


def _scale_channels(node: Node, normalised: Tensor) -> Tensor:
    x = node.inputs[0]
    scale, bias = _by_channel(x, node.inputs[1:3])
    return cast(cast(normalised, widen(x).dtype) * scale + bias, x.dtype)


@operator("LayerNormalization")
def _layer_normalization(node: Node) -> list[Tensor]:
    x, scale, *bias = node.inputs
    rows = Moments(node, x, _axes_from(node.axis(), x))
    y = sum(bias, start=cast(rows.normalised, x.dtype) * scale)
    stash = tensor_dtype_to_np_dtype(node.attributes["stash_type"])
    return [y, cast(rows.mean / rows.scale, stash), cast(rows.inverse * rows.scale, stash)]


@operator("RMSNormalization")
def _rms_normalization(node: Node) -> Tensor:
    x, scale = node.inputs
    rows = Moments(node, x, _axes_from(node.axis(), x), is_centred=False)
    return scale * cast(rows.normalised, x.dtype)


@operator("InstanceNormalization")
def _instance_normalization(node: Node) -> Tensor:
    x = node.inputs[0]
    return _scale_channels(node, Moments(node, x, _axes_from(2, x)).normalised)


@operator("GroupNormalization", since=21)
def _group_normalization(node: Node) -> Tensor:
    x, count = node.inputs[0], node.attributes["num_groups"]
    if x.rank < 2 or count < 1 or x.shape[1] % count:
        raise ValueError(f"the channels of shape {x.shape} do not make {count} groups")
    groups = reshape(x, (x.shape[0], count, math.prod(x.shape[1:]) // count))
    normalised = cast(Moments(node, groups, (2,)).normalised, x.dtype)
    return _scale_channels(node, reshape(normalised, x.shape))


@operator("BatchNormalization", since=9)
def _batch_normalization(node: Node) -> list[Tensor]:
    x, running = widen(node.inputs[0]), node.inputs[3:]
    if not node.attributes.get("training_mode"):
        mean, variance = _by_channel(x, map(widen, running))
        inverse = call("/", 2, call("sqrt", variance + node.attributes["epsilon"]))
        # The difference of two halves cannot overflow.
        return [_scale_channels(node, (x * 0.5 - mean * 0.5) * inverse)]
    rows, momentum = Moments(node, x, (0, *_axes_from(2, x))), node.attributes["momentum"]
    shares = [new * (1 - momentum) / rows.scale for new in [rows.mean, rows.variance]]
    updated = (
        cast(reshape(share, old.shape) + cast(old, np.float64) * momentum, old.dtype)
        for old, share in zip(running, [shares[0], shares[1] / rows.scale], strict=True)
    )
    return [_scale_channels(node, rows.normalised), *updated]


@operator("MeanVarianceNormalization")
def _mean_variance_normalization(node: Node) -> Tensor:
    x = node.inputs[0]
    rows = Moments(node, x, normalize_axis_tuple(node.attributes["axes"] or range(x.rank), x.rank))
    divisor = call("sqrt", rows.variance) + rows.scale * node.attributes.get("epsilon", 1e-9)
    return cast(rows.deviation / divisor, x.dtype)


@operator("LpNormalization")
def _lp_normalization(node: Node) -> Tensor:
    x, order, axes = node.inputs[0], node.attributes["p"], (node.axis(),)
    if order not in (1, 2):
        raise ValueError(f"p is {order}, and must be 1 or 2")
    scaled = _scaled(x, axes)
    norm = _norm(order, scaled, axes)
    return cast(where(call("==", norm, 0), 0, scaled / norm), x.dtype)
