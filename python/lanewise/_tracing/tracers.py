"""The stand-ins that a function gets for its arrays and its numbers.

They answer Python's operators and NumPy's protocols. Work on an array goes to functions.py, and
gives a new stand-in. Work on numbers alone is done at once, and kept as a step. A question, such as
.shape, gets the real value's answer.
"""

import copy
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from .._core import Kernel
from .._graphs import is_element_wise
from . import (
    bytecode,
    forms,
    functions,
    gradients,
    indexing,
    operations,
    pytorch,
    reductions,
    rules,
)
from .operands import (
    TEXT_OF_ARRAY,
    ArrayStandIn,
    NumberStandIn,
    Operands,
    StandIn,
    fixed,
    is_array_like,
)
from .recording import Recording, Value, is_number

_MAX_LOOPED = 16
"""A loop over more of an array's rows would be far slower than one operation on all."""

_METHODS = [
    *("astype", "choose", "clip", "copy", "dot", "ravel", "repeat", "round", "searchsorted"),
    *("squeeze", "swapaxes", "take", *reductions.METHODS, *reductions.SCANS),
]
"""Each means NumPy's function of its name."""


class Tracer(StandIn):
    """Python's operators are added below."""

    # A captured array leaves its operators to us.
    __pandas_priority__ = __array_priority__ = 10_000

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The function's isinstance sees the real class. Lanewise's sees the stand-in's, and so
        does PyTorch's C++, which would crash on a false tensor."""
        caller = sys._getframe(1)
        if caller.f_globals.get("__name__", "").startswith("lanewise."):
            return type(self)
        if bytecode.is_asking(caller, "__class__"):
            return self._kind()  # type: ignore[no-any-return]
        if type(self) is Scalar:
            return type(self._recording.values[self._slot])
        form = getattr(self, "_value").form  # noqa: B009
        # NumPy asks too, when it dispatches, and that answer is not worth a guard.
        is_exact = "isinstance" in caller.f_code.co_names and not (form and form.kind == "torch")
        return self._kind() if is_exact else type(self)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            object.__setattr__(self, name, value)
        elif not self._kind().__dictoffset__ and not hasattr(self._kind(), name):
            raise AttributeError(f"{self._kind().__name__!r} object has no attribute {name!r}")
        else:
            self._set(name, value)

    def _set(self, name: str, value: object) -> None:
        self._recording.refuse(f"assigning to .{name} cannot be traced; do it after the call")

    def _differentiate(self, name: str, y: Any, x: Any) -> Any:
        return gradients.differentiate(self._recording, name, y, x)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> Any:
        if not any(map(is_array_like, [*values, *options.values()])) and "out" not in options:
            return _compute(functools.partial(getattr(ufunc, method), **options), values)
        operands, function = Operands(self._recording), None
        if method != "__call__":
            return functions.call_ufunc_method(operands, ufunc, method, values, options)
        if options:
            return functions.call_ufunc_with(operands, ufunc, values, options)
        # With NumPy's own array on its left, an operator comes here too.
        is_numpys = forms.kind_of(values[0]) in ("numpy", "scalar")
        if is_numpys and ufunc in _OPERATOR_OF and operands.has_form(values):
            if bytecode.is_at_operator(sys._getframe(1)):
                function = _OPERATOR_OF[ufunc]
            else:
                operation = rules.Operation(operands, ufunc.__name__, ufunc, values)
                operation.check_either_way(_OPERATOR_OF[ufunc])
        return functions.call_ufunc(operands, ufunc, values, function)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        values = [*args, *kwargs.values()]
        has_traced_array = any(issubclass(own, Array) for own in types)
        has_array = function in operations.FUNCTIONS and any(map(is_array_like, values))
        if not (has_traced_array or has_array):
            return _compute(functions.with_keywords(function, kwargs), values)
        return functions.call(Operands(self._recording), function, function, args, kwargs)


