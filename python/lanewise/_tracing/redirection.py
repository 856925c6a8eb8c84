"""What a traced function calls in place of things that cannot ask a stand-in.

rewriting.py lets these hooks see each call, subscript and assignment in the function. A Python
function is replaced by its rewritten copy, so the hooks reach all that it calls in turn. np.asarray
and its like are replaced by functions that accept stand-ins, and are otherwise the same. No
variable ever holds a replacement.
"""

import ctypes
import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType, FunctionType, MethodType
from typing import Any

import numpy as np

from . import forms, functions
from .operands import NumberStandIn, Operands, StandIn, find_array, fixed
from .rewriting import Hook, Hooks, rewrite

_LEFT_ALONE = {
    *(sys.stdlib_module_names - {"contextlib", "dataclasses", "functools"}),
    *("lanewise", "pandas", "xarray", "dask", "torch", "jax"),
}
"""Their code does not convert arrays, or would take a stand-in apart in ways of its own."""


def redirect(function: Any) -> Any:
    kind = type(function)
    if kind is MethodType:
        inner = redirect(function.__func__)
        return function if inner is function.__func__ else MethodType(inner, function.__self__)
    if id(function) in _REPLACEMENTS:
        return _REPLACEMENTS[id(function)]
    if function is np.place or function is np.putmask or function is np.copyto:
        return functools.partial(_call_in_place, function)
    if kind in (FunctionType, type(np.where), type(len)) and functions.is_traceable(function):
        return functools.partial(_call_with_arrays, function)
    if kind is FunctionType:
        return _rewritten(function)
    if kind is type(len) and _is_pytorchs(function):
        return functools.partial(_call_with_real_numbers, function)
    if kind is functools.partial:
        return functools.partial(redirect(function.func), *function.args, **function.keywords)
    if issubclass(kind, type):
        is_cast = issubclass(function, np.number | np.bool_) or function.__module__ == "ml_dtypes"
        if is_cast:
            return functools.partial(_cast, function)
        is_plain = kind.__call__ is type.__call__ and function.__new__ is object.__new__
        initialise = function.__init__ if is_plain else None
        if type(initialise) is FunctionType and (copy := _rewritten(initialise)) is not initialise:
            return functools.partial(_construct, function, copy)
        return function
    method = next((vars(x)["__call__"] for x in kind.__mro__ if "__call__" in vars(x)), None)
    return MethodType(_rewritten(method), function) if type(method) is FunctionType else function


def _rewritten(function: FunctionType) -> FunctionType:
    module = str(function.__globals__.get("__name__"))
    if module.partition(".")[0] in _LEFT_ALONE or module.startswith("numpy.ma."):
        return function
    code, defaults = rewrite(function.__code__, _HOOKS), function.__defaults__
    copy = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _call_with_arrays(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy would not look for a stand-in inside a list, even where it looks at all."""
    if (array := find_array([*args, *kwargs.values()])) is None:
        return function(*args, **kwargs)
    return functions.call(Operands(array._recording), function, function, args, kwargs)


def _is_pytorchs(builtin: Any) -> bool:
    is_method = forms.kind_of(builtin.__self__) == "torch"
    return is_method or str(builtin.__module__).partition(".")[0] == "torch"


def _call_with_real_numbers(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch checks the types of a compiled function's arguments before it asks any of them."""
    return function(*fixed(args), **{key: fixed(x) for key, x in kwargs.items()})


def _construct(kind: type, initialise: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    instance: object = object.__new__(kind)
    initialise(instance, *args, **kwargs)
    return instance


def _cast(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """np.float64(x) and its like."""
    if len(args) == 1 and issubclass(type(args[0]), NumberStandIn):
        return args[0]._compute(kind, args)
    if len(args) != 1 or find_array(args) is None:
        return kind(*args, **kwargs)
    array = _call_with_arrays(np.asarray, args[0], kind)
    return array if array.ndim else array[()]


def _type(*args: Any, **kwargs: Any) -> Any:
    is_traced = len(args) == 1 and issubclass(type(args[0]), StandIn)
    return args[0]._kind() if is_traced else type(*args, **kwargs)


def _map(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return map(redirect(function), *args, **kwargs)


_REPLACEMENTS: dict[int, Callable[..., Any]] = {
    id(type): _type,
    id(map): _map,
    id(np.empty): np.zeros,  # A trace need not store an array whose elements are equal.
}


# ---- Real arrays that meet stand-ins. The hooks get their operands in a list. ----


def _subscript(operands: list[Any]) -> list[Any]:
    """`table[x]`"""
    array, index = operands
    if type(array) is np.ndarray and (traced := find_array([index])) is not None:
        array = Operands(traced._recording).stand_in(array)
    return [index, array]


def _store(operands: list[Any]) -> list[Any]:
    """`out[i] = x`"""
    _take_over(sys._getframe(2), operands, 1)
    return operands[::-1]


def _update(is_stored_next: bool, operands: list[Any]) -> list[Any]:
    """`total += x`"""
    _take_over(sys._getframe(2), operands, 0, is_stored_next=is_stored_next)
    return operands[::-1]


def _call_in_place(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`np.putmask(out, mask, x)`"""
    operands = list(args)
    del args
    if operands:  # Before 3.14, the caller's stack has a reference of its own.
        _take_over(sys._getframe(1), operands, 0, on_stack=sys.version_info < (3, 14))
    return _call_with_arrays(function, *operands, **kwargs)


def _take_over(
    frame: FrameType,
    operands: list[Any],
    index: int,
    is_stored_next: bool = False,
    on_stack: bool = False,
) -> None:
    """Gives a stand-in to the variables that hold a real array, if nothing else holds it.

    So `out = np.zeros(n)` can be filled with traced values. An array that anything else can reach,
    through a view too, would have to show the change, and is refused.
    """
    if type(operands[index]) is not np.ndarray or (traced := find_array(operands)) is None:
        return
    code, variables = frame.f_code, frame.f_locals
    own = {*code.co_varnames, *code.co_cellvars} - {*inspect.getargs(code).args}
    names = [name for name in own if variables.get(name) is operands[index]]
    # The list has one reference, and getrefcount another. Before 3.13, f_locals is a copy.
    expected = 2 + on_stack + len(names) * (2 if type(variables) is dict else 1)
    is_whole = operands[index].base is None or (is_stored_next and not names)
    if sys.getrefcount(operands[index]) != expected or not is_whole:
        traced._recording.refuse(
            "changing an array from elsewhere, or one that has a view, cannot be traced; pass it "
            "as an argument, or make it with np.empty_like"
        )
    if not operands[index].flags.writeable:
        raise ValueError("assignment destination is read-only")
    operands[index] = Operands(traced._recording).stand_in(operands[index], is_new=True)
    for name in names:
        variables[name] = operands[index]
    if sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


_HOOKS = Hooks(
    call=Hook(redirect),
    subscript=Hook(_subscript),
    store=Hook(_store),
    update=Hook(functools.partial(_update, False)),
    update_item=Hook(functools.partial(_update, True)),
)
