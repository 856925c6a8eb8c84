"""NumPy's masked arrays. A result is masked wherever an input that it is computed from is."""

from typing import Any

import numpy as np

from .._core import Kernel
from .._graph import sources_of
from .._reader import program_of
from . import call_inner


def call(kernel: Kernel, inputs: list[Any], outs: list[Any]) -> list[Any]:
    program = program_of(kernel)
    _refuse_reducing_masked(kernel, inputs)
    masked = [[inputs[i] for i in own if np.ma.isMA(inputs[i])] for own in program.sources]
    for out, sources in zip(outs, masked, strict=True):
        if sources and out is not None and not np.ma.isMA(out):
            raise TypeError("out must be a masked array too, or the mask would be lost")
    results = call_inner(kernel, map(_data, inputs), list(map(_data, outs)))
    # An output's mask may be an input's, so all are worked out before any is set.
    masks = list(map(_union_of_masks, masked, results))
    return list(map(_with_mask, results, masks, masked, outs))


def _refuse_reducing_masked(kernel: Kernel, inputs: list[Any]) -> None:
    program = program_of(kernel)
    values = dict(zip(program.inputs, inputs, strict=True))
    for source in sources_of(program.reductions, values):
        if np.ma.is_masked(values[source]):
            raise ValueError(
                f"{source.template!r} has masked or missing elements, which a reduction cannot "
                "skip; fill them first"
            )


def _data(value: Any) -> Any:
    return value.data if np.ma.isMA(value) else value


def _union_of_masks(sources: list[Any], result: Any) -> Any:
    if not sources:
        return None
    union = np.zeros(result.shape, bool)
    for source in filter(np.ma.is_masked, sources):
        union |= source.mask
    return union


def _with_mask(result: Any, mask: Any, sources: list[Any], out: Any) -> Any:
    if np.ma.isMA(out):
        out.mask = False if mask is None else mask
        return out
    if mask is None:
        return result
    array: Any = np.ma.MaskedArray(result, mask, fill_value=_fill_value(sources, result.dtype))
    return array if array.ndim else array[()]


def _fill_value(sources: list[Any], dtype: Any) -> Any:
    """A file's marker for missing data survives arithmetic, as it does in np.ma."""
    for source in sources:
        fits = source is not np.ma.masked and np.can_cast(source.dtype, dtype)
        with np.errstate(over="ignore"):  # The default, 1e20, is infinite in float16.
            if fits and source.fill_value != np.ma.default_fill_value(source):
                return source.fill_value
    return None
