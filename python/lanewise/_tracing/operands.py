"""The operands of one traced operation, as nodes of the recording's graph.

An operand is a stand-in, a number, a node, or an array that the function has from elsewhere.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import convert
from .._core import Node
from .._graphs import call
from . import forms
from .recording import PYTHON_NUMBERS, Recording, Value, is_number

TEXT_OF_ARRAY = "<an array that lanewise.fuse is tracing>"


class StandIn:
    """What is known of one. tracers.py adds how it behaves."""

    _recording: Recording
    _slot: Any = None
    """Where the real value is. An array that the function computes has none."""

    def _kind(self) -> Any:
        """The real value's class."""
        return self._recording.guard(self._slot, type)


class NumberStandIn(StandIn):
    """Its value may change from call to call, until the function depends on it."""

    _name: str

    def _fix(self) -> Any:
        return self._recording.guard(self._slot)

    def _ask(self, question: Callable[[Any], Any]) -> Any:
        return self._recording.guard(self._slot, question)


class View(NamedTuple):
    """How an array that shares another's memory follows it, and changes it."""

    base: "ArrayStandIn"
    read: Callable[[Node], Node]
    write: Callable[[Node, Node], Node] | None
    """From the base and what is assigned to the view, to the new base. None if they are alike."""


class ArrayStandIn(StandIn):
    """It is an argument, which has a slot; a computed array; or a view of either."""

    _held: Value
    _view: View | None
    _is_writable: bool
    """Whether only this object and its views would see a change, so that a new value is enough."""
    _changes = 0
    _sources: Sequence[tuple["ArrayStandIn", int]] = ()
    """The arrays whose memory NumPy's may share, as after `reshape`, and their versions then."""
    _is_detached = False
    """Whether it is a tensor that was made with gradients turned off."""
    _is_ndarray = False
    """Even at rank 0, where most of NumPy's results are scalars."""

    def __init__(
        self,
        recording: Recording,
        held: Value | View,
        slot: int | None = None,
        is_new: bool = False,
    ) -> None:
        view = held if type(held) is View else None
        vars(self).update(
            _recording=recording, _held=held, _view=view, _slot=slot, _is_writable=is_new
        )
        if slot is None and not view:
            recording.computed.append(weakref.ref(self))

    @property
    def _value(self) -> Value:
        self._check_sources()
        return Value(self._view.read(self._view.base._value.node)) if self._view else self._held

    @property
    def _root(self) -> "ArrayStandIn":
        return self._view.base._root if self._view else self

    @property
    def _version(self) -> int:
        """Any argument may share its memory with any other."""
        return self._changes if self._slot is None else len(self._recording.writes)

    def _check_sources(self) -> None:
        for source, version in self._sources:
            if source._version != version:
                self._recording.refuse(
                    "what may be a view, such as the result of reshape, cannot be traced once its "
                    "base has changed; copy it first"
                )
            source._check_sources()

    def _check_writable(self, name: str) -> None:
        root = self._root
        is_argument = root._slot is not None and issubclass(root._kind(), np.ndarray)
        if not (root._is_writable or (is_argument and not root._held.form)):
            self._recording.refuse(
                f"{name} cannot be traced in place on another library's argument, or on what may "
                "be a view, such as the result of reshape; change a copy"
            )
        if root._held.form and self._recording.stops_gradients() and not root._is_detached:
            self._recording.refuse(
                f"{name} cannot be traced in place with gradients off, on a tensor that was made "
                "with them on; use .detach()"
            )

    def _assign(self, node: Node, has_shape: bool = False) -> None:
        """The node has this array's type, and broadcasts to its shape."""
        if self._view and self._view.write:
            base = self._view.base
            return base._assign(self._view.write(base._value.node, node), has_shape=True)
        if self._view:
            return self._view.base._assign(node, has_shape)
        old = self._held.node
        if not (has_shape or self._recording.shapers(node) == self._recording.shapers(old)):
            node = call("where", old, node, node)  # Choosing by the target gives its shape.
        if self._slot is None:
            self._held, self._changes = self._held._replace(node=node), self._changes + 1
        else:
            self._recording.write(self._slot, node)


def find_array(values: Iterable[Any]) -> Any:
    """The first stand-in for an array, in lists and tuples too, or None."""
    for value in values:
        if type(value) in (list, tuple):
            value = find_array(value)
        if issubclass(type(value), ArrayStandIn):
            return value
    return None


def is_array_like(value: object) -> bool:
    kind = type(value)
    if kind in PYTHON_NUMBERS or issubclass(kind, (NumberStandIn, np.generic)):
        return False
    return hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")


def fixed(value: Any) -> Any:
    """With real numbers for their stand-ins. The trace then depends on their values."""
    if type(value) in (list, tuple):
        return type(value)(map(fixed, value))
    return value._fix() if issubclass(type(value), NumberStandIn) else value


