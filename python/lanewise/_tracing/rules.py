"""Where other libraries' rules differ from NumPy's.

Twins (see forms.py) settle a result's class, type and labels. This file settles what depends on the
values, such as which elements are gaps, and skipping.py goes on to reductions. Where a library's
answer cannot be put in a graph, the kernel tests the values, and refuses a call that has that case.
"""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._core import Kernel, Node
from .._graphs import as_tuple, call, copying_kernel, outline_of
from .._wrapped import masked
from . import forms, pytorch
from .forms import COLUMNS, PANDAS, TENSORS, Form, natural
from .operands import Operands, fixed
from .operations import Builder
from .recording import Value

_ALIASES = {"amax": "max", "amin": "min", "around": "round"}
_LIBRARIES = {**dict.fromkeys(PANDAS, "pandas"), "chunked": "arrow"}
_DIVISIONS = ("divide", "floor_divide", "remainder", "fmod")
_SCALING = ("multiply", "divide", "floor_divide")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")

# The arguments for which np.ma masks a ufunc's result.
_OUTSIDE_DOMAIN: dict[str, Callable[..., Node]] = {
    "sqrt": lambda x: call("<", x, 0),
    **dict.fromkeys(["log", "log2", "log10"], lambda x: call("<=", x, 0)),
    **dict.fromkeys(["arcsin", "arccos"], lambda x: _beyond(x, 1)),
    "arccosh": lambda x: call("<", x, 1),
    "arctanh": lambda x: _beyond(x, 1 - 1e-15),
}
# np.ma's own operators, which take a Python number as 64 bits wide. The rest are its ufuncs.
_MASKING = ("divide", "floor_divide", "power")
_MASKED_OPERATORS = ("add", "subtract", "multiply", *_MASKING)

# The operators of Polars and pyarrow that are NumPy's, by the kinds of their results. pyarrow
# checks integers for overflow, and Polars floors a float quotient in a way of its own.
_COLUMN_OPERATORS = {
    "arrow": dict.fromkeys(["add", "subtract", "multiply", "divide", "negative", "absolute"], "f"),
    "polars": {
        **dict.fromkeys(["add", "subtract", "multiply", "negative", "absolute"], "iuf"),
        **dict.fromkeys(["divide", "power"], "f"),
        **dict.fromkeys(["floor_divide", "remainder"], "iu"),
        **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor", "invert"], "biu"),
        **dict.fromkeys(_COMPARISONS, "b"),
    },
}


def either(*gaps: Node | None) -> Node | None:
    nodes = list(dict.fromkeys(node for node in gaps if node))
    return functools.reduce(functools.partial(call, "logical_or"), nodes) if nodes else None


def _beyond(x: Node, limit: float) -> Node:
    return call("or", call("<", x, -limit), call(">", x, limit))


def not_finite(x: Node) -> Node:
    return call("not", call("isfinite", x))


