"""NumPy's masked arrays, and the nullable ones of pandas and Arrow in the same form.

An element is masked if one that it is computed from is, unless the operation does not need that
one: the side that `where` does not choose, or in pandas the NA of `True | NA`. That depends on the
data, so the program gains an output for each mask, and one call writes both. A reduction skips
masked elements, so the program also gives it others there, which change nothing. Where
elements move, their masks move with them.

A gradient is part of the program by now. Its terms are masked wherever an operand is, even one that
`where` leaves out, so they cannot be skipped in a sum.
"""

import functools
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from .. import _graphs
from .._core import Graph, Kernel, Node
from .._functions import library
from .._kinds import numpy_dtype
from .._programs import compile_graph
from . import call_inner

_LOGIC = {"bitwise_or": (1, 1), "or": (1, 1), "bitwise_and": (0, 0), "and": (0, 0)}


class Rules(NamedTuple):
    """Where the libraries differ."""

    settling: dict[str, tuple[int, int]]
    """The value of each operand that settles the result, whatever the other is."""
    known_if_empty: tuple[str, ...]
    """The reductions that have a value where every element is a gap."""


NUMPY = Rules({}, ("count_nonzero",))
ARROW = Rules(_LOGIC, ("count_nonzero",))
POLARS = Rules(_LOGIC, ("count_nonzero", "sum", "prod", "any", "all"))
PANDAS = POLARS._replace(settling={"pow": (1, 0), **_LOGIC})

_FILLS = {
    **dict.fromkeys(["sum", "nansum", "cumsum", "any", "count_nonzero", "norm"], False),
    **dict.fromkeys(["prod", "cumprod", "all"], True),
    **dict.fromkeys(["softmax", "log_softmax", "logsumexp"], -np.inf),
}
_KEEP_SHAPE = ("cumsum", "cumprod", "softmax", "log_softmax")

# The operands whose elements a function passes on, where that is not just the first.
_MOVED = {"assigned": (0, 2), "pad": (0, 3)}
# The operand of which a function reads only the shape.
_MEASURED = {"position": 0, "element_count": 0, "broadcast_like": 1, "reshape_like": 1, "sum_to": 1}

Mask = tuple[Node, ...]
"""The union of these arrays of bools."""


def neutral(reduction: str, dtype: Any) -> Any:
    """An element that leaves the result as it is."""
    if not reduction.endswith(("max", "min")):
        return dtype.type(reduction in ("prod", "all"))
    is_max = reduction.endswith("max")
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if is_max else np.iinfo(dtype).max)
    return dtype.type(not is_max if dtype.kind == "b" else -np.inf if is_max else np.inf)


def call(kernel: Kernel, inputs: list[Any], outs: list[Any], rules: Rules = NUMPY) -> list[Any]:
    masks = Masks(kernel, inputs, rules)
    used = _graphs.outline_of(kernel).sources
    sources = [[inputs[i] for i in own if np.ma.isMA(inputs[i])] for own in used]
    for output, out, own in zip(masks.outputs, outs, sources, strict=True):
        if own and out is not None and not np.ma.isMA(out):
            raise TypeError("out must be a masked array too, or the mask would be lost")
        if masks.of[output] and np.ma.isMA(out) and out.mask is np.ma.nomask and _is_part(out):
            raise ValueError(
                "out is part of an array that has no mask yet, so that array would not get this "
                "one; set its .mask = False first"
            )
    wanted = {
        index: masks.of_output(output, out)
        for index, (output, out) in enumerate(zip(masks.outputs, outs, strict=True))
        if np.ma.isMA(out) or masks.of[output]
    }
    if wanted or masks.results != masks.outputs:
        program = masks.graph.program(masks.values, [*masks.results, *wanted.values()])
        kernel = compile_graph(program, kernel.mode, kernel.device)
    values = [*masks.values.values()][: len(kernel.inputs)]
    mask_outs = [None if outs[index] is None else _writable_mask(outs[index]) for index in wanted]
    results = call_inner(kernel, values, [*map(_data, outs), *mask_outs])
    found = dict(zip(wanted, results[len(outs) :], strict=True))
    return [
        _with_mask(results[i], found.get(i, False), sources[i]) if out is None else out
        for i, out in enumerate(outs)
    ]


def _data(value: Any) -> Any:
    return value.data if np.ma.isMA(value) else value


