"""What tracing has recorded of a graph's tensors: their layouts, and whether a kernel can use them.

A dynamic size is an expression in symbols, which a call reads from its arguments. Nothing here
compares PyTorch's symbolic integers, since that would add a guard and so cause recompiles.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from ._terms import TYPES, Shape, name_of

FxNode = Any


class Layout(NamedTuple):
    dtype: Any
    device: Any
    shape: Shape
    strides: Shape
    offset: Any


def example_of(node: FxNode) -> Any:
    """A fake tensor, a number, a tuple or None."""
    return node.meta.get("val")


def expression_of(size: Any) -> Any:
    if isinstance(size, int):
        return size
    expression = size.node.expr
    return int(expression) if expression.is_number else expression


def hint_of(number: Any) -> Any:
    """Its value in the call that was traced, or None if it depends on a tensor's elements."""
    return number if isinstance(number, int | float) else number.node.hint


def layout_of(tensor: Any) -> Layout:
    shape, strides = (tuple(map(expression_of, x)) for x in (tensor.shape, tensor.stride()))
    offset = expression_of(tensor.storage_offset())
    return Layout(tensor.dtype, tensor.device, shape, strides, offset)


def symbols_in(sizes: Iterable[Any]) -> set[Any]:
    return {x for size in sizes if not isinstance(size, int) for x in size.free_symbols}


def is_dense(tensor: Any) -> bool:
    """Whether it fills a block of memory from the start, in any order of its axes."""
    step = 1
    axes = zip(map(hint_of, tensor.stride()), map(hint_of, tensor.shape), strict=True)
    for stride, length in sorted(axes):
        if length > 1 and stride != step:
            return False
        step *= length
    return bool(hint_of(tensor.storage_offset()) == 0)


def is_in_order(tensor: Any) -> bool:
    """Whether it has the strides of a new tensor."""
    return layout_of(tensor).strides == layout_of(tensor.new_empty(tensor.shape)).strides


def why_unreadable(tensor: Any) -> str | None:
    if not isinstance(tensor, torch.Tensor):
        return "a value that is not a tensor"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        return "a tensor that is not plain"
    if tensor.dtype not in TYPES:
        return f"the type {name_of(tensor.dtype)}"
    if not _has_kernels(tensor.device):
        return f"the device {tensor.device}"
    if any(hint_of(x) is None for x in (*tensor.shape, *tensor.stride(), tensor.storage_offset())):
        return "a size that depends on the data"
    if any(hint_of(x) == 0 for x in tensor.shape):
        return "an empty tensor"
    return None


@functools.cache
def _has_kernels(device: Any) -> bool:
    if device.type == "cuda":
        return torch.version.hip is None and torch.cuda.get_device_capability(device) >= (7, 5)
    return bool(device.type == "cpu")
