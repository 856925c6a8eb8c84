"""A fused function: its traces, and which of them a call can use."""

import functools
import inspect
import itertools
import math
import sys
import traceback
import warnings
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, SupportsIndex, overload

import numpy as np

from .. import _pickling
from .._core import Dispatcher, show_call
from .._graphs import copying_kernel
from .._kinds import is_dynamo_tracing, never_compiled
from .._programs import Device, Mode
from . import forms
from .bytecode import Lines
from .captures import Captures
from .recording import Recording
from .running import Run, call_plain
from .steps import Steps, Trace
from .tracers import Tracer

_MAX_SETS_OF_TYPES = 64
_MAX_TRACES_OF_EACH = 16
_WASTED_BEFORE_WARNING = 16

_SHORT = 16
"""A table of up to this many elements is quicker as constants, until it turns out to change."""

FUSED_BY_ID: "weakref.WeakValueDictionary[int, Fused]" = weakref.WeakValueDictionary()
"""A graph of torch.compile's can hold a number, but not a function."""

_STATE_NUMBERS = itertools.count()


def _callers_level() -> int:
    """For a warning. Once torch.compile is loaded, `never_compiled` adds a frame of PyTorch's."""
    modules = (str(x.f_globals.get("__name__")) for x, _ in traceback.walk_stack(sys._getframe()))
    inner = itertools.takewhile(lambda name: name.startswith(("lanewise.", "torch.")), modules)
    return len(list(inner))


