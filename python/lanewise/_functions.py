"""A Python function for each function of the language, made from the library's own list."""

import ast
import functools
import operator
import textwrap
from inspect import Parameter, Signature
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._core import Graph, Kernel, Node, dtype_names, list_functions
from ._kinds import is_dynamo_tracing
from ._programs import Device, Mode, call_for_dynamo, compile_graph, evaluate


class Wrapper(Protocol):
    def __call__(
        self,
        *args: object,
        out: object = None,
        mode: Mode = "strict",
        device: Device = "cpu",
        **kwargs: object,
    ) -> Any: ...


class Function(NamedTuple):
    name: str
    parameters: str
    aliases: str
    group: str
    description: str
    bounds: dict[str, tuple[str, str]]
    """The strict and the fast bound, for each dtype that the function takes."""
    reduces: bool
    result_count: int
    derivative: str | None
    """Its strict bound, or None if it is refused."""


Constants = tuple[tuple[str, object], ...]

_ARRAYS = ("x", "model", "value", "table", "indices", "constant_values")
"""The parameters of the shape functions that take arrays. The others are settings."""

_OPTIONS = [
    Parameter(name, Parameter.KEYWORD_ONLY, default=default)
    for name, default in [("out", None), ("mode", "strict"), ("device", "cpu")]
]


@functools.cache
def library() -> dict[str, Function]:
    """Every function but those of gradients, by its name and by each alias."""
    functions = [f for f in map(Function._make, list_functions()) if f.group != "Gradients"]
    return {name: f for f in functions for name in [f.name, *f.aliases.split()]}


@functools.cache
def element_wise() -> dict[str, Function]:
    """The same, without those that work along axes or give several values."""
    return {name: f for name, f in library().items() if not f.reduces and f.result_count == 1}


@functools.cache
def signature_of(name: str) -> Signature:
    return Signature(_parse_parameters(library()[name].parameters))


def literal_exponent(value: Any) -> int | float | None:
    """The exponent as a Python number, if pow turns such a literal into a short product; or None.

    There are only a few hundred of those, so each may have a kernel of its own.
    """
    if hasattr(type(value), "_ask"):  # It stands in for a number while a function is traced.
        return value._ask(literal_exponent)  # type: ignore[no-any-return]
    if isinstance(value, bool | np.generic) or not isinstance(value, int | float):
        return None
    if not (0 < abs(value) <= 64 and value * 2 % 1 == 0):
        return None
    return int(value) if isinstance(value, int) else float(value)


def make_wrapper(name: str) -> Wrapper:
    function = library()[name]
    signature = signature_of(name)
    wrapper = _shape_wrapper(name) if function.group == "Shapes" else _value_wrapper(name)
    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__module__ = "lanewise"
    wrapper.__doc__ = _docstring(name, function)
    options = [option for option in _OPTIONS if option.name not in signature.parameters]
    vars(wrapper)["__signature__"] = Signature([*signature.parameters.values(), *options])
    return wrapper  # type: ignore[no-any-return]


def _shape_wrapper(name: str) -> Any:
    """Its arrays are the kernel's inputs, and its settings are part of the program."""
    signature = signature_of(name)

    def wrapper(
        *args: object,
        out: object = None,
        mode: Mode = "strict",
        device: Device = "cpu",
        **kwargs: object,
    ) -> Any:
        if is_dynamo_tracing():
            return call_for_dynamo(name, args, kwargs, out, mode, device)
        graph = Graph()
        inputs: dict[Node, object] = {}

        def new_input(key: str, array: object) -> Node:
            inputs[node := graph.input(key)] = array
            return node

        operands: dict[str, object] = {}
        for key, value in signature.bind(*args, **kwargs).arguments.items():
            if key == "arrays":
                operands[key] = tuple(new_input(f"x{i}", x) for i, x in enumerate(value))
            elif key in _ARRAYS:
                operands[key] = new_input(key, value)
            else:
                operands[key] = _setting(value if key != "index" else np.index_exp[value])
        program = graph.program(inputs, [graph.call(name, **operands)])
        return compile_graph(program, mode, device)(*inputs.values(), out=out)

    def pad(x: object, pad_width: object, mode: str = "constant", **kwargs: Any) -> Any:
        if is_dynamo_tracing():
            from ._operator import dynamo

            return dynamo.call_function(name, (x, pad_width, mode), kwargs)
        return wrapper(x, pad_width, mode, **kwargs)  # Its own `mode` hides the kernel's.

    return pad if name == "pad" else wrapper


def _setting(value: Any) -> object:
    if isinstance(value, tuple | list):
        return tuple(map(_setting, value))
    if isinstance(value, slice):
        return slice(*map(_setting, (value.start, value.stop, value.step)))
    return (
        value
        if value is None or value is ... or isinstance(value, str | bool)
        else operator.index(value)
    )


