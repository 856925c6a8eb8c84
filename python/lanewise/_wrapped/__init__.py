"""Arrays that wrap others, and add labels, laziness or a mask.

A kernel that meets one comes here, in place of running. The module for the outermost kind takes
that layer off, calls the kernel again, and puts the layer on the results. It is imported only then,
so its library is loaded already.
"""

import functools
import importlib
import sys
from abc import ABC
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .._kinds import TORCH, TrackedError, never_compiled

if TYPE_CHECKING:
    from .._core import Kernel

_TRACERS = "lanewise._tracing.tracers"

# Outermost first: a class's module and name, and the module whose `call` unwraps it.
_LAYERS = [
    (_TRACERS, "Tracer", _TRACERS),
    ("lanewise._wrapped", "ArrowColumn", "lanewise._wrapped.arrow"),
    ("xarray", "DataArray", "lanewise._wrapped.xarray"),
    ("xarray", "Variable", "lanewise._wrapped.xarray"),
    ("xarray", "Dataset", "lanewise._wrapped.xarray"),
    ("pandas", "Series", "lanewise._wrapped.pandas"),
    ("pandas", "DataFrame", "lanewise._wrapped.pandas"),
    ("dask.array", "Array", "lanewise._wrapped.dask"),
    ("dask.dataframe", "Series", "lanewise._wrapped.dask"),
    ("dask.dataframe", "DataFrame", "lanewise._wrapped.dask"),
    ("numpy.ma", "MaskedArray", "lanewise._wrapped.masked"),
]


class ArrowColumn(ABC):  # noqa: B024 (It only recognises other classes.)
    """Has Arrow's C interface, and is neither a table nor an array of pandas or xarray."""

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        exports = hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__")
        return exports and not any(hasattr(kind, name) for name in ("columns", "axes", "dims"))


class WrappedError(TypeError):
    """An operand has no memory of its own to read. A call goes on in `call_wrapped`."""


DIVERTING_ERRORS = (WrappedError, TrackedError)
"""The errors after which the extension comes here."""


def is_instance(value: object, module: str, class_name: str) -> bool:
    """Imports nothing: a class whose module is not loaded has no instances."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def layers_of(value: object) -> list[int]:
    """The rows of the table that it belongs to. Most values have none."""
    kind: Any = type(value)
    return _layers_of_type(kind)


@functools.lru_cache(maxsize=256)
def _layers_of_type(kind: type) -> list[int]:
    classes = (getattr(sys.modules.get(module), name, ()) for module, name, _ in _LAYERS)
    return [row for row, wrapper in enumerate(classes) if issubclass(kind, wrapper)]


def call_wrapped(kernel: "Kernel", operands: list[Any]) -> Any:
    """The operands are the inputs, and then an array or None for each output."""
    rows = [row for operand in operands for row in layers_of(operand)]
    count = len(kernel.inputs)
    if rows:
        *_, layer = _LAYERS[min(rows)]
        if "torch" in sys.modules and layer != _TRACERS:
            _refuse_tracked(kernel, operands[:count])
        results = importlib.import_module(layer).call(kernel, operands[:count], operands[count:])
    else:  # Whether PyTorch follows a tensor does not show in its class.
        results = _call_tracked(kernel, operands[:count], operands[count:])
    return results[0] if len(results) == 1 else tuple(results)


@never_compiled
def _call_tracked(kernel: "Kernel", inputs: list[Any], outs: list[Any]) -> Any:
    return importlib.import_module("lanewise._operator").call(kernel, inputs, outs)


def _refuse_tracked(kernel: "Kernel", inputs: list[Any]) -> None:
    """A labelled, masked or lazy result could not hold a gradient."""
    for name, value in zip(kernel.inputs, inputs, strict=True):
        if is_instance(value, "torch", "Tensor"):
            try:
                TORCH.check(value, name)
            except TrackedError:
                raise ValueError(
                    f"{name!r} has a gradient to record, or is traced, which a labelled, masked or "
                    "lazy result cannot be; pass plain arrays beside it, or its .detach()"
                ) from None


def call_inner(kernel: "Kernel", inputs: Iterable[object], outs: list[Any]) -> list[Any]:
    results = kernel(*inputs, out=tuple(outs))
    return [results] if len(outs) == 1 else list(results)