class Scalar(Tracer, NumberStandIn):
    def __init__(self, recording: Recording, slot: int, name: str) -> None:
        vars(self).update(_recording=recording, _slot=slot, _name=name)

    def _compute(self, function: Callable[..., Any], values: Iterable[Any]) -> Any:
        return _compute(function, values)

    def __bool__(self) -> bool:
        return bool(self._recording.guard(self._slot, bool))

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.asarray(self._fix(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fix(), name)


class Array(Tracer, ArrayStandIn):
    def _kind(self) -> Any:
        if self._slot is not None:
            return super()._kind()
        if self._value.form:
            kind = forms.class_of(self._value.form)
        else:
            kind = np.ndarray if self._is_ndarray or self.ndim else self.dtype.type
        if issubclass(kind, np.generic):
            vars(object)["__class__"].__set__(self, _ArrayScalar)
        return kind

    def _apply(self, function: Any, plain: Any, /, *args: Any, **kwargs: Any) -> Any:
        return functions.call(Operands(self._recording), function, plain, (self, *args), kwargs)

    def _set(self, name: str, value: object) -> None:
        form = self._value.form
        if name == "name" and self._is_writable and form and form.kind in ("series", "xarray"):
            self._held = self._held._replace(form=form._replace(name=fixed(value)))
        else:
            super()._set(name, value)

    @property
    def dtype(self) -> Any:
        self._recording.is_element_wise = False
        if form := self._value.form:
            return form.dtype if form.kind == "torch" else forms.twin_of(form).dtype
        return self._recording.blank(self._value.node).dtype

    @property
    def ndim(self) -> int:
        return 1 if self._value.selection else self._recording.rank(self._value)

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self._recording.shape(Operands(self._recording).node(self))
        return tuple(shape[place] for place in self._value.places) if self._value.form else shape

    @property
    def size(self) -> Any:
        return pytorch.method(self, "size") if pytorch.is_tensor(self) else math.prod(self.shape)

    @property
    def real(self) -> Any:
        return self._apply(np.real, operator.attrgetter("real"))

    @property
    def imag(self) -> Any:
        return self._apply(np.imag, operator.attrgetter("imag"))

    def conj(self) -> Any:
        if self._value.form:
            operands = Operands(self._recording)
            operands.may_share_memory(self)
            return functions.call_ufunc(operands, np.conjugate, [self], lambda x: x.conj())
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def fill(self, value: object) -> None:
        self[...] = value

    def __getitem__(self, index: Any) -> Any:
        if pytorch.is_tensor(self):
            return pytorch.method(self, "__getitem__")(index)
        return indexing.get(self, index)

    __setitem__ = indexing.put

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        # With a captured tensor on its left, an operator comes here first.
        if function.__name__.startswith("__") or bytecode.is_at_operator(sys._getframe(1)):
            return NotImplemented
        return pytorch.call(function, args, kwargs or {})

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator[Any]:
        if len(self) > _MAX_LOOPED:
            self._recording.refuse(f"looping over more than {_MAX_LOOPED} rows cannot be traced")
        return map(self.__getitem__, range(len(self)))

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        twin: Any = forms.twin_of(self._value.form) if self._value.form else np.ones(1)
        return twin.__array_namespace__(api_version=api_version)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return TEXT_OF_ARRAY

    def __copy__(self) -> Any:
        operands = Operands(self._recording)
        if self._value.form:  # Some libraries' shallow copies share their data.
            operands.may_share_memory(self)
        return functions.call(operands, np.copy, copy.copy, [self], {})

    def __deepcopy__(self, memo: object) -> Any:
        return self._apply(np.copy, copy.deepcopy)

    def __bool__(self) -> bool:
        value, recording = self._value, self._recording
        sources = {(x.kind, x.name) for x in recording.shapers(value.node)}
        is_summary = sources <= {("reduction", name) for name in ("any", "all", "min", "max")}
        if not is_summary or self.ndim or value.gaps or (value.form and value.form.is_lazy):
            recording.refuse(
                "a fused function cannot branch on an array, as `if`, `and`, `or`, `not`, `max` "
                "and `0 < x < 1` do; choose with np.where(condition, a, b), combine with & and |, "
                "or branch on its any, all, min or max"
            )
        recording.is_element_wise = False
        return recording.decide(value.node)

    def _twin(self) -> Any:
        operands = Operands(self._recording)
        operands.select([self])
        return operands.twin(self)

    def __getattr__(self, name: str) -> Any:
        is_asked = bytecode.is_asking(sys._getframe(1), name)
        is_method = name in _METHODS
        if name in _ATTRIBUTES and not self._value.form and hasattr(self._kind(), name):
            return _ATTRIBUTES[name](self)
        form = self._value.form
        if name in ("values", "to_numpy") and form and form.kind in (*forms.PANDAS, "xarray"):
            plain = functools.partial(self._apply, np.asarray, None)
            return plain() if name == "values" else plain
        numpys = None
        if is_method and (not is_asked or hasattr(self._kind(), name)):
            numpys = functools.partial(self._apply, getattr(np, name), _method(name))
        if method := pytorch.method(self, name, numpys) or numpys:
            return method
        if is_asked or not name.startswith("__array"):  # NumPy looks for these.
            recording, slot = self._recording, self._slot
            real = self._twin() if slot is None else recording.values[slot]
            if hasattr(self._kind(), name) or hasattr(real, name):
                recording.refuse(
                    f"an array's .{name} cannot be traced; use it before the call, and pass the "
                    "result"
                )
            # Another array of its class may have a column or a coordinate of that name.
            recording.is_reusable &= type(real) is np.ndarray or not self._value.form
        raise AttributeError(f"a traced array has no attribute {name!r}")


class _ArrayScalar(Array):
    """What an Array becomes once it is known to be a scalar: abc looks at the real class too."""

    __len__ = __iter__ = __contains__ = None  # type: ignore[assignment]


class _Flags:
    """Libraries ask whether they may write. The other flags tell of a layout, and none is known."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getattr__(self, name: str) -> bool:
        root, recording = self._array._root, self._array._recording
        if name == "writeable" and root._slot is not None:
            return bool(recording.guard(root._slot, _IS_WRITEABLE))
        if name != "writeable" or not root._is_writable:
            recording.refuse(f"an array's .flags.{name} cannot be traced")
        return bool(issubclass(root._kind(), np.ndarray))

    def __getitem__(self, name: str) -> bool:
        return self.__getattr__(name.lower())


_IS_WRITEABLE = operator.attrgetter("flags.writeable")

_ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "flatten": lambda x: lambda order="C": x._apply(np.reshape, None, -1, order, copy=True),
    "reshape": lambda x: lambda *shape, **options: x._apply(np.reshape, None, shape, **options),
    "transpose": lambda x: (
        lambda *axes: np.transpose(x, axes[0] if len(axes) == 1 else axes or None)
    ),
    "device": lambda x: "cpu",
    "flags": _Flags,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.dtype.itemsize * x.size,
}
"""Of NumPy's own arrays."""


class _Optional:
    """An attribute of every stand-in, which hasattr finds only if the real value has it."""

    def __init__(self, name: str, method: Any) -> None:
        self._name, self._method = name, method

    def __get__(self, tracer: Any, owner: type) -> Any:
        is_asked = tracer is not None and bytecode.is_asking(sys._getframe(1), self._name)
        if is_asked and not hasattr(tracer._kind(), self._name):
            raise AttributeError(self._name)
        return self._method.__get__(tracer, owner)


# ---- Work on arrays ----


def _method(name: str) -> Callable[..., Any]:
    return lambda array, /, *args, **kwargs: getattr(array, name)(*args, **kwargs)


def call(kernel: Kernel, inputs: list[Any], outs: list[Any]) -> list[Any]:
    """A kernel that meets a tracer becomes part of the trace."""
    recording = next(x._recording for x in inputs + outs if issubclass(type(x), Tracer))
    operands = Operands(recording)
    if any(out is not None for out in outs):
        recording.refuse("a Lanewise call cannot be traced with out=")
    if is_element_wise(kernel):
        operands.select(inputs)
    if operands.has_form(inputs):
        values = rules.Operation(operands, "a Lanewise call", kernel, inputs).call_kernel(kernel)
    else:
        outputs = recording.graph.inline(kernel, map(operands.node, inputs))
        values = [Value(recording.strong(output)) for output in outputs]
    return list(map(operands.result, values))


# ---- Work on numbers ----


def _compute(function: Callable[..., Any], values: Iterable[Any]) -> Any:
    """An operation with no array in it is left to Python or NumPy, to do again at each call."""
    values = list(values)
    if not all(type(value) is Scalar or is_number(value) for value in values):
        return function(*map(fixed, values))
    recording = next(value._recording for value in values if type(value) is Scalar)
    recording.check_open()
    if any(type(x) is Scalar and x._recording is not recording for x in values):
        recording.refuse_foreign()
    slots = [x._slot if type(x) is Scalar else recording.keep(x) for x in values]
    slot = recording.add_step(function, *slots)
    result = recording.values[slot]
    if is_number(result) and type(result) is not bool:
        return Scalar(recording, slot, "scalar")
    if type(result) is bool:
        return recording.guard(slot)
    return function(*map(fixed, values))


# ---- Python's operators ----

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_OTHER_OPERATORS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}