def _value_wrapper(name: str) -> Any:
    function = library()[name]
    signature = signature_of(name)
    parameters = list(signature.parameters.values())
    names = list(signature.parameters)
    constants = [p.name for p in parameters if p.kind == Parameter.KEYWORD_ONLY]
    optional = {p.name for p in parameters if p.default is None and p.name not in constants}
    has_settings = bool(optional) or "dtype" in names
    is_pow = function.name == "pow"

    @functools.cache
    def kernel_for(
        count: int, keywords: tuple[str, ...], fixed: Constants, mode: Mode, device: Device
    ) -> Kernel:
        try:
            signature.bind(*range(count), **dict.fromkeys(keywords), **dict(fixed))
        except TypeError as error:
            hint = "; axis goes by name" if constants and count > 1 else ""
            if hint and name in ("max", "min"):
                hint += f", and {name}imum compares two arrays"
            raise TypeError(f"{name}({function.parameters}): {error}{hint}") from None
        # An argument that the caller leaves out is left out here, so that it stays a constant.
        graph = Graph()
        inputs = {key: graph.input(key) for key in [*names[:count], *keywords]}
        settings = {key: graph.call(str(x), 0) if key == "dtype" else x for key, x in fixed}
        output = graph.call(name, **inputs, **settings)
        outputs = output.operands if function.result_count > 1 else [output]
        return Kernel(graph.program(inputs.values(), outputs), mode=mode, device=device)

    def wrapper(
        *args: object,
        out: object = None,
        mode: Mode = "strict",
        device: Device = "cpu",
        **kwargs: object,
    ) -> Any:
        if is_dynamo_tracing():
            return call_for_dynamo(name, args, kwargs, out, mode, device)
        fixed = _take_constants(constants, kwargs) if constants else ()
        if (
            has_settings
            and len(args) <= len(names)
            and kwargs.keys().isdisjoint(names[: len(args)])
        ):
            given = dict(zip(names[1:], args[1:], strict=False), **kwargs)
            if "dtype" in given and not isinstance(given["dtype"], np.ndarray):
                fixed += (("dtype", _dtype_name(given.pop("dtype"))),)
            args = args[:1]
            kwargs = {key: x for key, x in given.items() if x is not None or key not in optional}
        if is_pow:
            given = dict(zip(names, args, strict=False), **kwargs)
            is_valid = len(args) + len(kwargs) == 2 and given.keys() == {"x", "y"}
            if is_valid and (exponent := literal_exponent(given["y"])):
                return _power_kernel(exponent, mode, device)(given["x"], out=out)
        return kernel_for(len(args), tuple(kwargs), fixed, mode, device)(*args, out=out, **kwargs)

    return wrapper


def grad(y: Any, x: Any, /) -> Any:
    """In a fused function, the gradient of sum(y) with respect to the array x."""
    return _differentiate("grad", y, x)


def derivative(y: Any, x: Any, /) -> Any:
    """In a fused function, the derivative of each element of y with respect to the array x."""
    return _differentiate("derivative", y, x)


def stop_gradient(x: Any, /) -> Any:
    """The same values, which a gradient takes as constants."""
    return evaluate("stop_gradient(x)", x=x)


def _differentiate(name: str, y: Any, x: Any) -> Any:
    for value in (x, y):
        if hasattr(type(value), "_differentiate"):  # It stands in for a value of a fused function.
            return value._differentiate(name, y, x)
    raise TypeError(
        f"{name} must see how y is computed: call it inside a function that has @lanewise.fuse, "
        f"or in a program's text, as in lanewise.evaluate('{name}(tanh(x), x)', x=x)"
    )


@functools.lru_cache(maxsize=None, typed=True)  # 3 and 3.0 give other types.
def _power_kernel(exponent: float, mode: Mode, device: Device) -> Kernel:
    graph = Graph()
    x = graph.input("x")
    return Kernel(graph.program([x], [graph.call("pow", x, exponent)]), mode=mode, device=device)


def _take_constants(names: list[str], kwargs: dict[str, Any]) -> Constants:
    """Takes axis and keepdims out of kwargs: they are part of a program, not inputs."""
    return tuple([(key, _constant(key, kwargs.pop(key))) for key in names if key in kwargs])


def _constant(name: str, value: Any) -> object:
    return bool(value) if name == "keepdims" else float(value) if name == "ddof" else as_axis(value)


def as_axis(axis: Any) -> Any:
    """None, or Python's integers, as a graph takes them."""
    if isinstance(axis, tuple):
        return tuple(map(operator.index, axis))
    return None if axis is None else operator.index(axis)


def _dtype_name(dtype: Any) -> str:
    """Of a name, or of NumPy's or PyTorch's type."""
    name = str(dtype).removeprefix("torch.")
    return name if name in dtype_names else np.dtype(dtype).name


def _parse_parameters(text: str) -> list[Parameter]:
    positional, _, keyword_only = text.partition(", *, ")
    return [_parse_parameter(p, False) for p in positional.split(", ")] + [
        _parse_parameter(p, True) for p in keyword_only.split(", ") if p
    ]


def _parse_parameter(text: str, is_keyword_only: bool) -> Parameter:
    name, _, default = text.partition("=")
    value: object = default or Parameter.empty
    if default and default not in dtype_names:
        value = ast.literal_eval(default)
    kind = Parameter.KEYWORD_ONLY if is_keyword_only else Parameter.POSITIONAL_OR_KEYWORD
    return Parameter(name, kind, default=value)


def _docstring(name: str, function: Function) -> str:
    dtypes_by_bounds: dict[tuple[str, str], list[str]] = {}
    for dtype, bounds in function.bounds.items():
        dtypes_by_bounds.setdefault(bounds, []).append(dtype)

    lines = [function.description, ""]
    if name != function.name:
        lines += [f"An alias of `{function.name}`.", ""]
    lines.append("Error bounds on the CPU:")
    for (strict, fast), dtypes in dtypes_by_bounds.items():
        bound = strict if strict == fast else f"{strict} (fast mode: {fast})"
        text = f"{', '.join(dtypes)}: {bound}"
        lines += textwrap.wrap(text, 80, initial_indent="  ", subsequent_indent="    ")
    return "\n".join(lines)
