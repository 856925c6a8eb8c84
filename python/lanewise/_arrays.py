"""Arrays of other kinds than NumPy's own, on their way into the extension.

The extension calls this for whatever is not an ndarray or a number. It gets an ndarray or a DLPack
capsule to read, and the array's kind if results can be of that kind too.
"""

import sys
from typing import Any

import numpy as np

from ._kinds import KINDS, TORCH, Kind, export_dlpack, numpy_dtype
from ._wrapped import WrappedError, is_instance, layers_of

__all__ = ["adapt_input", "adapt_output", "numpy_dtype", "torch_shortcut"]


def adapt_input(value: Any, name: str) -> tuple[object, Kind | None]:
    _refuse_wrapped(value, name)
    if kind := kind_of(value):
        return kind.export(value, name), kind
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        return export_dlpack(value, name), None
    if value is None:
        raise TypeError(f"{name!r} is None, where an array or a number is needed")
    return np.asarray(value), None


def adapt_output(value: Any, name: str) -> tuple[object, Kind | None]:
    _refuse_wrapped(value, name)
    if kind := kind_of(value):
        return kind.export_output(value), kind
    if isinstance(value, np.ndarray):
        return np.asarray(value), None
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"out must be an array or a tuple of arrays, not {type(value).__name__}")
    return export_dlpack(value, name), None


def torch_shortcut() -> tuple[object, ...] | None:
    """What the extension needs to handle plain tensors by itself, if PyTorch offers that."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    api = getattr(tensor, "__dlpack_c_exchange_api__", None)
    return None if api is None else (tensor, api, TORCH, TORCH.module.empty_like)


def kind_of(value: object) -> Kind | None:
    return next((k for k in KINDS if is_instance(value, k.module_name, k.class_name)), None)


def _refuse_wrapped(value: object, name: str) -> None:
    if layers_of(value):
        raise WrappedError(f"{name!r} is a {type(value).__name__}; pass a plain array or a dtype")