_OPERATOR_OF = {
    ufunc: getattr(operator, f"__{name}__")
    for name, ufunc in (_ARITHMETIC | _OTHER_OPERATORS).items()
    if ufunc.nin == 2
}

# What needs a number's value, by its method's name.
_CONVERSIONS: dict[str, Callable[..., Any]] = {
    "float": float,
    "int": int,
    "complex": complex,
    "index": operator.index,
    "round": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
}
_TEXT_AND_HASH: dict[str, Callable[..., Any]] = {
    "hash": hash,
    "repr": repr,
    "str": str,
    "format": format,
}

_UNTRACEABLE = {
    "contains": "searching an array",
    "hash": "looking an array up in a dict or a set",
    "array": "handing an array to compiled code, or to a library that converts it,",
    **dict.fromkeys(_CONVERSIONS, "making a Python number of an array, as the math module does,"),
}

# These and the public attributes are _Optional. The operators are not, since that would slow them.
_PROTOCOLS = "len iter getitem setitem array_ufunc array_function array_namespace torch_function"
_OPTIONAL = {f"__{name}__" for name in [*_PROTOCOLS.split(), *_UNTRACEABLE]}


def _operator(function: Callable[..., Any], ufunc: np.ufunc, is_reflected: bool = False) -> Any:
    def method(self: Tracer, *others: object) -> Any:
        values = (*others, self) if is_reflected else (self, *others)
        if type(self) is Scalar and not any(map(is_array_like, others)):
            return _compute(function, values)
        is_sequence = ufunc is np.multiply and type(others[0]) in (list, tuple)
        if is_sequence and issubclass(self._kind(), np.integer):
            self._recording.refuse("repeating a list by an array's element cannot be traced")
        return functions.call_ufunc(Operands(self._recording), ufunc, values, function)

    return method


