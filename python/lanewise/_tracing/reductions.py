"""What NumPy's and SciPy's functions along axes mean. operations.py says what a builder is."""

from typing import Any

import numpy as np

from .._core import Node
from .._functions import as_axis
from .._graphs import call
from .._wrapped.masked import neutral
from .operands import ArrayStandIn, Operands, fixed
from .operations import Builder, astype

_COMBINED_BY = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
"""How `initial` joins the result."""

_MAY_SKIP = (*_COMBINED_BY, "any", "all", "mean", "count_nonzero")


def _reduce(
    name: str,
    operands: Operands,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    where: Any = True,
    initial: Any = None,
    **constants: Any,
) -> Node:
    options = {"axis": as_axis(axis), "keepdims": bool(keepdims), **constants}
    mask = None if where is True else operands.node(where)
    if issubclass(type(a), ArrayStandIn) and a._value.selection:
        if mask or axis is not None or keepdims:
            operands.refuse_selection()
        a, mask = a._value.node, a._value.selection
    if (mask and name not in _MAY_SKIP) or (initial is not None and name not in _COMBINED_BY):
        operands.recording.refuse(f"{name} cannot be traced with where=, initial= or on x[mask]")
    if dtype is not None and name not in ("sum", "prod", "nansum") and np.dtype(dtype).kind != "f":
        operands.recording.refuse(f"{name} cannot be traced with dtype={np.dtype(dtype)}")
    x = operands.node(a) if dtype is None else astype(operands, a, dtype)
    result = _reduce_where(name, operands, x, mask, options) if mask else call(name, x, **options)
    if initial is not None:
        result = call(_COMBINED_BY[name], result, astype(operands, initial, operands.dtype(result)))
    elif mask and name in ("max", "min"):
        operands.forbid(name, call("not", call("any", mask, **options)), "that has no elements")
    return result if dtype is None else astype(operands, result, dtype)


def _reduce_where(name: str, operands: Operands, x: Node, mask: Node, options: Any) -> Node:
    dtype = operands.dtype(x)
    filled = call("where", mask, x, neutral(name, dtype))
    if name != "mean":
        return call(name, filled, **options)
    own = dtype if dtype.kind in "fc" else np.dtype(float)
    total = call("sum", call(np.promote_types(own, "f4").name, filled), **options)
    count = call("count_nonzero", call("where", x, mask, mask), **options)
    return call(own.name, call("divide", total, count))


def _plain(name: str) -> Builder:
    def build(
        operands: Operands,
        a: object,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: Any = False,
        where: Any = True,
        initial: Any = None,
    ) -> Node:
        return _reduce(
            name, operands, a, axis, dtype, keepdims=keepdims, where=where, initial=initial
        )

    return build


def _spread(name: str) -> Builder:
    def build(
        operands: Operands,
        a: object,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        correction: Any = None,
        keepdims: Any = False,
    ) -> Node:
        ddof = float(ddof if correction is None else correction)
        return _reduce(name, operands, a, axis, dtype, keepdims=keepdims, ddof=ddof)

    return build


def _scan(name: str) -> Builder:
    def build(operands: Operands, a: object, axis: Any = None, dtype: Any = None) -> Node:
        x = operands.strong(a) if dtype is None else astype(operands, a, dtype)
        if name.startswith("nan"):
            x = call("where", call("isnan", x), name == "nancumprod", x)
        result = call(name.removeprefix("nan"), x, axis=as_axis(axis))
        return result if dtype is None else astype(operands, result, dtype)

    return build


def _norm(
    operands: Operands, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Node:
    is_vector = operands.rank(x) == 1 if axis is None else not isinstance(axis, tuple)
    if not (ord is None or (is_vector and fixed(ord) == 2)):
        operands.recording.refuse(f"norm cannot be traced with ord={ord}")
    return _reduce("norm", operands, x, axis, keepdims=keepdims)


def _softmax(name: str) -> Builder:
    def build(operands: Operands, x: object, axis: Any = None) -> Node:
        _require_floats(name, operands, x)
        return operands.call(name, x, axis=as_axis(axis))

    return build


def _logsumexp(operands: Operands, a: object, axis: Any = None, *, keepdims: Any = False) -> Node:
    _require_floats("logsumexp", operands, a)
    return _reduce("logsumexp", operands, a, axis, keepdims=keepdims)


def _require_floats(name: str, operands: Operands, x: object) -> None:
    if operands.dtype(x).kind != "f":
        operands.recording.refuse(f"{name} cannot be traced on {operands.dtype(x)}; cast it")


METHODS = ["sum", "prod", "mean", "max", "min", "any", "all", "argmax", "argmin", "var", "std"]
"""NumPy calls an array's own method for these, so each library has its own rules."""

SCANS = ["cumsum", "cumprod"]

FUNCTIONS: dict[object, Builder] = {
    **{getattr(np, name): _plain(name) for name in METHODS},
    **{getattr(np, name): _plain(name) for name in ["nansum", "nanmean", "nanmax", "nanmin"]},
    **{getattr(np, name): _spread(name) for name in ["var", "std", "nanvar", "nanstd"]},
    **{getattr(np, name): _scan(name) for name in [*SCANS, "nancumsum", "nancumprod"]},
    np.amax: _plain("max"),
    np.amin: _plain("min"),
    np.count_nonzero: _plain("count_nonzero"),
    np.linalg.norm: _norm,
}

SCIPY_FUNCTIONS: dict[str, Builder] = {
    "softmax": _softmax("softmax"),
    "log_softmax": _softmax("log_softmax"),
    "logsumexp": _logsumexp,
}
"""By their names in scipy.special, which may not be loaded."""
