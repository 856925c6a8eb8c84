"""Arrays of other kinds than NumPy's own, on their way into the extension.

The extension calls this for whatever is not an ndarray or a number. It gets an ndarray, a DLPack
capsule or a number to read, and the array's kind if results can be of that kind too.
"""

from array import ArrayType
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._kinds import KINDS, Kind, TrackedError, export_dlpack, numpy_dtype, overrides_arithmetic
from ._wrapped import ArrowColumn, WrappedError, is_instance, layers_of

__all__ = ["adapt_input", "adapt_output", "numpy_dtype"]  # The extension calls these.

_FLAT_SEQUENCES = (str, bytes, bytearray, memoryview, range, ArrayType)
_ARROW_CLASSES = ("Array", "ChunkedArray", "RecordBatch", "Table")


def adapt_input(value: Any, name: str) -> tuple[object, Kind | None]:
    _refuse_wrapped(value, name)
    if kind := kind_of(value):
        return kind.export(value, name), kind
    if (
        not isinstance(value, np.ndarray)
        and hasattr(value, "__dlpack__")
        and not _arrow_columns(value)
    ):
        refuse_own_arithmetic(value, name)
        return export_dlpack(value, name), None
    return convert(value, name), None


def adapt_output(value: Any, name: str) -> tuple[object, Kind | None]:
    _refuse_wrapped(value, name)
    if kind := kind_of(value):
        return kind.export_output(value), kind
    refuse_own_arithmetic(value, name)
    if isinstance(value, np.ndarray):
        return np.asarray(value), None
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"out must be an array or a tuple of arrays, not {type(value).__name__}")
    return export_dlpack(value, name), None


def kind_of(value: object) -> Kind | None:
    return next((k for k in KINDS if is_instance(value, k.module_name, k.class_name)), None)


def refuse_own_arithmetic(value: Any, name: str) -> None:
    """Its numbers alone would give wrong answers, as those of kilometres and metres do."""
    usual = np.ndarray.__array_ufunc__
    is_own = getattr(type(value), "__array_ufunc__", usual) not in (usual, None)
    is_own |= isinstance(value, np.ndarray) and overrides_arithmetic(type(value), np.ndarray)
    if not is_own:
        return
    is_plain_index = is_instance(value, "pandas", "Index") and isinstance(value.dtype, np.dtype)
    if not (is_plain_index or layers_of(value) or kind_of(value)):
        raise TypeError(
            f"{name!r} is of the class {type(value).__name__}, whose arithmetic is its own; "
            "pass a plain array"
        )


def convert(value: Any, name: str) -> Any:
    """np.asarray, unless that might lose something."""
    if value is None:
        raise TypeError(f"{name!r} is None, where an array or a number is needed")
    refuse_own_arithmetic(value, name)
    if kind := kind_of(value):
        try:
            kind.export(value, name)  # What a call would refuse is refused here too.
        except TrackedError as error:  # A copy could not be followed.
            raise ValueError(str(error)) from None
    elif hasattr(type(value), "__array__") and not isinstance(value, np.ndarray | np.generic):
        return _convert_foreign(value, name)
    elif isinstance(value, Sequence) and not isinstance(value, _FLAT_SEQUENCES):
        return _convert_sequence(value, name)
    return np.asarray(value)


def _convert_foreign(value: Any, name: str) -> Any:
    """An `__array__` may turn nulls, dates or mixed columns into floats. So the class must show
    that it does not: it has the NumPy type of what it gives, or gives its memory as it lies."""
    if columns := _arrow_columns(value):
        array = np.asarray(value)
        has_one_type = all(np.asarray(column[:0]).dtype == array.dtype for column in columns)
        is_whole = has_one_type and not any(np.asarray(x.is_null()).any() for x in columns)
    elif isinstance(getattr(value, "dtype", None), np.dtype):
        array = np.asanyarray(value)
        is_whole = array.dtype == value.dtype
    else:
        try:
            array, is_whole = np.asanyarray(value, copy=False), True
        except (RuntimeError, TypeError, ValueError):
            is_whole = False
    if not is_whole or np.ma.isMA(array):
        raise TypeError(
            f"{name!r} is of the class {type(value).__name__}, and may lose nulls or types as a "
            "NumPy array; convert it yourself, to a masked array if it has nulls"
        )
    return convert(array, name)


def _arrow_columns(value: Any) -> list[Any]:
    if is_instance(value, "polars", "DataFrame"):
        return list(value.get_columns())
    if any(is_instance(value, "pyarrow", name) for name in _ARROW_CLASSES):
        return list(getattr(value, "columns", [value]))
    return []


def _convert_sequence(items: Sequence[Any], name: str) -> Any:
    types = _check_items(items, name)
    array = np.asarray(items)
    if types == {int} and array.size and array.dtype.kind == "f":
        raise ValueError(f"{name!r} has integers that no one type holds; pass them as floats")
    return array


def _check_items(items: Sequence[Any], name: str) -> set[type]:
    """Gives their types, at any depth."""
    types = set(map(type, items))
    if types <= {bool, int, float, complex}:
        return types
    for item in items:
        if isinstance(item, list | tuple):
            types |= _check_items(item, name)
        elif not layers_of(item) or isinstance(item, ArrowColumn):
            convert(item, f"{name}[...]")
        elif np.ndim(item) > 0 or np.ma.is_masked(item):
            raise TypeError(
                f"{name!r} is a sequence that holds a {type(item).__name__}; "
                "join its items into one with their own library"
            )
    return types - {list, tuple}


def _refuse_wrapped(value: object, name: str) -> None:
    if layers_of(value):
        raise WrappedError(f"{name!r} is a {type(value).__name__}; pass a plain array or a dtype")
