"""The stand-ins that a function gets for its arrays and its numbers."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from .. import _graph
from .._core import Kernel
from .._graph import Node
from .._reader import inline
from . import operations
from .recording import Recording, is_number


class Tracer:
    """Python's operators are added below."""

    __pandas_priority__ = 10_000  # A captured Series leaves its operators to us.

    def __init__(self, recording: Recording, node: Node, kind: type) -> None:
        self._recording = recording
        self._node = node
        self._kind = kind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """isinstance sees a number's own type, and any array as NumPy's.

        PyTorch's C++ would believe a claim to be a tensor, and crash.
        """
        return self._kind if type(self) is Scalar else np.ndarray

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if not any(map(is_array_like, values)) and "out" not in options:
            return _compute(functools.partial(getattr(ufunc, method), **options), values)
        if method != "__call__":
            self._recording.refuse(f"{name}.{method} cannot be traced")
        if unknown := options.keys() - {"out"}:
            self._recording.refuse(f"{name} cannot be traced with {unknown.pop()}=")
        if ufunc is np.divmod and not options:
            return np.floor_divide(*values), np.remainder(*values)
        operands = Operands(self._recording)
        result = operands.result(operations.apply_ufunc(operands, ufunc, values))
        return _store(result, options["out"][0], name) if options else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        values = [*args, *kwargs.values()]
        has_traced_array = Array in types
        has_array = function in operations.FUNCTIONS and any(map(is_array_like, values))
        if not (has_traced_array or has_array):
            return _compute(lambda *x: call_with_keywords(function, x, list(kwargs)), values)
        if function in _QUESTIONS:
            return _QUESTIONS[function](*args, **kwargs)
        return Operands(self._recording).apply(function, args, kwargs)


class Scalar(Tracer):
    """A number, whose value may change from call to call until the function depends on it."""

    def __init__(self, recording: Recording, slot: int, name: str) -> None:
        super().__init__(recording, recording.add_input(slot, name), type(recording.values[slot]))
        self._slot = slot

    def _fix(self) -> Any:
        return self._recording.guard(self._slot)

    def __bool__(self) -> bool:
        return bool(self._recording.guard(self._slot, bool))

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.asarray(self._fix(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fix(), name)


class Array(Tracer):
    def __init__(self, recording: Recording, node: Node, kind: type = np.ndarray) -> None:
        super().__init__(recording, node, kind)
        self._is_writable = False
        """Whether only this object would see a change, so that giving it a new node is enough."""

    @property
    def dtype(self) -> Any:
        return self._recording.example(self._node).dtype

    @property
    def ndim(self) -> int:
        return int(self._recording.example(self._node).ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._recording.shape(self._node)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def real(self) -> Any:
        return np.real(self)

    @property
    def imag(self) -> Any:
        return np.imag(self)

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def __pow__(self, exponent: Any) -> Any:
        is_square = Operands(self._recording).ask_scalar(exponent, _is_two)
        return np.square(self) if is_square else np.power(self, exponent)

    def _call_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        has_axis = bool(args) or "axis" in kwargs
        if name in operations.REDUCTIONS and not has_axis and self._recording.has_frame:
            self._recording.refuse(f".{name}() needs an axis: pandas' default is not NumPy's")
        return Operands(self._recording).apply(getattr(np, name), (self, *args), kwargs)

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __repr__(self) -> str:
        return "<an array that lanewise.fuse is tracing>"

    def __copy__(self) -> Any:
        return np.copy(self)

    def __deepcopy__(self, memo: object) -> Any:
        return np.copy(self)

    def __bool__(self) -> NoReturn:
        self._recording.refuse(
            "a fused function cannot branch on an array, as `if`, `and`, `or`, `not`, `max` and "
            "`0 < x < 1` do; choose with np.where(condition, a, b), and combine with & and |"
        )

    def __getattr__(self, name: str) -> Any:
        if name in ("clip", "astype", "round", "copy", *operations.REDUCTIONS):
            return functools.partial(self._call_method, name)
        if not name.startswith("_") and hasattr(self._kind, name):
            self._recording.refuse(f"an array's .{name} cannot be traced")
        raise AttributeError(f"a traced array has no attribute {name!r}")


class Operands:
    """Turns the operands of one operation into nodes of its tracers' recording."""

    def __init__(self, recording: Recording) -> None:
        if not recording.is_open:
            raise TypeError(
                "a traced value is used after its fused function has returned; a variable or "
                "another library's array has kept it"
            )
        self.recording = recording
        self._gives_view = False

    def own(self, tracer: Any) -> Any:
        if tracer._recording is not self.recording:
            self.recording.refuse(
                "a traced value is used in another fused call; make it an argument"
            )
        return tracer

    def node(self, value: Any) -> Node:
        if isinstance(value, Tracer):
            self.own(value)
            return value._node
        if is_number(value):
            return _graph.constant(value)
        return self.recording.capture(value if is_array_like(value) else np.asarray(value))

    def ask_scalar(self, value: Any, question: Callable[[Any], Any]) -> Any:
        """None for an array."""
        if isinstance(value, Scalar):
            return self.recording.guard(value._slot, question)
        return question(value) if is_number(value) else None

    def may_share_memory(self, value: Any) -> None:
        """NumPy's result could be a view of the value, so neither can be changed alone."""
        self._gives_view = True
        if isinstance(value, Array):
            value._is_writable = False

    def result(self, node: Node) -> Array:
        array = Array(self.recording, node)
        array._is_writable = not self._gives_view
        return array

    def apply(self, function: Any, args: Any, kwargs: Any) -> Array:
        name = f"{function.__module__}.{function.__name__}"
        if function not in operations.FUNCTIONS:
            self.recording.refuse(f"{name} cannot be traced")
        operation = operations.FUNCTIONS[function]
        try:
            _signature_of(operation).bind(self, *args, **kwargs)
        except TypeError as error:
            self.recording.refuse(f"{name} cannot be traced with these arguments: {error}")
        return self.result(operation(self, *args, **kwargs))


_signature_of = functools.cache(inspect.signature)


def call(kernel: Kernel, inputs: list[Any], outs: list[Any]) -> list[Any]:
    """A kernel that meets a tracer becomes part of the trace."""
    operands = _operands_for(inputs + outs)
    if any(out is not None for out in outs):
        operands.recording.refuse("a Lanewise call cannot be traced with out=")
    outputs = inline(kernel, list(map(operands.node, inputs)))
    return [operands.result(_graph.strong(output)) for output in outputs]


def _operands_for(values: Iterable[object]) -> Operands:
    return Operands(next(value._recording for value in values if isinstance(value, Tracer)))


def is_array_like(value: object) -> bool:
    kind = type(value)
    has_protocol = hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")
    return has_protocol and not issubclass(kind, np.generic | Scalar)


def _is_two(value: object) -> bool:
    return type(value) is int and value == 2


def call_with_keywords(function: Any, values: Sequence[Any], keywords: list[str]) -> Any:
    count = len(values) - len(keywords)
    return function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))