class Operation:
    """One operation, of which some operand is another library's. `plain` does it on twins."""

    def __init__(
        self, operands: Operands, name: str, plain: Callable[..., Any], arguments: Sequence[Any]
    ) -> None:
        self.operands, self.recording = operands, operands.recording
        self.name, self.plain, self.arguments = _ALIASES.get(name, name), plain, arguments
        self.values = [value for value in map(operands.array_value, arguments) if value]
        self.forms = [value.form for value in self.values if value.form]
        self.kinds = {form.kind for form in self.forms} - {"numpy", "scalar"}
        self.is_lazy = operands.is_lazy = any(form.is_lazy for form in self.forms)
        self.is_pandas = not self.kinds.isdisjoint(PANDAS)
        self.is_column = not self.kinds.isdisjoint(COLUMNS)
        self.is_tensor = not self.kinds.isdisjoint(TENSORS)
        self.gaps = either(*(value.gaps for value in self.values))
        if len({_LIBRARIES.get(kind, kind) for kind in self.kinds}) > 1 or (
            self.is_lazy and (self.is_pandas or self.is_tensor or self.is_column)
        ):
            self.refuse("on the arrays of two libraries; convert them to one")

    def refuse(self, reason: str) -> NoReturn:
        self.recording.refuse(f"{self.name} cannot be traced {reason}")

    def forbid(self, condition: Node | None, reason: str) -> None:
        if condition:
            self.operands.forbid(self.name, condition, reason)

    def on_twins(self, plain: Callable[..., Any]) -> Any:
        with np.errstate(all="ignore"):
            if "torch" not in self.kinds:
                return plain(*map(self.operands.twin, self.arguments))
            return pytorch.on_twins(self.operands, plain, self.arguments)

    def form(self, plain: Callable[..., Any]) -> Form | None:
        """None for what a tensor lacks, such as .astype, which then has NumPy's meaning."""
        try:
            return self.describe(self.on_twins(plain))
        except (AttributeError, RuntimeError, TypeError):
            if self.is_tensor and not self.recording.refusal:
                return None
            raise

    def describe(self, twin: Any) -> Form:
        if type(twin) in (bool, int, float, complex):
            twin = np.asarray(twin)[()]
        if forms.kind_of(twin) is None:
            self.refuse(f"where it gives a {type(twin).__name__}; use Lanewise's function")
        return forms.form_of_twin(twin)._replace(is_lazy=self.is_lazy)

    def like_tensor(self, node: Node) -> Value:
        example = self.recording.example(node)
        kind = next(kind for kind in TENSORS if kind in self.kinds)
        dtype = getattr(sys.modules[kind], example.dtype.name) if kind == "torch" else example.dtype
        return Value(node, Form(kind, dtype, example.ndim), None, natural(example.ndim))

    def finish(self, node: Node, form: Form, gaps: Node | None, places: tuple[int, ...]) -> Value:
        if not form.holds_gaps:
            self.forbid(gaps, "with gaps, which its result would lose; fill them first")
        is_numpys = form.kind == ("numpy" if form.rank else "scalar")
        is_plain = is_numpys and not (self.is_lazy or self.recording.has_tensors)
        if is_plain and self.operands.rank(node) == form.rank:
            return Value(node)
        return Value(node, form, gaps if form.holds_gaps else None, places)

    def places(self, form: Form) -> tuple[int, ...]:
        """xarray lines axes up by name, and a kernel by position: the two must agree."""
        if "xarray" not in self.kinds:
            return natural(form.rank)
        named = [value for value in self.values if value.form and value.form.kind == "xarray"]
        pairs = {pair for x in named if x.form for pair in zip(x.form.dims, x.places, strict=True)}
        agree = len(pairs) == len(dict(pairs)) == len({place for _, place in pairs})
        if form.kind != "xarray":
            agree = all(value.places == natural(len(value.places)) for value in named)
            places = natural(form.rank)
        else:
            places = tuple(dict(pairs)[dim] for dim in form.dims)
            ranks = [self.recording.rank(value) for value in self.values if value not in named]
            if rank := max(ranks, default=0):
                agree = agree and places[-rank:] == natural(rank)
        if not agree:
            self.refuse(
                "where axes line up by position and their names are in another order; make each "
                "array a DataArray with the same dimensions, and use lanewise.where for np.where"
            )
        return places

    def function(self, build: Builder, bound: dict[str, Any], is_method: bool) -> Value:
        """One that is not a ufunc, with its arguments by name."""
        if self.is_column and (is_method or self.name != "where"):
            self.refuse("on this column; use Lanewise's function")
        if self.name == "clip":
            bounds = [bound.get(key) for key in ("a_min", "min", "a_max", "max")]
            return self.clip(build, bounds, is_method)
        return self.element_wise(build, False)

    # ---- Element-wise ----

    def element_wise(self, build: Builder, is_operator: bool) -> Value:
        """`build` gives NumPy's node for the arguments."""
        form = self.form(self.plain)
        if form is None:
            return self.like_tensor(build(self.operands, *self.arguments))
        if "masked" in self.kinds and isinstance(self.operands.twin(self.arguments[0]), np.generic):
            is_operator = False  # A NumPy scalar does not leave its operators to np.ma.
        arguments: Sequence[Any]
        if "masked" in self.kinds and is_operator and self.name in _MASKED_OPERATORS + _COMPARISONS:
            arguments = list(map(self.operands.strong, self.arguments))
        elif self.is_tensor and is_operator and self.name in _COMPARISONS:
            common = self.form(operator.add)
            arguments = self.cast(forms.as_numpy_dtype(common.dtype)) if common else self.arguments
        else:
            arguments = list(self.arguments)
        is_ufunc = isinstance(getattr(np, self.name, self.plain), np.ufunc)
        dtype = forms.as_numpy_dtype(form.dtype)
        node = self.scale_tensor(dtype) if form.kind == "torch" and is_operator else None
        node = node or build(self.operands, *arguments)
        if self.operands.dtype(node) != dtype:
            if form.kind == "torch" and self.operands.dtype(node).kind == "b" and dtype == "u1":
                node = call("uint8", node)  # A tensor takes NumPy's bools back as bytes.
            elif (
                is_ufunc
                and dtype.kind != "b"
                and (self.is_tensor or self.operands.dtype(node) != "f2")
            ):
                node = build(self.operands, *self.cast(dtype))
            elif self.name == "astype":
                node = call(dtype.name, self.values[0].node)
            if self.operands.dtype(node) != dtype:
                self.refuse(f"where it gives {form.dtype} and NumPy's would not; cast the operands")
        nodes = list(map(self.operands.node, arguments)) if is_ufunc else []
        self.forbid_special_values(nodes, dtype, form)
        gaps = self.gaps
        if self.is_column and is_operator:
            self.check_column_operator(nodes, form)
        if "masked" in self.kinds:
            gaps = self.masked_gaps(node, nodes, is_operator)
            if not (is_operator and self.name in _MASKED_OPERATORS) and self.name != "copy":
                self.recording.shared_masks.add(gaps)
        elif self.name == "astype" and gaps and not form.holds_gaps and dtype.kind == "f":
            node, gaps = call("where", gaps, np.nan, node), None
        elif form.holds_gaps and (self.is_pandas or is_operator):
            gaps = self.nullable_gaps(node, nodes, is_operator)
        return self.finish(node, form, gaps, self.places(form))

    def scale_tensor(self, dtype: Any) -> Node | None:
        """PyTorch's product or quotient with a scalar, as it is on the CPU.

        None for any other operation, which first rounds both operands to the result's type.
        """
        if self.name not in _SCALING or "float" not in dtype.name:
            return None
        operands, name, (x, y) = self.operands, self.name, self.arguments
        if name == "multiply" and operands.is_number(x):
            x, y = y, x
        elif name == "divide" and operands.is_number(x):
            name, x, y = "multiply", call("reciprocal", operands.call(dtype.name, y)), x
        elif dtype.itemsize > 2 or not (operands.is_number(y) or operands.rank(y) == 0):
            return None
        if operands.dtype(x) != dtype:
            x = operands.call(dtype.name, x)
        if operands.is_weak(y):  # Beside a 16-bit float, the language too keeps float32's digits.
            return operands.call(name, x, y)
        wide = "float64" if dtype.itemsize == 8 else "float32"
        return call(dtype.name, call(name, operands.call(wide, x), operands.call(wide, y)))

    def check_column_operator(self, nodes: list[Node], form: Form) -> None:
        library, kind = _LIBRARIES.get(form.kind, form.kind), form.dtype.kind
        if kind not in _COLUMN_OPERATORS.get(library, {}).get(self.name, ""):
            self.refuse(
                f"as an operator on this column, giving {form.dtype}; use Lanewise's function"
            )
        if (
            self.name.startswith("bitwise")
            and len({self.operands.dtype(x.node) for x in self.values}) > 1
        ):
            self.refuse("on columns of two types; cast one")
        if kind != "f":
            fixed(list(self.arguments))  # A number that does not fit would widen the column.
        if self.name in _COMPARISONS:  # Polars puts NaN last, and makes it equal to itself.
            has_nan = either(*(call("isnan", node) for node in nodes))
            self.forbid(has_nan and self.where_present(has_nan), "with NaN; make it null first")
        is_checked_quotient = self.name == "divide" and library == "arrow"
        if self.name in ("floor_divide", "remainder") or is_checked_quotient:
            self.forbid(self.where_present(call("==", nodes[1], 0)), "with a divisor of 0")

    def where_present(self, condition: Node) -> Node:
        return call("and", condition, call("not", self.gaps)) if self.gaps else condition

    def cast(self, dtype: Any) -> list[Node]:
        return [self.operands.call(dtype.name, x) for x in self.arguments]

    def forbid_special_values(self, nodes: list[Node], dtype: Any, form: Form) -> None:
        if self.name in ("floor_divide", "remainder") and (self.is_pandas or form.kind in TENSORS):
            is_integer = self.operands.dtype(call("add", *nodes)).kind in "biu"
            if is_integer or (self.is_pandas and self.name == "floor_divide" and dtype != "f8"):
                is_zero = self.operands.ask_scalar(self.arguments[1], operator.not_)
                if is_zero is not False:
                    self.forbid(call("logical_not", nodes[1]), "with a divisor of 0; use floats")
        if (
            self.is_lazy
            and self.name == "round"
            and self.operands.dtype(self.values[0].node).kind == "b"
        ):
            self.refuse("on lazy bools; cast them first")
        if self.is_pandas and self.name == "astype" and dtype.kind in "iu" and not self.gaps:
            self.forbid(not_finite(self.values[0].node), "with NaN or inf")

    def masked_gaps(self, node: Node, nodes: list[Node], is_operator: bool) -> Node | None:
        outside = invalid = None
        if self.name in _OUTSIDE_DOMAIN:
            outside = _OUTSIDE_DOMAIN[self.name](*nodes)
        elif self.name in _DIVISIONS:
            x, y = (call("abs", own) for own in nodes)
            outside = call(">=", call("*", x, np.finfo(float).tiny), y)
        if is_operator and self.name in _MASKING:
            invalid = not_finite(node)
        return either(self.gaps, outside, invalid)

    def nullable_gaps(self, node: Node, nodes: list[Node], is_operator: bool) -> Node | None:
        gaps, kind = self.gaps, self.operands.dtype(node).kind
        for value in map(self.operands.value, self.arguments if nodes and self.is_pandas else ()):
            # Whether such a NaN counts as NA depends on the operator and on pandas' version.
            is_plain = not (value.form and value.form.holds_gaps)
            if is_plain and self.name in (*_COMPARISONS, "power"):
                self.forbid(call("isnan", value.node), "with NaN beside NA; use .convert_dtypes()")
        # A result is known if one operand decides it, as in True | NA and 1 ** NA.
        deciding = {"bitwise_or": (1, 1), "bitwise_and": (0, 0), "power": (1, 0)}.get(self.name)
        if gaps and deciding and (kind == "b" or (self.name == "power" and self.is_pandas)):
            for argument, own, number in zip(self.arguments, nodes, deciding, strict=True):
                operand = self.operands.array_value(argument)
                is_open = either(call("not_equal", own, number), operand and operand.gaps)
                gaps = call("logical_and", gaps, is_open or gaps)
        if (
            self.is_pandas
            and kind == "f"
            and self.name not in ("copy", "round")
            and is_nan_missing()
        ):
            gaps = either(gaps, call("isnan", node))
        return gaps

    def check_either_way(self, function: Callable[..., Any]) -> None:
        """For a ufunc that may have been called by NumPy's operator, in place of the library's."""
        is_masked = "masked" in self.kinds and type(self.arguments[0]) is np.ndarray
        if self.form(function) != self.form(self.plain) or (is_masked and self.name in _MASKING):
            self.refuse("with NumPy's array or number first; write it as an operator")

    def store(self, result: Value, name: str) -> Value:
        """What the first argument holds after an operator in place, given the operator's result."""
        target = self.values[0].form
        if "masked" in self.kinds and not (target and target.kind == "masked"):
            self.refuse("on a plain array with a masked one; write x = x + y for x += y")
        form = self.describe(self.on_twins(self.plain))
        dtype = forms.as_numpy_dtype(form.dtype)
        if "masked" in self.kinds and name in _MASKING:
            self.refuse("on a masked array; write x = x / y for x /= y")
        old, new = self.values[0].gaps, result.gaps
        if old and new and old in self.recording.shared_masks:
            added = call("logical_and", new, call("logical_not", old))
            self.forbid(added, "whose mask another may share; write x = x + y for x += y")
        if self.is_pandas and self.operands.dtype(result.node) != dtype:
            self.refuse("where the type changes; write x = x + y for x += y")
        return self.finish(call(dtype.name, result.node), form, result.gaps, self.places(form))

    def clip(self, build: Builder, bounds: Sequence[Any], is_method: bool) -> Value:
        """pandas ignores a missing bound, sorts the bounds, and keeps the type if it can."""
        result, first = self.element_wise(build, False), self.values[0].places
        # np.clip drops a DataArray's names, and lines it up with its bounds by position.
        by_position = "xarray" in self.kinds and not is_method
        if by_position and first and result.places[-len(first) :] != first:
            self.refuse("where axes line up by position; use the .clip method")
        if self.is_tensor and (dtype := self.operands.dtype(result.node)).kind in "iu":
            fits = range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).__contains__
            weak = filter(self.operands.is_weak, bounds)
            if not all(self.operands.ask_scalar(bound, fits) for bound in weak):
                self.refuse(f"with a bound that does not fit {dtype}, which a tensor may wrap")
        if self.is_pandas:
            nodes = [self.operands.node(bound) for bound in bounds if bound is not None]
            if self.operands.dtype(result.node) != self.operands.dtype(self.arguments[0]):
                self.refuse("with bounds of another type; use np.minimum and np.maximum")
            odd = call("not", call("<=", nodes[0], nodes[-1])) if nodes else None
            gaps = [value.gaps for value in map(self.operands.array_value, bounds) if value]
            self.forbid(either(odd, *gaps), "whose bounds are missing or cross; use np.minimum")
        return result

    # ---- Lanewise's own functions, which give what they give outside a trace ----

    def call_kernel(self, kernel: Kernel) -> list[Value]:
        if "masked" in self.kinds and any(x is np.ma.masked for x in self.arguments):
            self.refuse("with np.ma.masked, which has no type; pass a masked array")
        outline = outline_of(kernel)
        reduces = bool(outline.along_axes)
        # Twins are too small to be sliced. Labels cannot move, and the kernel says so to theirs.
        moves = outline.moves and self.kinds <= {"masked", *TENSORS}
        twins = () if moves else as_tuple(self.on_twins(kernel))
        values = list(map(self.operands.value, self.arguments))
        nodes = self.recording.graph.inline(kernel, [value.node for value in values])
        self.recording.is_element_wise &= not reduces
        for value in self.values if reduces and "xarray" in self.kinds else ():
            if value.form and value.places != natural(self.recording.example(value.node).ndim):
                self.refuse("where its axis is ambiguous; give the arrays the same dimensions")
        nodes, masks = self.follow_gaps(kernel, values) if self.gaps else (nodes, {})
        twins = twins or tuple(self.copy_among_twins(x, i in masks) for i, x in enumerate(nodes))
        results = []
        for index, (node, twin) in enumerate(zip(nodes, twins, strict=True)):
            form, gaps = self.describe(twin), masks.get(index)
            dtype = forms.as_numpy_dtype(form.dtype)
            if self.is_pandas and form.holds_gaps and dtype.kind == "f":
                gaps = either(gaps, call("isnan", node))
            places = natural(form.rank) if reduces else self.places(form)
            results.append(self.finish(call(dtype.name, node), form, gaps, places))
        return results

    def copy_among_twins(self, node: Node, has_gaps: bool) -> Any:
        """A result of the node's type and rank, as a call on these arguments gives it."""
        example = np.asarray(self.recording.example(node))
        example = np.ma.array(example, mask=False) if has_gaps else example
        copy = copying_kernel(len(self.arguments) + 1, "strict", "cpu")
        return self.on_twins(functools.partial(copy, example))[0]

    def follow_gaps(self, kernel: Kernel, values: list[Value]) -> tuple[Any, dict[int, Node]]:
        """The outputs, and the gaps of each that has any, as in a call outside a trace."""
        examples = [self.recording.example(value.node) for value in values]
        for index, value in enumerate(values):
            if value.gaps:
                examples[index] = np.ma.array(examples[index], mask=True)
        rules = (
            masked.PANDAS if self.is_pandas else masked.ARROW if self.is_column else masked.NUMPY
        )
        rules = masked.POLARS if "polars" in self.kinds else rules
        masks = masked.Masks(kernel, examples, rules)
        found = {i: masks.node_for(masks.of[x]) for i, x in enumerate(masks.outputs) if masks.of[x]}
        # Its inputs are the kernel's own, and then unions of their gaps.
        follower = Kernel(masks.graph.program(masks.values, [*masks.results, *found.values()]))
        gaps = {x: value.gaps for x, value in zip(masks.values, values, strict=False)}
        unions = [either(*[gaps[x] for x in gaps if x in union]) for union in masks.unions]
        nodes = self.recording.graph.inline(follower, [*(value.node for value in values), *unions])
        count = len(masks.results)
        return nodes[:count], dict(zip(found, nodes[count:], strict=True))


def is_nan_missing() -> bool:
    """From pandas 3 on, a NaN that arithmetic makes in a nullable array is NA."""
    return bool((sys.modules["pandas"].array([0.0]) / 0).isna()[0])