class Masks:
    """The mask of each node of a program, and the values of the inputs that they need."""

    def __init__(
        self, kernel: Kernel, inputs: list[Any], rules: Rules, lazy: Container[int] = ()
    ) -> None:
        """The inputs that `lazy` numbers have masks that are not known yet."""
        self.graph = Graph()
        parameters, self.outputs = _graphs.parts_of(self.graph.read(kernel))
        nodes = _graphs.in_order(self.outputs)
        self.rules = rules
        self.values = dict(zip(parameters, map(_data, inputs), strict=True))
        self.given: dict[Node, Any] = {}
        self.unions: dict[frozenset[Node], Node] = {}
        self.of: dict[Node, Mask] = {}
        for index, (node, value) in enumerate(zip(parameters, inputs, strict=True)):
            if index in lazy or (np.ma.isMA(value) and np.ma.is_masked(value)):
                self.given[node] = np.True_ if index in lazy else value.mask
            if (
                value is np.ma.masked
                and node not in self.outputs
                and all(node in _sides(x) for x in nodes if node in x.operands)
            ):
                self.values[node] = False  # As in np.ma.where, it takes the other side's type.
        self.new: dict[Node, Node] = {}
        """Each node, as it is once its reductions skip gaps."""
        self.terms: set[Node] = set()
        """The unfinished gradients."""
        for node in nodes:
            self.add(node)
        self.results = tuple(map(self.new.__getitem__, self.outputs))

    def add(self, node: Node) -> None:
        name = node.name.partition("@")[0] if node.kind == "call" else ""
        self.new[node] = own = _graphs.with_operands(node, [self.new[x] for x in node.operands])
        masks = [self.of[x] for x in node.operands]
        if name == "counted_like":
            self.new[node] = _graphs.with_operands(own, [self.count(node), own.operands[1]])
            self.of[node] = masks[0]
            return
        if name == "like":
            self.terms.add(node)
            self.of[node] = masks[0]
            return
        if name != "typed_like" and self.terms.intersection(node.operands):
            self.terms.add(node)
        if not any(masks) or node.kind not in (*_graphs.ALONG_AXES, "arrangement"):
            self.of[node] = (node,) if node in self.given else self.follow(node)
            return
        masks = [() if i == _MEASURED.get(node.name) else x for i, x in enumerate(masks)]
        is_idle = node.name == "sum_to" and len({self.layout_of(x)[1] for x in own.operands}) == 1
        is_move = node.kind == "arrangement" and node.name != "sum_to" and node.name in library()
        if not any(masks) or is_idle or node.name in ("broadcast_like", "zeros_like"):
            self.of[node] = masks[0]
        elif is_move and library()[node.name].group == "Shapes":
            self.of[node] = (self.move(node, masks),)
        elif node in self.terms or node.name not in library():
            raise ValueError(
                "this gradient cannot skip masked or missing elements; fill them first"
            )
        else:
            self.new[node], self.of[node] = self.skip(own, masks)

    def count(self, node: Node) -> Node:
        """What the gradient of a mean or a variance divides by leaves the gaps out."""
        count = node.operands[0]
        if count.name != "element_count" or not self.of[count.operands[0]]:
            return self.new[count]
        call, (x, axis) = self.graph.call, count.operands
        gaps = call("broadcast_like", self.node_for(self.of[x]), self.new[x])
        return call("count_nonzero", call("not", gaps), axis=axis, keepdims=True)

    def follow(self, node: Node) -> Mask:
        call, operands = self.graph.call, self.new[node].operands
        union = tuple(dict.fromkeys(part for x in node.operands for part in self.of[x]))
        if any(self.of[side] for side in _sides(node)):
            chosen = call("where", operands[0], *[self.node_for(self.of[x]) for x in _sides(node)])
            return (_either(self.node_for(self.of[node.operands[0]]), chosen),)
        name = node.symbol if node.symbol in _LOGIC else node.name
        may_settle = union and node.kind == "call" and name in self.rules.settling
        if not may_settle or (name in _LOGIC and self.dtype_of(node) != np.dtype(bool)):
            return union
        mask = self.node_for(union)
        for x, own, value in zip(node.operands, operands, self.rules.settling[name], strict=True):
            mask = call("and", mask, _either(self.node_for(self.of[x]), call("!=", own, value)))
        return (mask,)

    def move(self, node: Node, masks: list[Mask]) -> Node:
        """The same call on arrays of 0, with NaN for what is masked. That serves `diff` too."""
        moved = _MOVED.get(node.name, (0,))
        if any(mask for index, mask in enumerate(masks) if index not in moved):
            raise ValueError(f"{node.name} takes no masked or missing indices; fill them first")
        operands = [
            self.marks_for(x) if index in moved else self.new[x]
            for index, x in enumerate(node.operands)
        ]
        return self.graph.call("isnan", self.graph.call(node.name, *operands))

    def marks_for(self, node: Node) -> Any:
        if node.kind == "tuple":
            return tuple(map(self.marks_for, node.operands))
        call = self.graph.call
        marks = call("where", self.node_for(self.of[node]), np.float32("nan"), np.float32(0))
        return call("broadcast_like", marks, self.new[node])

    def skip(self, node: Node, masks: list[Mask]) -> tuple[Node, Mask]:
        """A reduction of the elements that are there, and where it has no value."""
        call, name = self.graph.call, node.name
        plain = name.removeprefix("nan").removeprefix("arg")
        if any(masks[1:]) or not (name in _FILLS or plain in ("max", "min", "mean", "var", "std")):
            name = _graphs.function_of(node)
            raise ValueError(f"{name} cannot skip masked or missing elements; fill them first")
        x, settings = node.operands[0], _graphs.settings_of(node)
        gaps = call("where", x, *[self.node_for(masks[0])] * 2)
        present, ddof = call("not", gaps), settings.get("ddof", 0)
        along = {key: settings[key] for key in ("axis", "keepdims") if key in settings}
        if name in _FILLS:
            result = call(name, call("where", gaps, _FILLS[name], x), **settings)
        elif plain in ("max", "min") and not (name[:3] == "nan" and self.dtype_of(x).kind == "f"):
            x = call("where", gaps, neutral(plain, self.dtype_of(x)), x)
            result = call(name, x, **settings)
            if name.startswith("arg"):  # A gap must lose a tie.
                extreme = call(plain, x, axis=settings["axis"], keepdims=True)
                is_extreme = _either(call("==", x, extreme), call("isnan", x))
                result = call("argmax", call("and", is_extreme, present), **settings)
        else:
            result = call(f"nan{plain}", call("where", gaps, np.nan, x), **settings)
            if name == plain:  # A NaN that is there still spoils the result.
                has_nan = call("any", call("and", call("isnan", x), present), **along)
                result = call("where", has_nan, np.nan, result)
        if name in _KEEP_SHAPE:
            is_flat = len(self.layout_of(result)[1]) != len(self.layout_of(x)[1])
            return result, (call("reshape", gaps, (-1,)) if is_flat else gaps,)
        if name in self.rules.known_if_empty:
            return result, ()
        return result, (call("<=", call("count_nonzero", present, **along), ddof),)

    def layout_of(self, node: Node) -> tuple[str, tuple[int, ...]]:
        kernel, sources = _graphs.compile_part([node], self.values)
        return kernel._infer(*[self.values[source] for source in sources])[0]

    def dtype_of(self, node: Node) -> np.dtype[Any]:
        return numpy_dtype(self.layout_of(node)[0])

    def node_for(self, mask: Mask) -> Node:
        """The inputs' own masks go in as one, since a call's operands are limited."""
        parts = [x for x in mask if x not in self.given]
        if given := frozenset(mask).intersection(self.given):
            if given not in self.unions:
                union = functools.reduce(np.logical_or, [self.given[x] for x in given])
                self.unions[given] = self.add_input(union)
            parts.append(self.unions[given])
        return functools.reduce(_either, parts or [self.graph.constant(False)])

    def add_input(self, mask: Any) -> Node:
        node = _graphs.new_input(self.graph, "mask", self.values)
        self.values[node] = mask
        return node

    def of_output(self, output: Node, out: Any) -> Node:
        mask = self.node_for(self.of[output])
        is_hard = np.ma.isMA(out) and out.hardmask
        return _either(mask, self.add_input(out.mask)) if is_hard else mask