def _in_place(name: str, ufunc: np.ufunc) -> Any:
    function, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")

    def method(self: Array, other: object) -> Any:
        operands = Operands(self._recording)
        result = functions.call_ufunc(operands, ufunc, (self, other), function)
        # NumPy's scalars never change, and nor do the arrays of JAX and Dask.
        if not hasattr(self._kind(), f"__i{name}__"):
            return result
        if not result._value.form:
            return functions.store(result, self, ufunc.__name__)
        self._check_writable(ufunc.__name__)
        if self._view or self._slot is not None:
            self._recording.refuse(f"{ufunc.__name__} in place cannot be traced with two libraries")
        operation = rules.Operation(operands, f"{ufunc.__name__} in place", in_place, (self, other))
        self._held = operation.store(result._value, ufunc.__name__)
        self._changes += 1
        return self

    return method


def _on_value(function: Callable[..., Any]) -> Any:
    return lambda self, *arguments: function(self._fix(), *arguments)


def _refusal(what: str) -> Any:
    return lambda self, *_, **__: self._recording.refuse(f"{what} cannot be traced")


def _add_methods() -> None:
    for name, ufunc in (_ARITHMETIC | _OTHER_OPERATORS | {"divmod": np.divmod}).items():
        function = getattr(operator, f"__{name}__", divmod)
        setattr(Tracer, f"__{name}__", _operator(function, ufunc))
        if name not in _OTHER_OPERATORS:
            setattr(Tracer, f"__r{name}__", _operator(function, ufunc, is_reflected=True))
    for name, ufunc in _ARITHMETIC.items():
        setattr(Array, f"__i{name}__", _in_place(name, ufunc))
    for name, function in (_CONVERSIONS | _TEXT_AND_HASH).items():
        setattr(Scalar, f"__{name}__", _on_value(function))
    for name, what in _UNTRACEABLE.items():
        setattr(Array, f"__{name}__", _refusal(what))
    for own in (Tracer, Scalar, Array):
        for name in [x for x in vars(own) if x in _OPTIONAL or not x.startswith("_")]:
            setattr(own, name, _Optional(name, vars(own)[name]))


_add_methods()