def _fixed(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_fixed, value))
    return value._fix() if isinstance(value, Scalar) else value


def _compute(function: Callable[..., Any], values: Iterable[Any]) -> Any:
    """An operation with no array in it is left to Python or NumPy, to do again at each call."""
    values = list(values)
    if not all(isinstance(value, Scalar) or is_number(value) for value in values):
        return function(*map(_fixed, values))
    operands = _operands_for(values)
    recording = operands.recording
    slots = [operands.own(x)._slot if isinstance(x, Scalar) else recording.keep(x) for x in values]
    slot = recording.add_step(function, *slots)
    result = recording.values[slot]
    if is_number(result) and type(result) is not bool:
        return Scalar(recording, slot, "scalar")
    if type(result) is bool:
        return recording.guard(slot)
    return function(*map(_fixed, values))


def _store(result: Array, target: Any, name: str) -> Array:
    """As a ufunc's out: the target keeps its type, and its other names see the change."""
    if not (isinstance(target, Array) and target._is_writable):
        result._recording.refuse(
            f"{name} cannot be traced in place on an argument, a view or an array from elsewhere; "
            "write x = x + y for x += y"
        )
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result of {name} from {result.dtype} to {target.dtype}")
    value = _graph.call(target.dtype.name, result._node)
    # Choosing by the target broadcasts the value to its shape.
    is_operand = target._node in result._node.operands
    target._node = value if is_operand else _graph.call("where", target._node, value, value)
    return target


def _example(value: Any) -> Any:
    return value._recording.example(value._node) if isinstance(value, Tracer) else value


def _size(a: Array, axis: Any = None) -> int:
    return np.size(np.broadcast_to(0, a.shape), _fixed(axis))


_QUESTIONS: dict[object, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: _size,
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.result_type: lambda *values: np.result_type(*map(_example, values)),
}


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
    "getitem": "indexing an array (for a reduction's axis, see keepdims)",
    "setitem": "assigning to part of an array (see np.where)",
    "iter": "looping over an array",
    "contains": "searching an array",
    "array": "converting an array with np.asarray or a type's name (see .astype)",
    **dict.fromkeys(_CONVERSIONS, "making a Python number of an array, as the math module does,"),
}


def _operator(function: Callable[..., Any], ufunc: np.ufunc, is_reflected: bool = False) -> Any:
    def method(self: Tracer, *others: object) -> Any:
        values = (*others, self) if is_reflected else (self, *others)
        if any(map(is_array_like, values)):
            return self.__array_ufunc__(ufunc, "__call__", *values)
        return _compute(function, values)

    return method


def _in_place(ufunc: np.ufunc) -> Any:
    def method(self: Array, other: object) -> Any:
        result = self.__array_ufunc__(ufunc, "__call__", self, other)
        # A result of rank 0 is a NumPy scalar, which never changes.
        if self._is_writable and self.ndim == 0:
            return result
        return _store(result, self, ufunc.__name__)

    return method


def _on_value(function: Callable[..., Any]) -> Any:
    return lambda self, *arguments: function(self._fix(), *arguments)


def _refusal(what: str) -> Any:
    return lambda self, *_, **__: self._recording.refuse(f"{what} cannot be traced")


def _add_operators() -> None:
    for name, ufunc in (_ARITHMETIC | _OTHER_OPERATORS | {"divmod": np.divmod}).items():
        function = getattr(operator, f"__{name}__", divmod)
        setattr(Tracer, f"__{name}__", _operator(function, ufunc))
        if name not in _OTHER_OPERATORS:
            setattr(Tracer, f"__r{name}__", _operator(function, ufunc, is_reflected=True))
    for name, ufunc in _ARITHMETIC.items():
        setattr(Array, f"__i{name}__", _in_place(ufunc))
    for name, function in (_CONVERSIONS | _TEXT_AND_HASH).items():
        setattr(Scalar, f"__{name}__", _on_value(function))
    for name, what in _UNTRACEABLE.items():
        setattr(Array, f"__{name}__", _refusal(what))


_add_operators()