def _sides(node: Node) -> tuple[Node, ...]:
    """What a `where` chooses between. Any other node has none."""
    return node.operands[1:] if (node.kind, node.name) == ("call", "where") else ()


def _either(a: Node, b: Node) -> Node:
    return a.graph.call("or", a, b)


def _is_part(array: Any) -> bool:
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    return bool(array.nbytes < whole.nbytes)


def _writable_mask(out: Any) -> Any:
    """np.ma lets arrays with different data share a mask, as p and abs(p) do, so out gets its own.
    A view, such as p[1:], must go on sharing the mask of the array whose data it shares."""
    is_view = np.ma.isMA(out.base) or getattr(out.base, "base", None) is not None
    mask = np.ma.getmaskarray(out)
    if out is not np.ma.masked:
        is_kept = is_view and mask.base is not None and mask.flags.writeable
        out._mask = mask = mask if is_kept else np.array(mask)
    return mask


def _with_mask(result: Any, mask: Any, sources: list[Any]) -> Any:
    if not sources:
        return result
    result, mask = np.asarray(result), np.asarray(mask)  # Beside a tensor, they were tensors.
    if mask.shape != result.shape:
        mask = np.broadcast_to(mask, result.shape).copy()
    array: Any = np.ma.MaskedArray(result, mask, fill_value=_fill_value(sources, result.dtype))
    return array if array.ndim else array[()]


def _fill_value(sources: list[Any], dtype: Any) -> Any:
    """A file's marker for missing data survives arithmetic, as it does in np.ma."""
    for source in sources:
        fits = source is not np.ma.masked and np.can_cast(source.dtype, dtype)
        with np.errstate(over="ignore"):  # The default, 1e20, is infinite in float16.
            if fits and source.fill_value != np.ma.default_fill_value(source):
                return source.fill_value
    return None
