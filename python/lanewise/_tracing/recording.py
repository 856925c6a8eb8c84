"""What one run of a function on stand-ins leaves behind: its steps, its graph and its writes.

The graph has no types. To answer a question such as x.dtype, the library infers the node's layout
from blanks, which are arrays of the real types and shapes that hold no data.
"""

import contextlib
import functools
import linecache
import operator
import sys
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._arrays import refuse_own_arithmetic
from .._core import Graph, Node, dtype_names
from .._graphs import blank_array, call, compile_part, in_order, new_input
from .._kinds import TORCH, numpy_dtype
from .._programs import Device, Mode
from .._wrapped import ArrowColumn, is_instance
from . import forms
from .captures import Captures
from .forms import Form
from .steps import Steps, Trace

PYTHON_NUMBERS = (bool, int, float, complex)

_BLANKS_PER_KERNEL = 16

_MAX_BRANCHES = 16
"""Each branch on an array costs a pass over it, at each call."""

_MAX_SCALAR_INPUTS = 64
"""A kernel has few inputs. Further numbers become its constants."""


class Value(NamedTuple):
    """What a stand-in for an array holds. A plain NumPy array has no form."""

    node: Node
    form: Form | None = None
    gaps: Node | None = None
    places: tuple[int, ...] = ()
    selection: Node | None = None
    """For `x[mask]`, the mask. The node still has every element, and the others are ignored."""


class Write(NamedTuple):
    """An assignment to an argument, or to part of one. It ends a kernel."""

    slot: int
    node: Node
    kept: dict[Node, Node]
    """The inputs by which later kernels get values that this one must compute first."""


def is_number(value: object) -> bool:
    if issubclass(type(value), np.generic):
        return np.dtype(type(value)).name in dtype_names
    return type(value) in PYTHON_NUMBERS


_dtype_of, _rank_of, _shape_of = map(operator.attrgetter, ["dtype", "ndim", "shape"])
_TORCH_FORM = operator.attrgetter("dtype", "ndim")
_JAX_FORM = operator.attrgetter("dtype", "ndim", "weak_type")


def _snapshot(array: Any) -> Any:
    """Even a read-only array is copied: it may be a view of one that is not."""
    if isinstance(array, np.ndarray):
        if array.size > 1 and type(array) is np.ndarray and not array.dtype.hasobject:
            same = np.broadcast_to(array.flat[:1], array.shape)
            if _is_unchanged(array.flat[-1], same.flat[0]) and _is_unchanged(array, same):
                return same
        if 0 not in array.strides:
            return np.array(array)
        distinct = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        return np.broadcast_to(distinct.copy("K"), array.shape)
    if forms.kind_of(array) == "torch":
        return array.clone()
    return array.copy() if hasattr(array, "copy") else np.array(array)


def _is_traced_tensor(array: Any) -> bool:
    """Its elements cannot be read."""
    return forms.kind_of(array) == "torch" and TORCH.is_traced(array)


def _is_grad_enabled() -> bool:
    return bool(getattr(sys.modules.get("torch"), "is_grad_enabled", bool)())


def _is_in_forward_mode() -> bool:
    return bool(sys.modules["torch"].autograd.forward_ad._current_level >= 0)


def _is_unchanged(array: Any, snapshot: Any) -> bool:
    kind = forms.kind_of(array)
    if kind in ("jax", "dask"):
        return kind == "jax" or bool(array.name == snapshot.name)
    if kind == "torch":
        if _is_traced_tensor(array):
            return False
        bits = [
            x.detach().reshape(-1).contiguous().view(sys.modules[kind].uint8)
            for x in (array, snapshot)
        ]
        return array.shape == snapshot.shape and bool(bits[0].equal(bits[1]))
    if is_instance(array, "cupy", "ndarray"):
        array, snapshot = array.get(), snapshot.get()
    a, b = np.asarray(array), np.asarray(snapshot)
    as_bytes = np.dtype((np.uint8, a.itemsize))
    return a.dtype == b.dtype and np.array_equal(
        a[..., None].view(as_bytes), b[..., None].view(as_bytes)
    )