class Fused(Dispatcher):
    def __init__(self, function: Callable[..., Any], mode: Mode, device: Device) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._mode = mode
        self._device = device
        self._traces: dict[tuple[object, ...], tuple[Trace, ...]] = {}
        self._lines: Lines | None = None
        self._wasted = 0
        """How many traces were not kept, or were dropped to make room."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code:
            self.__code__ = code  # torch.export reads that of a module's forward method.
        self._definition = [(code.co_filename, code.co_firstlineno)] if code else []
        # For messages. inspect.signature would take longer.
        first = 1 if inspect.ismethod(function) else 0
        self._names = list(code.co_varnames[first : code.co_argcount]) if code else []
        self._states: list[tuple[str, Steps, Captures]] = []
        self._has_effects = False
        FUSED_BY_ID[id(self)] = self

    def _find_state(self) -> str:
        """The attribute `_state`: a name for the present values of all that the function reads
        besides its arguments. It is empty if those cannot be told."""
        for name, steps, captures in self._states:
            if captures.watches_hold() and steps.still_hold(len(steps.values)):
                return "" if self._has_effects else name
        captures = Captures(steps := Steps([]))
        captures.add_call(self._function, {}, None, math.inf)
        if self._has_effects or not steps.is_reusable:
            return ""
        name = f"state {next(_STATE_NUMBERS)}"
        self._states = [(name, steps, captures), *self._states][:_MAX_TRACES_OF_EACH]
        return name

    @functools.cached_property
    def _has_own_out(self) -> bool:
        try:
            return "out" in inspect.signature(self._function).parameters
        except ValueError:  # It is written in C.
            return False

    @never_compiled
    def _trace_and_run(self, arguments: list[Any], keywords: list[str], out: object) -> Any:
        """A call comes here if no trace fits. The last arguments have these names."""
        key = (*map(type, arguments), *keywords)
        if out is None and any(isinstance(argument, Tracer) for argument in arguments):
            return call_plain(self._function, arguments, keywords)
        frames = [x for x in arguments if forms.kind_of(x) == "frame"]
        if any(len(set(frame.dtypes)) > 1 for frame in frames):
            return self._run_by_columns(key, arguments, out, frames)
        trace, recording = self._trace(key, arguments, keywords)
        return trace.run(*recording.take_inputs(trace), out=out)

    def _run_by_columns(self, key: Any, arguments: list[Any], out: object, frames: Any) -> Any:
        """Frames whose columns differ in type are traced a group of columns at a time."""
        from .._wrapped import pandas  # It imports pandas.

        columns = frames[0].columns
        if not all(frame.columns.equals(columns) for frame in frames):
            raise ValueError("the labels differ along the columns; align them first")
        groups, parts = pandas.group_columns(frames), []
        for group in groups:
            own = [
                pandas.take_columns("array", x, group, len(columns)) if forms.kind_of(x) else x
                for x in arguments
            ]
            trace, recording = self._trace(key, own, list(key[len(arguments) :]))
            result = trace.run(*recording.take_inputs(trace))
            parts.append(result if type(result) is tuple else (result,))
            kinds = set(map(forms.kind_of, parts[-1]))
            if out is not None or not recording.is_element_wise or kinds != {"frame"}:
                raise TypeError(
                    "a frame whose columns differ in type can only be computed element by "
                    "element, into new frames; give it one type with .astype()"
                )
        order = np.argsort(np.concatenate(groups))
        joined = [pandas.join_columns(list(x), order, columns) for x in zip(*parts, strict=True)]
        return tuple(joined) if type(result) is tuple else joined[0]

    def _trace(
        self, key: tuple[Any, ...], arguments: Sequence[Any], keywords: list[str]
    ) -> tuple[Trace, Recording]:
        """The arrays that the arguments hold are inputs or, if that fails, constants."""
        is_first = key not in self._traces and not self._wasted
        failures: dict[tuple[int, ...], Exception] = {}
        for least_size in (_SHORT + 1, 0, math.inf) if is_first else (0, math.inf):
            run = Run(self._function, arguments, keywords, self._names, (self._mode, self._device))
            inputs = run.prepare(self._lines, least_size)
            if inputs in failures:
                continue
            try:
                trace = run.trace(self._definition)
            except Exception as error:
                if not run.can_be_repeated():
                    raise
                failures[inputs] = error
            else:
                self._keep(key, trace, run, *failures.values())
                return trace, run.recording
        raise failures.popitem()[1]

    def _keep(self, key: tuple[Any, ...], trace: Trace, run: Run, *failures: Exception) -> None:
        if self._lines is not None or not run.recording.captures.is_known:
            self._lines = run.all_lines()
        earlier, is_reusable = self._traces.get(key, ()), run.is_reusable()
        if is_reusable:
            others = self._traces if len(self._traces) < _MAX_SETS_OF_TYPES else {}
            # A new dict, since other threads may be reading the old one.
            self._traces = others | {key: (trace, *earlier)[:_MAX_TRACES_OF_EACH]}
            if len(earlier) < _MAX_TRACES_OF_EACH:
                return
        self._wasted += 1
        if self._wasted == _WASTED_BEFORE_WARNING:
            if failures:
                reason = f"the arrays that its arguments hold are constants, since {failures[-1]}"
            elif is_reusable:
                reason = "it depends on a shape, a constant or a number that keeps changing"
            else:
                reason = "it may have an effect, or reads more constants than a call can check"
            message = f"{self!r} is slow, as it is traced again at each call: {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=_callers_level())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        # torch.compile fails unless inspect can find the file of a module's forward method.
        is_forward = getattr(owner, "forward", None) is self
        return MethodType(self._as_function if is_forward else self, instance)

    @functools.cached_property
    def _as_function(self) -> Callable[..., Any]:
        return functools.wraps(self._function, updated=())(lambda *xs, **named: self(*xs, **named))

    def __repr__(self) -> str:
        return f"lanewise.fuse({self._function!r}, mode={self._mode!r}, device={self._device!r})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Before protocol 4, pickle reaches the copy below through this object, without end.
        if int(protocol) < 4 and self._has_its_name():
            return self._function.__qualname__
        return _pickling.reduce("function", self._picklable, self._mode, self._device)

    def _has_its_name(self) -> bool:
        """Whether the function's name now leads to this object, as it does after `@fuse`."""
        if not isinstance(self._function, FunctionType):
            return False
        found: Any = sys.modules.get(self._function.__module__)
        for name in self._function.__qualname__.split("."):
            found = getattr(found, name, None)
        return found is self

    @functools.cached_property
    def _picklable(self) -> Callable[..., Any]:
        """pickle finds a function by its name. If that is now ours, a copy gets another.

        That name ends in this property's, so stored pickles need the property to keep it.
        """
        function = self._function
        if not self._has_its_name():
            return function
        copy = FunctionType(
            function.__code__,
            function.__globals__,
            None,
            function.__defaults__,
            function.__closure__,
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        functools.update_wrapper(copy, function)
        vars(copy).pop("__wrapped__")
        copy.__qualname__ += "._picklable"
        return copy


def _call_fused(self: Fused, /, *args: object, **kwargs: object) -> Any:
    if is_dynamo_tracing():
        from .._operator import dynamo

        return dynamo.call_fused(self, args, kwargs)
    return self(*args, **kwargs)


show_call(Fused, _call_fused)


@overload
def fuse(
    function: Callable[..., Any], /, *, mode: Mode = "strict", device: Device = "cpu"
) -> Callable[..., Any]: ...


@overload
def fuse(
    *, mode: Mode = "strict", device: Device = "cpu"
) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...


def fuse(
    function: Callable[..., Any] | None = None, /, *, mode: Mode = "strict", device: Device = "cpu"
) -> Callable[..., Any]:
    """Make one kernel of a function written with operators, NumPy's functions and Lanewise's.

    >>> @fuse
    ... def ramp(x, slope=0.1):
    ...     return np.where(x > 0, x, slope * x)

    The result takes the function's arguments, and `out`. What cannot be traced raises TypeError.
    """
    copying_kernel(1, mode, device)  # A bad option is refused here, and not at the first call.
    if function is None:
        return functools.partial(fuse, mode=mode, device=device)
    if not callable(function):
        raise TypeError(
            f"fuse takes a function, not {type(function).__name__}; see compile for text"
        )
    return Fused(function, mode, device)
