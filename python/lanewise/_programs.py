"""Compiling and evaluating program text."""

import functools
import math
from typing import Any, Literal, Protocol

from ._core import Graph, Kernel, Node, show_call
from ._kinds import is_dynamo_tracing

Mode = Literal["strict", "fast", "native"]
Device = str  # "cpu", "cuda", "opencl" or "webgpu", with an optional index: "opencl:1"


class Inputs(Protocol):
    """A mapping, or something like one, such as a DataFrame or a structured array."""

    def __getitem__(self, name: Any, /) -> object: ...


def compile(source: str, /, *, mode: Mode = "strict", device: Device = "cpu") -> Kernel:
    """Parse a program. The kernel generates code for each set of input types on first use."""
    return Kernel(source, mode=mode, device=device)


def _call_kernel(self: Kernel, /, *args: object, **kwargs: object) -> Any:
    """Call the kernel."""
    if is_dynamo_tracing():
        from ._operator import dynamo

        return dynamo.call_kernel(self, args, kwargs)
    return self(*args, **kwargs)


show_call(Kernel, _call_kernel)


@functools.lru_cache(maxsize=256)
def cached_kernel(source: str, mode: Mode, device: Device) -> Kernel:
    return Kernel(source, mode=mode, device=device)


def compile_graph(program: Node, mode: Mode, device: Device) -> Kernel:
    """Equal programs of any graphs share a kernel, and so its generated code."""
    shelf = _shelf_for(program.text, mode, device)
    if not shelf:
        shelf.append(Kernel(program, mode=mode, device=device))
    return shelf[0]


@functools.lru_cache(maxsize=256)
def _shelf_for(text: str, mode: Mode, device: Device) -> list[Kernel]:
    """A place for one kernel. The text is only its key: the graph is what is compiled."""
    return []


def evaluate(
    source: str,
    mapping: Inputs | None = None,
    /,
    *,
    out: object = None,
    mode: Mode = "strict",
    device: Device = "cpu",
    **inputs: object,
) -> Any:
    """Run a program, and return its output or a tuple of them.

    Inputs come from the keywords, and then from `mapping`, which may hold other names too. `out` is
    an array to write, or a tuple with one for each output. Recent programs stay compiled.
    """
    if is_dynamo_tracing():
        return call_for_dynamo("evaluate", (source, mapping), inputs, out, mode, device)
    kernel = cached_kernel(source, mode, device)
    if mapping is None:
        if not inputs and kernel.inputs:
            raise TypeError(
                f"the inputs {kernel.inputs} are missing; pass them by name, or locals()"
            )
        return kernel(out=out, **inputs)
    if not hasattr(mapping, "keys"):
        mapping = _columns_of(mapping, [*kernel.inputs, "pi", "inf", "nan"])
    for name in ("pi", "inf", "nan"):
        if name in source and name in mapping.keys():  # noqa: SIM118 (A frame has only keys.)
            _refuse_hidden_input(kernel, name, mapping[name])
    values = [_take_input(name, inputs, mapping) for name in kernel.inputs]
    # Any keyword that is left is not an input, and the kernel refuses it.
    return kernel(*values, out=out, **inputs)


def call_for_dynamo(
    name: str, args: Any, kwargs: dict[str, Any], out: object, mode: Mode, device: Device
) -> Any:
    """A call of the package's function of that name."""
    from ._operator import dynamo

    return dynamo.call_function(name, args, {**kwargs, "out": out, "mode": mode, "device": device})


def _columns_of(table: Any, wanted: list[str]) -> dict[str, object]:
    """Of a structured array, an Arrow table or a Polars frame."""
    names = getattr(getattr(table, "dtype", None), "names", None)
    if names is None and hasattr(table, "__arrow_c_stream__"):
        names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    if names is None:
        raise TypeError(
            f"evaluate() takes its inputs by name or in a mapping, not as {type(table).__name__}"
        )
    return {name: table[name] for name in wanted if name in names}


def _take_input(name: str, keywords: dict[str, object], mapping: Inputs) -> object:
    if name in keywords:
        return keywords.pop(name)
    try:
        return mapping[name]
    except KeyError:
        raise TypeError(f"input {name!r} is missing from the keywords and the mapping") from None


def _refuse_hidden_input(kernel: Kernel, name: str, value: object) -> None:
    """A column called pi is not 3.14, though the pi that locals() has from math is."""
    constant = getattr(math, name).hex()
    is_same = isinstance(value, float) and float(value).hex() == constant
    if not is_same and constant in _magnitudes_in(kernel):
        raise ValueError(
            f"{name!r} is a constant of the language; write `{name}`, in backticks, for the "
            "mapping's"
        )


@functools.lru_cache(maxsize=256)
def _magnitudes_in(kernel: Kernel) -> set[str]:
    """Those of its float literals, in hexadecimal."""
    from ._graphs import in_order  # It compiles through this module.

    values = [x.value for x in in_order([Graph().read(kernel)]) if x.kind == "literal"]
    return {abs(value).hex() for value in values if type(value) is float}
