"""What NumPy's and SciPy's element-wise functions mean, as nodes with their types.

A builder takes the operation's Operands and then NumPy's own arguments, and gives a node. A ufunc
needs none if the language has a function of its name and meaning. To trace anything else, add its
builder to _UFUNCS or FUNCTIONS.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import Node, dtype_names
from .._functions import element_wise, literal_exponent
from .._graphs import call
from .._programs import cached_kernel
from .forms import as_numpy_dtype
from .operands import ArrayStandIn, Operands, fixed

Builder = Callable[..., Node]

# ---- ufuncs ----


_ARITHMETIC = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "fmod",
    "power",
)


def _is_short(value: Any) -> bool:
    """Whether it is a number that every float type holds exactly."""
    return type(value) in (bool, int, float) and abs(value) <= 16 and value * 16 % 1 == 0


def _rounded(operands: Operands, name: str, values: tuple[object, ...]) -> list[Node]:
    """NumPy rounds a Python number to a 16-bit float's type, and our arithmetic does not.

    So the number goes through `where(True, number, other)`, which gives it the other's type and is
    then folded away. A cast would need that type, and asking for it would make each call check it.
    """
    nodes = list(map(operands.node, values))
    if name not in _ARITHMETIC:
        return nodes
    own = 0 if operands.is_weak(values[0]) else 1
    if operands.is_weak(values[own]) and not _is_short(values[own]):
        graph, number = operands.recording.graph, nodes[own]
        if name == "divide":  # A divisor need not fit an integer array's type.
            number = graph.call("multiply", number, 1.0)
        nodes[own] = graph.call("where", True, number, nodes[1 - own])
    return nodes


def _special_exponent(value: Any) -> object:
    """What power must know of an exponent: NumPy gives these ones their own functions."""
    if isinstance(value, int | np.integer) and value < 0:
        return -1 if value == -1 else "negative"
    return next((special for special in (2, 0.5, -1) if value == special), None)


def _power(operands: Operands, base: object, exponent: object) -> Node:
    x, y = _rounded(operands, "power", (base, exponent))
    general = call("pow", x, literal_exponent(exponent) or y)
    special = operands.ask_scalar(exponent, _special_exponent)
    if special is None:
        is_signed = not operands.is_number(exponent) and operands.dtype(y).kind == "i"
        if is_signed and operands.dtype(general).kind == "i":
            reason = "of integers with a negative exponent; cast it to a float or an unsigned type"
            operands.forbid("power", call("<", y, 0), reason)
        return general
    dtype = operands.recording.example(general).dtype
    if dtype.kind in "iu" and special != 2:
        raise ValueError("Integers to negative integer powers are not allowed.")
    function = {2: "square", 0.5: "sqrt", -1: "reciprocal"}.get(special)
    return call(function, call(dtype.name, x)) if function else general


def _power_operator(operands: Operands, base: Any, exponent: object) -> Node:
    """An array's ** 2 is np.square, whose type differs for bools. A NumPy scalar's is not."""
    is_square = issubclass(type(base), ArrayStandIn) and operands.ask_scalar(exponent, _is_two)
    # Asking for every base's class would make each call check its type.
    if is_square and base._value.node.name.startswith(_MAY_GIVE_BOOLS):
        is_square = base._kind() is not np.bool_
    return operands.call("square", base) if is_square else _power(operands, base, exponent)


_MAY_GIVE_BOOLS = (
    *("real", "any", "all", "less", "greater", "equal", "not_", "is", "logical", "bitwise", "bool"),
)
"""How the names of such functions start."""


def _is_two(value: object) -> bool:
    return type(value) is int and value == 2


def _rescale(ufunc: np.ufunc) -> Builder:
    def multiply(operands: Operands, value: object) -> Node:
        (x,) = cast_for(operands, ufunc, [value])
        dtype = operands.dtype(x)
        factor = ufunc(np.promote_types(dtype, np.float32).type(1))
        return call(dtype.name, call("multiply", x, factor))

    return multiply


def cast_for(operands: Operands, ufunc: np.ufunc, values: Any, dtype: Any = None) -> list[Node]:
    """To the types of the loop that the ufunc would choose."""
    types = [
        kind
        if (kind := operands.ask_scalar(x, type)) in (int, float, complex)
        else operands.dtype(x)
        for x in values
    ]
    signature: Any = (*[None] * ufunc.nin, None if dtype is None else np.dtype(dtype))
    loop = ufunc.resolve_dtypes((*types, None), signature=signature)
    return [operands.call(own.name, x) for own, x in zip(loop, values, strict=False)]


def _in_floats(name: str, ufunc: np.ufunc, operands: Operands, *values: object) -> Node:
    return call(name, *cast_for(operands, ufunc, values))


_UFUNCS: dict[np.ufunc, Builder] = {
    np.power: _power,
    np.float_power: functools.partial(_in_floats, "pow", np.float_power),
    np.rint: functools.partial(_in_floats, "round", np.rint),
    np.fabs: functools.partial(_in_floats, "abs", np.fabs),
    **{ufunc: _rescale(ufunc) for ufunc in (np.deg2rad, np.radians, np.rad2deg, np.degrees)},
}


def _same_name(name: str, operands: Operands, *values: object) -> Node:
    return operands.recording.graph.call(name, *_rounded(operands, name, values))


_SPECIAL_FORMULAS = {
    "beta": "exp(betaln(a, b))",
    "cosm1": "-2 * sin(x / 2) ** 2",
    "exp10": "10 ** x",
    "exprel": "where(x == 0, 1, where(x == inf, x, expm1(x) / x))",
    "log_expit": "log_sigmoid(x)",
    "poch": "exp(-betaln(z, m) + gammaln(m))",
}
"""Of SciPy's ufuncs that the language lacks. It has the others under their own names."""

