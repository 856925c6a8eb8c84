"""The losses of a classifier. Axis 1 of the scores numbers the classes."""

from collections.abc import Callable

import numpy as np

from ._operators import Node, operator
from ._reductions import REDUCTIONS, reduce
from ._tensors import Arrangement, Array, Tensor, call, cast, constant, reshape, where, widen


def _at_labels(table: Tensor, labels: Tensor) -> Tensor:
    """Both have the scores' rank, and the labels have length 1 on axis 1."""

    def take(entries: Array, at: Array) -> Array:
        for label in at[(at < 0) | (at >= entries.shape[1])][:1]:
            raise ValueError(f"label {label} is out of range for {entries.shape[1]} classes")
        return np.take_along_axis(entries, at, 1)

    return Arrangement(table.dtype, labels.shape, (table, labels), take)


def _loss(node: Node, log_probability: Callable[[Tensor], Tensor]) -> Tensor:
    (x, given), weight = node.inputs[:2], node.optional(2)
    if x.rank < 2 or given.shape != x.shape[:1] + x.shape[2:]:
        raise ValueError(f"labels of shape {given.shape} do not fit scores of shape {x.shape}")
    labels = reshape(given, (x.shape[0], 1, *x.shape[2:]))
    counts = call("!=", labels, node.attributes.get("ignore_index", np.nan))
    labels = where(counts, labels, 0)
    dtype = widen(x).dtype
    weights: Tensor = constant(1, dtype)
    if weight:
        weights = widen(_at_labels(reshape(weight, (1, x.shape[1], *[1] * (x.rank - 2))), labels))
    weights = where(counts, weights, 0)
    losses = where(
        counts, call("negative", log_probability(widen(_at_labels(x, labels)))) * weights, 0
    )
    reduction = node.attributes["reduction"]
    if reduction == "none":
        return reshape(cast(losses, x.dtype), given.shape)
    if reduction not in ("sum", "mean"):
        raise ValueError(f"reduction is {reduction!r}, and must be 'none', 'sum' or 'mean'")
    axes = tuple(range(x.rank))
    total, count = (REDUCTIONS["ReduceSum"](terms, axes, False) for terms in (losses, weights))
    return cast(total if reduction == "sum" else total / count, x.dtype)


operator("NegativeLogLikelihoodLoss")(lambda node: _loss(node, lambda picked: picked))


def _log_softmax_of(x: Tensor) -> Callable[[Tensor], Tensor]:
    """For any elements of x's rows, so that a loss need not store the whole log-softmax. The
    maximum's own 1 stays out of the sum, where it would swamp a small remainder."""
    peak = REDUCTIONS["ReduceMax"](x, (1,), True)
    is_peak = call("==", d := x - peak, 0)
    ties = reduce("sum", cast(is_peak, x.dtype), (1,)) - 1
    rest = reduce("sum", where(is_peak, 0, call("exp", d)), (1,))
    return lambda elements: elements - peak - call("log1p", ties + rest)


@operator("SoftmaxCrossEntropyLoss")
def _softmax_cross_entropy_loss(node: Node) -> list[Tensor]:
    x = widen(node.inputs[0])
    log_probability = _log_softmax_of(x)
    return [_loss(node, log_probability), cast(log_probability(x), node.inputs[0].dtype)]