class Operands:
    """Here and below, a test is of type(value): isinstance would get a stand-in's disguise."""

    is_lazy = False
    selection: Node | None = None
    """The mask of those operands that are `x[mask]`, if the operation can take such ones."""

    def __init__(self, recording: Recording) -> None:
        recording.check_open()
        if recording.sets_own_errors():
            recording.refuse("a kernel cannot raise floating-point errors; test with np.isfinite")
        self.recording = recording
        self._sources: list[tuple[ArrayStandIn, int]] = []
        self._gives_view = False
        self._captured: dict[int, tuple[object, Value]] = {}

    def node(self, value: Any) -> Node:
        kind = type(value)
        if kind in PYTHON_NUMBERS:
            return self.recording.constant(value)
        return value if kind is Node else self.value(value).node

    def value(self, value: Any) -> Value:
        kind, recording = type(value), self.recording
        if issubclass(kind, StandIn):
            if value._recording is not recording:
                recording.refuse_foreign()
            if not issubclass(kind, ArrayStandIn):
                return Value(recording.scalar(value._slot, value._name))
            own: Value = value._value
            if own.selection and own.selection != self.selection:
                self.refuse_selection()
            return own
        if is_number(value):
            return Value(recording.constant(value))
        if kind in (list, tuple) and find_array(value) is not None:
            return self.value(np.stack([self.stand_in(item) for item in value]))
        if id(value) not in self._captured:
            array = value if is_array_like(value) else convert(fixed(value), "captured")
            self._captured[id(value)] = value, recording.capture(array)
        return self._captured[id(value)][1]

    def result(self, value: Value) -> Any:
        is_tensor = value.form and value.form.kind == "torch"
        is_detached = bool(is_tensor and self.recording.stops_gradients())
        if is_detached:
            value = value._replace(node=self.recording.detach(value.node))
        self.recording.times_made[value.node] += 1
        value = value._replace(selection=self.selection) if self.selection else value
        array = self.recording.array_class(self.recording, value, None, not self._gives_view)
        if is_detached:
            array._is_detached = True
        if self._sources:
            array._sources = self._sources[:]
        return array

    def stand_in(self, value: Any, is_new: bool = False) -> Any:
        """For anything that can be an operand."""
        if issubclass(type(value), ArrayStandIn):
            return value
        own = self.value(value)
        own = own._replace(node=self.recording.strong(own.node))
        array = self.recording.array_class(self.recording, own, None, is_new)
        array._is_ndarray = True
        return array

    def select(self, values: Iterable[Any]) -> None:
        """Lets an element-wise operation take `x[mask]`, beside numbers and others of that mask."""
        arrays = [x for x in values if is_array_like(x) or type(x) in (list, tuple)]
        masks = [x._value.selection if issubclass(type(x), ArrayStandIn) else None for x in arrays]
        self.selection = next(filter(None, masks), None)
        for array, mask in zip(arrays, masks, strict=True) if self.selection else ():
            own = self.value(array)
            if own.form or (not mask and self.recording.rank(own)):
                self.refuse_selection()

    def refuse_selection(self) -> None:
        self.recording.refuse(
            "this use of x[mask] cannot be traced, since its length depends on the values; compute "
            "element by element, and reduce it or assign it under the same mask"
        )

    def array_value(self, value: Any) -> Value | None:
        """None for a number, or an option such as a dtype or a list of dimensions."""
        is_list = type(value) is list and not any(type(item) is str for item in value)
        return self.value(value) if is_list or is_array_like(value) else None

    def has_form(self, values: Iterable[Any]) -> bool:
        """Whether any is another library's."""
        for value in filter(is_array_like, values):
            if (value._value if issubclass(type(value), ArrayStandIn) else self.value(value)).form:
                return True
        return False

    def call(self, function: str, *values: Any, **constants: object) -> Node:
        return self.recording.graph.call(function, *map(self.node, values), **constants)

    def is_number(self, value: Any) -> bool:
        return issubclass(type(value), NumberStandIn) or is_number(value)

    def is_weak(self, value: Any) -> bool:
        if issubclass(type(value), NumberStandIn):
            value = self.recording.values[value._slot]
        return type(value) in PYTHON_NUMBERS

    def strong(self, value: Any) -> Node:
        return self.recording.strong(self.node(value))

    def forbid(self, name: str, condition: Node, reason: str) -> None:
        """For a case in which the graph would not give the library's answer."""
        if self.is_lazy:
            self.recording.refuse(f"{name} cannot be traced on a lazy array that may be {reason}")
        if self.selection:
            condition = self.call("logical_and", condition, self.selection)
        self.recording.forbid(condition, f"{name} cannot be fused on an array {reason}")

    # ---- Questions. The trace then depends on their answers. ----

    def dtype(self, value: Any) -> Any:
        return self.recording.blank(self.strong(value)).dtype

    def rank(self, value: Any) -> int:
        return int(self.recording.blank(self.strong(value)).ndim)

    def ask_scalar(self, value: Any, question: Callable[[Any], Any]) -> Any:
        """None for an array."""
        if issubclass(type(value), NumberStandIn):
            return self.recording.guard(value._slot, question)
        return question(value) if is_number(value) else None

    def twin(self, value: Any) -> Any:
        """A real value of its class, type and rank: see forms.py."""
        if issubclass(type(value), NumberStandIn):
            value._kind()
            return self.recording.values[value._slot]
        own = self.array_value(value)
        if not own:
            return fixed(value)
        if own.form:
            return forms.twin_of(own.form)
        twin = np.ones_like(self.recording.example(own.node))
        if issubclass(type(value), ArrayStandIn) and issubclass(value._kind(), np.generic):
            return twin[()]
        return twin.tolist() if type(value) is list else twin

    def may_share_memory(self, value: Any) -> None:
        """NumPy's result could be a view of the value. It cannot change, or outlive a change."""
        self._gives_view = True
        if issubclass(type(value), ArrayStandIn):
            self._sources.append((value._root, value._root._version))