_NEED_POSITIVES = ("beta", "poch")


def _special(ufunc: np.ufunc, operands: Operands, *values: object) -> Node:
    name, nodes = ufunc.__name__, cast_for(operands, ufunc, values)
    if name not in _SPECIAL_FORMULAS:
        return call(name, *nodes)
    dtype = operands.dtype(nodes[0])
    for node in nodes if name in _NEED_POSITIVES else ():
        is_outside = call("or", call("<=", node, 0), call("isinf", node))
        operands.forbid(name, is_outside, "with an element that is not positive and finite")
    formula = cached_kernel(_SPECIAL_FORMULAS[name], "strict", "cpu")
    wide = [call(np.promote_types(dtype, float).name, node) for node in nodes]
    return call(dtype.name, operands.recording.graph.inline(formula, wide)[0])


def builder_of(operands: Operands, ufunc: np.ufunc, is_operator: bool) -> Builder:
    if ufunc in _UFUNCS:
        return _power_operator if is_operator and ufunc is np.power else _UFUNCS[ufunc]
    name = ufunc.__name__
    if ufunc.nout == 1 and (name in element_wise() or name in _SPECIAL_FORMULAS):
        if getattr(np, name, None) is ufunc:
            return functools.partial(_same_name, name)
        if getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
            return functools.partial(_special, ufunc)
    hint = f"; use lanewise.{name}" if name in element_wise() else ""
    operands.recording.refuse(f"the ufunc {name} cannot be traced{hint}")


# ---- Other functions. Their parameters have NumPy's names. ----


def _where(operands: Operands, condition: object, x: object, y: object, /) -> Node:
    node = operands.call("where", condition, x, y)
    return operands.strong(node) if operands.is_weak(x) and operands.is_weak(y) else node


def _clip(
    operands: Operands,
    a: object,
    a_min: object = None,
    a_max: object = None,
    *,
    min: object = None,
    max: object = None,
) -> Node:
    x = operands.strong(a)
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    if low is None and high is None:
        operands.may_share_memory(a)
    lo = x if low is None else operands.node(low)
    if high is None and operands.ask_scalar(low, type) is int:
        # Only clip takes an integer that is beyond x's type.
        high = 2**64 - 1 if operands.dtype(a).kind in "iu" else None
    return call("maximum", x, lo) if high is None else call("clip", x, lo, operands.node(high))


def astype(operands: Operands, x: object, /, dtype: Any, *, copy: bool = True) -> Node:
    name = as_numpy_dtype(dtype).name
    if name not in dtype_names:
        operands.recording.refuse(f"Lanewise has no type {dtype}")
    if not copy and operands.dtype(x) == name:
        operands.may_share_memory(x)
    return call(name, operands.strong(x))


def _round(operands: Operands, a: object, decimals: Any = 0) -> Node:
    """NumPy scales by a power of ten in the array's own type, rounds, and scales back."""
    dtype, decimals = operands.dtype(a), int(fixed(decimals))
    if decimals == 0 or (dtype.kind in "iu" and decimals > 0):
        return operands.call("float16" if dtype.kind == "b" else "round", a)
    if dtype.kind not in "iuf" or abs(decimals) > 22:
        operands.recording.refuse(f"round cannot be traced on {dtype} with {decimals} decimals")
    working = dtype.name if dtype.kind == "f" else "float64"
    scale = operands.call(working, 10.0 ** abs(decimals))
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    return call(dtype.name, call(back, call("round", operands.call(there, a, scale)), scale))


def _full_like(operands: Operands, a: object, fill_value: object, dtype: Any = None) -> Node:
    dtype = operands.dtype(a) if dtype is None else dtype
    value = astype(operands, fill_value, dtype)
    return operands.call("where", a, value, value)


def _part(function: str) -> Builder:
    def view(operands: Operands, val: object) -> Node:
        operands.may_share_memory(val)
        return operands.call(function, val)

    return view


def _nan_to_num(
    operands: Operands,
    x: object,
    copy: bool = True,
    nan: Any = 0.0,
    posinf: Any = None,
    neginf: Any = None,
) -> Node:
    if not copy:
        operands.recording.refuse("nan_to_num cannot be traced with copy=False; assign its result")
    dtype = operands.dtype(x)
    if dtype.kind in "biu":
        return operands.node(x)
    part = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    values = [None if own is None else astype(operands, own, part) for own in (nan, posinf, neginf)]
    return call("nan_to_num", operands.node(x), *values)


def _filled_with(number: int) -> Builder:
    return lambda operands, a, dtype=None: _full_like(operands, a, number, dtype)


FUNCTIONS: dict[object, Builder] = {
    np.where: _where,
    np.clip: _clip,
    np.astype: astype,
    np.round: _round,
    np.around: _round,
    np.copy: lambda operands, a, order="K": operands.node(a),
    np.real: _part("real"),
    np.imag: _part("imag"),
    np.angle: lambda operands, z: operands.call("angle", z),
    np.i0: lambda operands, x: operands.call("i0", x),
    np.nan_to_num: _nan_to_num,
    np.full_like: _full_like,
    np.empty_like: _filled_with(0),
    np.zeros_like: _filled_with(0),
    np.ones_like: _filled_with(1),
}
