"""What one run of a function on tracers leaves behind.

Work on arrays becomes a graph. Work on scalars alone stays Python's, as steps that each call
repeats. A guard is a step whose answer the function has acted on, so it must be the same again.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import _graph
from .._arrays import refuse_own_arithmetic
from .._core import Kernel, dtype_names
from .._graph import Node
from .._kinds import numpy_dtype
from .._programs import Device, Mode, cached_kernel
from .._wrapped import is_instance
from .captures import Captures, Watch

# extension/dispatcher.c reads the fields of these two by position.


class Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[int, ...]
    result: int
    compare: Callable[[Any, Any], bool] | None
    """For a guard, whether its answer is the one that the result's slot holds."""


class Trace(NamedTuple):
    """Slots number a call's arguments, and then constants and the results of steps."""

    run: Callable[..., Any]
    watches: tuple[Watch, ...]
    later_values: list[Any]
    steps: tuple[Step, ...]
    input_slots: tuple[int, ...]


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_is_same, a, b))
    if isinstance(a, float | complex | np.generic):  # -0.0 is not 0.0, and a NaN is itself.
        return np.asarray(a).tobytes() == np.asarray(b).tobytes()
    return bool(a == b)


def is_number(value: object) -> bool:
    if issubclass(type(value), np.generic):
        return np.dtype(type(value)).name in dtype_names
    return type(value) in (bool, int, float, complex)


def _itself(value: object) -> object:
    return value


_dtype_of, _rank_of, _shape_of = map(operator.attrgetter, ["dtype", "ndim", "shape"])


def _type_of_frame(frame: Any) -> Any:
    dtypes = set(frame.dtypes)
    if len(dtypes) != 1:
        raise TypeError("the function depends on a frame's type; give it one with .astype()")
    return dtypes.pop()


def _as_numpy_dtype(dtype: Any) -> Any:
    """pandas' nullable types and PyTorch's are not NumPy's."""
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return dtype if isinstance(dtype, np.dtype) else numpy_dtype(str(dtype).removeprefix("torch."))


def _have_same_bits(a: Any, b: Any) -> bool:
    bits = np.dtype((np.uint8, a.itemsize))
    return a.dtype == b.dtype and np.array_equal(a[..., None].view(bits), b[..., None].view(bits))


class Recording:
    def __init__(self, function: Callable[..., Any], arguments: Sequence[object]) -> None:
        self.values: list[Any] = list(arguments)
        self.is_open = True
        self.captures = Captures()
        self.is_reusable = self.captures.is_stable(function)
        self.refusal: Exception | None = None
        self._argument_count = len(arguments)
        self._steps: list[Step] = []
        self._guards: dict[object, int] = {}
        self._slots: dict[Node, int] = {}
        self._examples: dict[Node, Any] = {}
        self._captured: dict[int, Node] = {}

    def refuse(self, message: str) -> NoReturn:
        """The function cannot get round this by catching it: it would not have had it to catch."""
        self.refusal = TypeError(message)
        raise self.refusal

    @property
    def has_frame(self) -> bool:
        return any(is_instance(value, "pandas", "DataFrame") for value in self.values)

    # ---- Slots ----

    def keep(self, value: object) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def add_step(self, function: Callable[..., Any], *slots: int, compare: Any = None) -> int:
        try:
            value = function(*[self.values[slot] for slot in slots])
        except Exception:
            self.is_reusable = False  # The function may catch it.
            raise
        self._steps.append(Step(function, slots, self.keep(value), compare))
        return len(self.values) - 1

    def guard(self, slot: int, function: Callable[[Any], Any] = _itself) -> Any:
        """Gives the function's value, which the trace now depends on."""
        if (slot, function) not in self._guards:
            compare = _is_same if function is _itself else operator.eq
            self._guards[slot, function] = self.add_step(function, slot, compare=compare)
        return self.values[self._guards[slot, function]]

    # ---- Nodes ----

    def add_input(self, slot: int, name: str) -> Node:
        refuse_own_arithmetic(self.values[slot], name)
        if type(self.values[slot]) is np.matrix:
            self.refuse(f"{name!r} is a matrix, whose * is not element-wise; pass a plain array")
        node = Node(name, is_weak=type(self.values[slot]) in (bool, int, float, complex))
        self._slots[node] = slot
        return node

    def capture(self, array: Any) -> Node:
        """An array that is not an argument. The function may change it before the kernel runs."""
        may_change = type(array) is np.ndarray and array.flags.writeable
        node = self._captured.get(id(array))
        if not node or (may_change and not _have_same_bits(array, self.values[self._slots[node]])):
            slot = self.keep(array)  # Its id must stay its own.
            if may_change:
                slot = self.keep(array.copy("K"))
            node = self._captured[id(array)] = self.add_input(slot, "captured")
        return node

    def example(self, node: Node) -> Any:
        """Something of the node's type and rank, which the trace now depends on."""
        if node not in self._examples:
            for source in _graph.sources_of([node], self._slots.keys() | self._examples.keys()):
                if source not in self._examples:
                    self._examples[source] = self._example_of(self._slots[source])
        if node not in self._examples:
            self._examples[node] = _graph.run(node, self._examples)
        return self._examples[node]

    def _example_of(self, slot: int) -> Any:
        value = self.values[slot]
        if is_number(value):
            self.guard(slot, type)
            return value
        is_frame = is_instance(value, "pandas", "DataFrame")
        dtype = self.guard(slot, _type_of_frame if is_frame else _dtype_of)
        return np.ones((1,) * self.guard(slot, _rank_of), _as_numpy_dtype(dtype))

    def shape(self, node: Node) -> tuple[int, ...]:
        """The trace now depends on it."""
        slots = {source: self._slots[source] for source in _graph.sources_of([node], self._slots)}
        for slot in slots.values():
            if not is_number(self.values[slot]):
                self.guard(slot, _shape_of)
        values = {source: self.values[slot] for source, slot in slots.items()}
        return _graph.follow_shapes([node], values)[node]

    def finish(self, outputs: list[Node], is_tuple: bool, mode: Mode, device: Device) -> Trace:
        if self.refusal:
            raise self.refusal
        inputs = sorted(_graph.sources_of(outputs, self._slots), key=self._slots.__getitem__)
        kernel = cached_kernel(_graph.write_program(outputs, inputs), mode, device)
        slots = tuple(self._slots[node] for node in inputs)
        # A trace must not keep one call's arrays alive.
        computed = {step.result for step in self._steps if not step.compare}
        later = [None if slot in computed else x for slot, x in enumerate(self.values)]
        del later[: self._argument_count]
        run = _in_tuple(kernel) if is_tuple and len(outputs) == 1 else kernel
        return Trace(run, tuple(self.captures.watches), later, tuple(self._steps), slots)


def _in_tuple(kernel: Kernel) -> Callable[..., Any]:
    return lambda *inputs, out=None: (kernel(*inputs, out=out),)