def _present_length(length: Any) -> Any:
    """PyTorch's tracers have symbols for sizes, and fix one that is made an int."""
    if not is_instance(length, "torch", "SymInt"):
        return length
    from .._operator.layouts import present_value  # It imports PyTorch.

    return present_value(length)


def _fixed_shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple(map(int, tensor.shape))


def _lines_being_traced() -> list[tuple[str, int]]:
    """The fused function's, and the last of what it calls, outside Lanewise and NumPy."""
    lines = []
    for frame, line in traceback.walk_stack(sys._getframe()):
        module = str(frame.f_globals.get("__name__"))
        if module == "lanewise._tracing.fused" and frame.f_code.co_name == "_trace":
            break
        if module.partition(".")[0] not in ("lanewise", "numpy"):
            lines.append((frame.f_code.co_filename, line))
    return list(dict.fromkeys(lines[-1:] + lines[:1]))


class Recording(Steps):
    def __init__(
        self, arguments: Sequence[object], options: tuple[Mode, Device], array_class: Any
    ) -> None:
        super().__init__(arguments)
        self.options = options
        self.graph = Graph()
        self.is_open = True
        self.captures = Captures(self)
        self.refusal: Exception | None = None
        self.definition: list[tuple[str, int]] = []
        """The function's first line, once it has returned."""
        self.array_class = array_class
        self.slots: dict[Node, int] = {}
        """The slot of each of the graph's inputs."""
        self.computed: list[weakref.ref[Any]] = []
        self.times_made: Counter[Node] = Counter()
        """How many operations have had each node as their result."""
        self.writes: list[Write] = []
        self.has_tensors = False
        self.has_detached = False
        """Whether it has worked on a tensor after turning gradients off."""
        self._had_gradients = _is_grad_enabled()
        self.kept: dict[Node, Node] = {}
        """The node that each write's kept inputs stand for."""
        self._branches: dict[Node, bool] = {}
        self._is_weak: dict[Node, bool] = {}
        self._blanks: dict[Node, Any] = {}
        self._asked: set[Node] = set()
        """The nodes whose shapes are guarded."""
        self._shapers: dict[Node, frozenset[Node]] = {}
        self._captured: dict[object, Node] = {}
        self._scalars: dict[int, Node] = {}
        self.labels = forms.Labels()
        self.labelled: dict[int, Form] = {}
        self._places: dict[object, int] = {}
        self.forbidden: dict[str, Node] = {}
        self._before_writes: list[tuple[Any, Any]] | None = None
        self.shared_masks: set[Node | None] = set()
        """np.ma's ufuncs hand their operand's mask on to the result, without a copy."""
        self.is_element_wise = True
        """Whether it has used no shape, type or reduction, and so holds for part of a frame."""
        dims = [x.dims for x in self.values if forms.kind_of(x) == "xarray"]
        for own in sorted(dims, key=len, reverse=True):
            self._place(own)

    def refuse(self, message: str) -> NoReturn:
        """It stands even if the function catches it, since the plain function raises nothing."""
        self.refusal = TypeError(message + self._place_of_call())
        raise self.refusal

    def _place_of_call(self) -> str:
        return "".join(
            f"\n  {file}, line {line}: {linecache.getline(file, line).strip()}".rstrip(": ")
            for file, line in self.definition or _lines_being_traced()
        )

    def check_open(self) -> None:
        if not self.is_open:
            raise TypeError(
                "a traced value is used after its fused function has returned; a variable or "
                "another library's array has kept it"
            )

    def refuse_foreign(self) -> NoReturn:
        self.refuse("a traced value is used in another fused call; make it an argument")

    def forbid(self, condition: Node, message: str) -> None:
        """Each call is refused if the condition holds for any element."""
        message += self._place_of_call()
        found, earlier = call("any", condition), self.forbidden.get(message)
        self.forbidden[message] = call("or", earlier, found) if earlier else found

    def take_inputs(self, trace: Trace) -> list[Any]:
        """Also drops the arrays, which a cycle would keep alive until the next collection."""
        inputs = [self.values[slot] for slot in trace.input_slots]
        self.values[:] = [x if is_number(x) else None for x in self.values]
        self._before_writes = None
        return inputs

    # ---- PyTorch's gradient modes. No trace is kept of a function that changes them. ----

    def stops_gradients(self) -> bool:
        """Whether the function has turned them off, as `torch.no_grad` does."""
        return self._had_gradients and not _is_grad_enabled()

    def detach(self, node: Node) -> Node:
        if _is_in_forward_mode():  # Tangents ignore torch.no_grad.
            self.refuse("turning gradients off cannot be traced in forward mode; use .detach()")
        self.has_detached = True
        return call("stop_gradient", node)

    def check_autograd_function(self, variables: Iterable[object]) -> None:
        """PyTorch calls a Function's forward with both modes off, and ignores the stand-ins."""
        torch = sys.modules["torch"]
        if torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled():
            return
        values = [*self.values, *variables]
        tensors: list[Any] = [x for x in values if issubclass(type(x), torch.Tensor)]
        if _is_in_forward_mode() or any(x.requires_grad for x in tensors):
            self.refuse(
                "a torch.autograd.Function cannot be traced, as its backward would be lost; apply "
                "it outside the fused function, or shape the gradient with .detach()"
            )

    # ---- Nodes ----

    def add_input(self, slot: int, name: str) -> Node:
        """Messages use the name."""
        node = new_input(self.graph, name if name.isprintable() else "input", self.slots)
        self.slots[node] = slot
        self._is_weak[node] = type(self.values[slot]) in PYTHON_NUMBERS
        return node

    def constant(self, number: Any) -> Node:
        if type(number) is int and not -(2**63) <= number < 2**64:  # No literal holds it.
            return self.add_input(self.keep(number), "constant")
        return self.graph.constant(number)

    def scalar(self, slot: int, name: str) -> Node:
        if slot not in self._scalars:
            has_room = len(self._scalars) < _MAX_SCALAR_INPUTS
            node = self.add_input(slot, name) if has_room else self.constant(self.guard(slot))
            self._scalars[slot] = node
        return self._scalars[slot]

    def is_weak(self, node: Node) -> bool:
        """Whether it takes the type of what it meets, as a Python number does."""
        known = self._is_weak
        for own in () if node in known else in_order([node], known):
            if own not in known:
                is_call = own.kind in ("call", "literal", "none", "tuple")
                has_type = not is_call or own.name in dtype_names
                deciding = own.operands[1:] if own.name == "where" else own.operands
                known[own] = not has_type and all(map(known.__getitem__, deciding))
        return known[node]

    def strong(self, node: Node) -> Node:
        """The same value, no longer weak: it has the type that it would have as an output."""
        return call("where", True, node, np.False_) if self.is_weak(node) else node

    def add_array(self, slot: int, name: str, is_captured: bool = False) -> Value:
        array = self.values[slot]

        def add_part(part: str, function: Callable[[Any], Any] | None = None) -> Node:
            if is_captured:
                return self._capture((id(array), part), function(array) if function else array)
            return self.add_input(self.add_step(function, slot) if function else slot, part)

        if type(array) is not np.ndarray:
            refuse_own_arithmetic(array, name)
            is_unknown_column = isinstance(array, ArrowColumn) and not forms.kind_of(array)
            if is_unknown_column or forms.has_own_arithmetic(array):
                self.refuse(
                    f"{name!r} is a {type(array).__name__}, whose arithmetic is its own; pass a "
                    "plain array"
                )
        if forms.kind_of(array) in ("numpy", "scalar", None):
            return Value(add_part(name))
        form = self.labels.form_of(array)
        places = self._place(form.dims) if form.dims else forms.natural(form.rank)
        if form.kind in forms.TENSORS:
            node, self.has_tensors = add_part(name), True
            self.guard(slot, _JAX_FORM if form.kind == "jax" else _TORCH_FORM)
        else:
            self.labelled[slot] = form
            node = add_part(name, functools.partial(forms.data_of, form, places))
        shape = tuple(map(_present_length, self.values[self.slots[node]].shape))
        self._blanks[node] = blank_array(forms.as_numpy_dtype(form.dtype), shape)
        if form.kind == "jax" and form.detail:  # Its twin has settled what its weak type means.
            node = call(form.dtype.name, node)
        if not form.may_have_gaps:
            return Value(node, form, None, places)
        gaps = add_part(f"{name}_gaps", functools.partial(forms.gaps_of, form))
        return Value(node, form, gaps, places)

    def _place(self, dims: Sequence[object]) -> tuple[int, ...]:
        """Each of xarray's dimensions has one axis of the kernel."""
        for dim in reversed(dims):
            self._places.setdefault(dim, -1 - len(self._places))
        return tuple(self._places[dim] for dim in dims)

    def capture(self, array: Any) -> Value:
        """An array that is not an argument. The function may change it before the kernel runs."""
        if any(np.may_share_memory(self.values[x.slot], array) for x in self.writes):
            self.refuse_alias()
        slot = self.keep(array)
        value = self.add_array(slot, "captured", is_captured=True)
        if type(array) is np.ndarray:
            self.values[slot] = None  # The snapshot is all that a trace needs.
        return value

    def refuse_alias(self) -> NoReturn:
        self.refuse("the function has an argument by another name too, and changes it; pass a copy")

    def _capture(self, key: object, array: Any) -> Node:
        node = self._captured.get(key)
        if not (node and _is_unchanged(array, self.values[self.slots[node]])):
            # A later use of the copy may need its gradient. Leaving inference mode turns them on.
            stops = self.stops_gradients()
            with sys.modules["torch"].inference_mode(False) if stops else contextlib.nullcontext():
                node = self._captured[key] = self.add_input(self.keep(_snapshot(array)), "captured")
        return node

    def expect_write(self) -> None:
        """The function may be about to write to an argument that it also has by another name."""
        if self._before_writes is None and (self.captures.arrays or not self.captures.is_complete):
            arrays = self._array_arguments()
            self._before_writes = [(x, _snapshot(x)) for x in arrays if not _is_traced_tensor(x)]

    def check_aliases(self) -> None:
        """Expects a write if a constant array may share its memory with an argument."""
        for captured in map(self.values.__getitem__, self.captures.arrays):
            for x in self._array_arguments():
                if type(x) is not np.ndarray or np.may_share_memory(x, captured):
                    self.expect_write()

    def array_inputs(self) -> list[Node]:
        return [node for node, slot in self.slots.items() if not is_number(self.values[slot])]

    def _array_arguments(self) -> list[Any]:
        kept = set(self._captured.values())
        inputs = [self.values[slot] for node, slot in self.slots.items() if node not in kept]
        return [x for x in inputs if not is_number(x)]

    def arguments_are_unchanged(self) -> bool:
        return all(_is_unchanged(*pair) for pair in self._before_writes or ())

    def write(self, slot: int, node: Node) -> None:
        """Ends a kernel. Live results must not see the change, so that kernel keeps them."""
        if self.labelled or self.has_tensors:
            self.refuse("changing an argument cannot be traced beside another library's array")
        kept: dict[Node, Node] = {}
        holders = [x for reference in self.computed if (x := reference()) is not None]
        self.computed = list(map(weakref.ref, holders))

        def keep(old: Node) -> Node:
            if old not in self.kept and old not in kept:
                kept[old] = self.graph.input(f"kept value {len(self.kept)}")
                self.kept[kept[old]] = old
            return kept.get(old, old)

        for holder in holders:
            held = holder._held
            selection = held.selection and keep(held.selection)
            holder._held = held._replace(node=keep(held.node), selection=selection)
        self.writes.append(Write(slot, node, {new: old for old, new in kept.items()}))

    def decide(self, node: Node) -> bool:
        """The value of one bool. Each call computes it first, as a guard."""
        if node not in self._branches:
            if self.writes or self.forbidden or len(self._branches) == _MAX_BRANCHES:
                self.refuse("this branch on an array cannot be traced; choose with np.where")
            kernel, inputs = compile_part([node], self.slots, *self.options)
            slot = self.add_step(kernel, *[self.slots[x] for x in inputs])
            self._branches[node] = self.guard(slot, bool)
        return self._branches[node]

    # ---- Types and shapes ----

    def rank(self, value: Value) -> int:
        return value.form.rank if value.form else int(self.blank(value.node).ndim)

    def example(self, node: Node) -> Any:
        """Something of the node's type and rank, with one element."""
        blank = self.blank(node)
        return blank if is_number(blank) else np.ones((1,) * blank.ndim, blank.dtype)

    def blank(self, node: Node) -> Any:
        """The trace now depends on its type and rank, but not on its shape."""
        blanks = self._blanks
        if node in blanks:
            return blanks[node]
        unknown = [x for x in in_order([node], blanks) if x not in blanks]
        for source in unknown:
            if source in self.kept:
                blanks[source] = self.blank(self.kept[source])
            elif source in self.slots:
                blanks[source] = self._blank_of(self.slots[source])
        # Keeping every array's blank makes a long loop's questions take linear time in all.
        arrays = [x for x in unknown if x not in blanks and self._is_array(x)]
        for start in range(0, len(arrays), _BLANKS_PER_KERNEL):
            some = arrays[start : start + _BLANKS_PER_KERNEL]
            blanks.update(zip(some, self._infer(some), strict=True))
        return blanks[node] if node in blanks else self._infer([node])[0]

    def _is_array(self, node: Node) -> bool:
        return not (node.is_constant or node.kind == "tuple" or self.is_weak(node))

    def _infer(self, nodes: list[Node]) -> list[Any]:
        kernel, sources = compile_part(nodes, self._blanks)
        layouts = kernel._infer(*[self._blanks[source] for source in sources])
        return [blank_array(numpy_dtype(name), shape) for name, shape in layouts]

    def _blank_of(self, slot: int) -> Any:
        value = self.values[slot]
        if is_number(value):
            self.guard(slot, type)
            return value
        if not hasattr(value, "dtype"):
            slot = self.add_step(np.asarray, slot)
        self.guard(slot, _rank_of)
        return blank_array(
            forms.as_numpy_dtype(self.guard(slot, _dtype_of)), self.values[slot].shape
        )

    def shape(self, node: Node) -> tuple[int, ...]:
        """The trace now depends on it."""
        self.is_element_wise = False
        for own in in_order([node], self._asked):
            if own in self.kept and own not in self._asked:
                self.shape(self.kept[own])
            elif own in self.slots and not is_number(self.values[self.slots[own]]):
                has_symbols = isinstance(self.values[self.slots[own]], TORCH.stand_ins())
                self.guard(self.slots[own], _fixed_shape_of if has_symbols else _shape_of)
            self._asked.add(own)
        return tuple(np.shape(self.blank(node)))

    def shapers(self, node: Node) -> frozenset[Node]:
        """The nodes whose shapes broadcast to this one's. Equal sets need no guard."""
        known = self._shapers
        for own in in_order([node], known):
            if own in known:
                continue
            if own.kind == "call" or own.is_constant:
                known[own] = frozenset().union(*map(known.__getitem__, own.operands))
            elif own.name == "assigned":
                known[own] = known[own.operands[0]]
            else:
                is_scalar = own in self.slots and is_number(self.values[self.slots[own]])
                known[own] = frozenset([] if is_scalar else [own])
        return known[node]
